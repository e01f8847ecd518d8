"""Finds what has happened that the user has not been told yet."""
