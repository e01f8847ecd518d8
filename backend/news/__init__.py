"""What has happened since the user last looked."""
