"""The only place that spells Slurm."""
