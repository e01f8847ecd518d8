"""Reads the files of experiment trackers where they lie."""
