"""How a task is run again: in place, or as a new job."""
