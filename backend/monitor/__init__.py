"""Polls Slurm, reads logs, and joins both into snapshots."""
