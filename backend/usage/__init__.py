"""What jobs used, and what the cluster has free."""
