"""Event delivery and automatic recovery."""
