"""What runs on a job's compute nodes."""
