"""Tells how long an interactive allocation or a service has gone unused. No log tells, so this goes by CPU time."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.reading import Reading
from svigil.backend.model.roles import Role
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.resources.sstat import running_steps

ASK_EVERY = 5 * MINUTE
BUSY = 0.02  # of one CPU
QUIET_SERVICE = 45 * MINUTE
LOGIN = 10  # CPU seconds that a shell may need to start


class Usage(NamedTuple):
    at: float
    cpu_time: float
    busy_at: float


def may_be_idle(task: Task, reading: Reading, now: float) -> bool:
    """Whether it is worth measuring. A service is so only if it holds GPUs, and has long written nothing."""
    if task.step is not None or not task.executing:
        return False
    if reading.role is not Role.SERVICE or not task.batch:
        return not task.batch
    is_quiet = now - (reading.moved_at or now) >= QUIET_SERVICE
    return bool(task.gpus) and is_quiet


class Allocations:
    """Asks Slurm nothing unless there is such an allocation."""

    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._usage: dict[str, Usage] = {}
        self._asked_at = -math.inf

    async def refresh(self, tasks: Iterable[Task], now: float) -> bool:
        """Measure the tasks that may be idle, if that is due. Return whether it was."""
        if now - self._asked_at < ASK_EVERY:
            return False
        held = [task for task in tasks if task.elapsed(now) >= ASK_EVERY]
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
        """A step or a batch script whose use is unknown counts as work."""
        usage = self._usage.get(task.id)
        if not usage and (task.batch or any(step.active or step.phase is Phase.UNKNOWN for step in steps)):
            return 0
        signs = [task.started or now, *(step.ended or step.started or 0 for step in steps)]
        return min(now, usage.at) - max(*signs, usage.busy_at) if usage else now - max(signs)


def _next(last: Usage | None, at: float, cpu_time: float) -> Usage:
    if not last:
        return Usage(at, cpu_time, at if cpu_time > LOGIN else 0)
    busy = abs(cpu_time - last.cpu_time) > BUSY * (at - last.at)
    return Usage(at, cpu_time, at if busy else last.busy_at)
