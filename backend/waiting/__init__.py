"""Why a job waits, and what would start it sooner. Slurm is asked only on request."""
