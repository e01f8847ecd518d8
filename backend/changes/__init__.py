"""What has changed between a failure and the last job of its script that worked."""
