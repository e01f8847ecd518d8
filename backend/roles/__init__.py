"""What a task is for: a run, a service, the manager of a workflow or a pilot. Pure."""
