"""Throughput, estimates, and whether a run will make its limit."""
