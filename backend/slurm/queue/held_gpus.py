"""The GPUs that count against the user's cap."""

from collections.abc import Iterable

from svigil.backend.model.jobs import Phase, Task


def gpus_held(tasks: Iterable[Task]) -> int:
    """Return how many of this cluster's GPUs the tasks hold. Slurm lets a suspended or stopped task keep its own."""
    return sum(task.gpus for task in tasks if task.phase is Phase.RUNNING and not task.elsewhere)
