"""Whole screens that open from the monitor."""
