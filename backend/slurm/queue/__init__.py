"""The user's jobs, joined from squeue and sacct."""
