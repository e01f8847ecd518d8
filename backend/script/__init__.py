"""Follows a batch script without running it."""
