"""What, if anything, one task needs its user for."""

from typing import NamedTuple

from svigil.backend.model.findings import Cause
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.reading import Reading
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm.reasons import never_starts

IDLE_AFTER = 15 * MINUTE
_HELD_BY_A_FAULT = ("launch failed requeued held", "user env retrieval failed requeued held", "JobHoldMaxRequeue")


class Trouble(NamedTuple):
    kind: str
    task: Task
    reading: Reading
    seconds: float = 0  # of silence or idleness


def trouble_of(task: Task, reading: Reading, now: float, idle: float) -> Trouble | None:
    """The worst one. A task that was cancelled has had its user's attention."""
    if task.phase is Phase.PENDING:
        kind = "never_starts" if never_starts(task) else "held" if task.reason in _HELD_BY_A_FAULT else None
        return Trouble(kind, task, reading) if kind else None
    if task.phase is Phase.CANCELLED or (not task.batch and not task.active and task.step is None):
        return None
    if diagnosis := reading.diagnosis:
        if diagnosis.cause is Cause.CANCELLED:
            return Trouble("failed", task, reading) if task.phase is Phase.FAILED else None
        unexplained = diagnosis.cause is Cause.EXCEPTION and not diagnosis.finding
        return Trouble("failed" if unexplained else diagnosis.cause, task, reading)
    if reading.outlook is Outlook.STALLED:
        return Trouble(reading.outlook, task, reading, now - max(reading.moved_at or 0, task.started or 0))
    if reading.outlook in (Outlook.WILL_TIME_OUT, Outlook.AT_RISK):
        return Trouble(reading.outlook, task, reading)
    if reading.run and reading.run.disagreement:
        return Trouble("disagreement", task, reading)
    return Trouble("idle", task, reading, idle) if idle >= IDLE_AFTER else None
