"""Batch scripts, their options, and sbatch."""
