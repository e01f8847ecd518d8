"""A small simulated scheduler that writes real log files."""
