"""A change of settings, as a plan speaks of it."""

import math
from collections.abc import Callable, Iterable

from svigil.backend.actions.plan import short
from svigil.backend.model.jobs import Task
from svigil.backend.model.text import listed
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.slurm import control
from svigil.backend.slurm.control import Change


def described(change: Change, *tasks: Task) -> str:
    """`, with 8G of memory (was 4G)`, or nothing."""

    def was(values: Iterable[float | None], spell: Callable[[float], str]) -> str:
        known = sorted({value for value in values if value})
        return f" (was {' to '.join(dict.fromkeys(map(spell, (known[0], known[-1]))))})" if known else ""

    parts = []
    if change.memory:
        had = was((task.memory and task.memory / task.node_count for task in tasks), format_size)
        each = " a node" if any(task.node_count > 1 for task in tasks) else ""
        parts.append(f"with {format_size(change.memory)} of memory{each}{had}")
    if change.time_limit:
        had = was((task.time_limit for task in tasks), format_duration)
        parts.append(f"with a limit of {format_duration(60 * control.minutes(change.time_limit))}{had}")
    if change.partition:
        parts.append(f"in {change.partition}")
    if change.qos:
        parts.append(f"under QOS {change.qos}")
    if change.dependency:
        parts.append(f"to wait for {short(change.dependency)}")
    if change.excluded:
        parts.append(f"not on {listed(change.excluded)}")
    return "".join(f", {part}" for part in parts)


def shortens(change: Change, task: Task) -> bool:
    return bool(change.time_limit and change.time_limit < (task.time_limit or math.inf))
