"""Throughput, estimates, the forecast and W&B."""
