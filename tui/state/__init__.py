"""What the user has selected, filtered and marked."""
