"""Finds the checkpoints that tasks have written, by name, size and date. None is ever opened."""
