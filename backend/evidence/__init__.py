"""Gathers what is known of a task beyond Slurm's record. It reads and measures, and judges nothing."""
