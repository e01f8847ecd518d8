"""Writes a batch script that fits the cluster."""
