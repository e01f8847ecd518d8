"""Checks a plan, carries it out, and verifies the outcome."""
