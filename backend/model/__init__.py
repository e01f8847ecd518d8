"""Frozen values, and how people spell them."""
