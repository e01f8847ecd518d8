"""Which tasks to look into, and how often. A shared filesystem is short of metadata operations."""

import heapq
import math
from collections.abc import Sequence, Set

from svigil.backend.model.ids import job_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.units import MINUTE

MOST_FAILED = 2000  # of the tasks that have ended, the latest are looked into, and the others only while wanted
MOST_ENDED = 1000
LONGEST_WAIT = 45
LATE_FILE = MINUTE  # NFS can show a new file this late
SETTING_UP = MINUTE  # after its start, in which a script may write its input. A later change is for another job.


class StartedTasks:
    """Picks the tasks whose logs are read. A job that has not changed is not gone through again."""

    def __init__(self) -> None:
        self._picked: dict[str, tuple[Job, list[Task]]] = {}

    def of(self, jobs: Sequence[Job], wanted: Set[str]) -> list[Task]:
        """Return those that run, the latest that have ended, and the `wanted` ones."""
        earlier = self._picked
        self._picked = {}
        for job in jobs:
            known = earlier.get(job.id)
            self._picked[job.id] = known if known and known[0] is job else (job, _latest(job.tasks))
        picked = {task.id: task for task in _latest([task for _, tasks in self._picked.values() for task in tasks])}
        lacking = set(map(job_of, wanted - picked.keys()))
        others = (task for job in jobs if job.id in lacking for task in job.tasks if task.id in wanted)
        return [*(picked | {task.id: task for task in others if has_a_script(task)}).values()]


def has_a_script(task: Task) -> bool:
    """Whether the task has run a batch script on this cluster."""
    return bool(task.started) and task.batch and not task.elsewhere and task.phase is not Phase.PENDING


def _latest(tasks: Sequence[Task]) -> list[Task]:
    running: list[Task] = []
    failed: list[Task] = []
    others: list[Task] = []
    for task in tasks:
        if has_a_script(task):
            (running if task.active else failed if task.phase is Phase.FAILED else others).append(task)
    return [
        *running,
        *heapq.nlargest(MOST_FAILED, failed, key=lambda task: task.ended or 0),
        *heapq.nlargest(MOST_ENDED, others, key=lambda task: task.ended or 0),
    ]


def is_due(task: Task, looked_at: float | None, now: float, stall_after: float | None) -> bool:
    """Often while a task is young, and always in time to find a new log before the old one counts as stalled."""
    if looked_at is None:
        return True
    if not task.active:
        ended = task.ended or 0
        return looked_at < ended + 1 or looked_at < ended + LATE_FILE <= now
    return now - looked_at >= min(LONGEST_WAIT, (stall_after or math.inf) / 2, (task.elapsed(now) - MINUTE) / 4)
