"""Everything that knows people. Nothing here spells a Slurm command."""
