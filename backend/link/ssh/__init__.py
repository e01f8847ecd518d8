"""The login host over ssh. OpenSSH reads the config; asyncssh or OpenSSH itself makes the connection."""
