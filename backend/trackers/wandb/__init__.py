"""Runs in Weights & Biases, read from their files on the cluster or through its API."""
