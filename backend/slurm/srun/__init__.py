"""What svigil runs through srun."""
