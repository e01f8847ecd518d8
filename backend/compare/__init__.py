"""Which run is winning: a sweep's parameters and metrics, joined to Slurm's states."""
