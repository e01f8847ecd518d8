"""Tells how long an interactive allocation has gone unused. It has no log, so this goes by its steps' CPU time."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.resources.sstat import running_steps

ASK_EVERY = 5 * MINUTE
BUSY = 0.02  # of one CPU
LOGIN = 10  # CPU seconds that a shell may need to start


class Usage(NamedTuple):
    at: float
    cpu_time: float
    busy_at: float


def is_interactive(task: Task) -> bool:
    return not task.batch and task.step is None and task.executing


class Allocations:
    """Asks Slurm nothing unless there is such an allocation."""

    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._usage: dict[str, Usage] = {}
        self._asked_at = -math.inf

    async def refresh(self, tasks: Iterable[Task], now: float) -> bool:
        """Whether it asked."""
        if now - self._asked_at < ASK_EVERY:
            return False
        held = [task for task in tasks if is_interactive(task) and task.elapsed(now) >= ASK_EVERY]
        if not held:
            return False
        self._asked_at = now
        try:
            at, uses = await running_steps(self._slurm, held, ASK_EVERY)
        except (SlurmError, HostError):
            at = now
            uses = {}
        earlier = self._usage
        self._usage = {}
        for task in held:
            times = [use.cpu_time for step, use in uses.items() if step.partition(".")[0] == task.raw_id]
            if times and None not in times:
                self._usage[task.id] = _next(earlier.get(task.id), at, sum(filter(None, times)))
        return True

    def idle_for(self, task: Task, steps: Sequence[Task], now: float) -> float:
        """A step whose use is unknown counts as work."""
        usage = self._usage.get(task.id)
        if not is_interactive(task) or (not usage and any(s.active or s.phase is Phase.UNKNOWN for s in steps)):
            return 0
        signs = [task.started or now, *(step.ended or step.started or 0 for step in steps)]
        return min(now, usage.at) - max(*signs, usage.busy_at) if usage else now - max(signs)


def _next(last: Usage | None, at: float, cpu_time: float) -> Usage:
    if not last:
        return Usage(at, cpu_time, at if cpu_time > LOGIN else 0)
    busy = abs(cpu_time - last.cpu_time) > BUSY * (at - last.at)
    return Usage(at, cpu_time, at if busy else last.busy_at)
