"""Boxes over the monitor."""
