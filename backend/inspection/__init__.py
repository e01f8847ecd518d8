"""Looks at a running job's processes, and says which rank the others wait for."""
