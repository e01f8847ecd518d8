"""Commands, files and records on the login host."""
