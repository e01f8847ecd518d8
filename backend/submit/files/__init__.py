"""Copies a job's inputs to the cluster, and its results back."""
