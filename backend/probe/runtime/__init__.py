"""Gets the probe running, and serves its requests."""
