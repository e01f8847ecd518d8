"""Searches, reads and archives logs where they lie."""
