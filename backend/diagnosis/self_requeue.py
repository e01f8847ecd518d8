"""A job that requeues or submits itself before its limit is one run in several legs. Pure."""

import re
from collections.abc import Sequence

from svigil.backend.diagnosis.endings import ended_when_warned
from svigil.backend.logs.log import Log
from svigil.backend.model.jobs import Task

LIGHTNING = "SLURM auto-requeueing enabled"
SUBMITTED = "Submitted batch job "
HINT_WORDS = (LIGHTNING, SUBMITTED)


def continues(task: Task, attempts: Sequence[Task], logs: Sequence[Log]) -> bool:
    """By its script, by Lightning's word, or because its last attempt did."""
    setup = task.setup
    if setup.continues or not setup.warning_signal:
        return setup.continues
    is_lightnings = any(LIGHTNING in log.hints.values() for log in logs)
    return is_lightnings or any(is_a_leg(attempt, setup.warning_time) for attempt in attempts[-1:])


def is_a_leg(attempt: Task, warning_time: float) -> bool:
    """Whether an earlier attempt was requeued between its warning and its limit."""
    is_within_limit = attempt.elapsed(attempt.ended or 0) < (attempt.time_limit or 0)
    return attempt.was_requeued and is_within_limit and ended_when_warned(attempt, warning_time)


def successor(task: Task, logs: Sequence[Log]) -> str | None:
    """The job that a script which submits itself has last submitted."""
    lines = [line for log in logs for line, word in log.hints.items() if word == SUBMITTED]
    found = re.search(rf"{SUBMITTED}(\d+)", lines[-1]) if lines and task.setup.continues else None
    return found[1] if found else None
