"""Finds the logs that Slurm does not tell of."""
