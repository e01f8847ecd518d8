"""What, if anything, one task needs its user for."""

from typing import NamedTuple

from svigil.backend.model.findings import Cause, Detail, Diagnosis
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.reading import Reading
from svigil.backend.model.silence import Reason
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm.reasons import never_starts

IDLE_AFTER = 15 * MINUTE
# Each reason has a line of its own in "Needs you". In the JSON, the kind of them all is "stalled".
STALLS = {
    Reason.DEAD_RANK: "dead_rank",
    Reason.STUCK: "stuck",
    Reason.STEP_WAITING: "step_waiting",
    Reason.FINISHED: "finished",
    Reason.UNKNOWN: "stalled",
}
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
    silence = reading.silence
    if diagnosis := reading.failure:
        return Trouble(kind, task, reading) if (kind := _kind_of_failure(task, diagnosis, reading)) else None
    if silence and silence.reason is not Reason.BUFFERED:
        if task.shares_log and task.step is not None:
            return None  # its job knows more
        return Trouble(STALLS[silence.reason], task, reading, silence.seconds)
    if reading.outlook in (Outlook.WILL_TIME_OUT, Outlook.AT_RISK):
        return Trouble(reading.outlook, task, reading)
    if reading.gpu_unused and task.gpus and not task.shares_log:
        return Trouble("gpu_unused", task, reading)
    if reading.run and reading.run.disagreement:
        return Trouble("disagreement", task, reading)
    if silence and not task.shares_log:
        return Trouble("buffered", task, reading, silence.seconds)
    return Trouble("idle", task, reading, idle) if idle >= IDLE_AFTER else None


def _kind_of_failure(task: Task, diagnosis: Diagnosis, reading: Reading) -> str | None:
    if diagnosis.cause is Cause.CANCELLED:
        return "failed" if task.phase is Phase.FAILED else None
    if reading.successor and (diagnosis.cause is Cause.TIME_LIMIT or diagnosis.kind == Detail.ENDED_EARLY):
        return None  # the end of a leg
    if diagnosis.kind in (Detail.ENDED_EARLY, Detail.HUNG_AFTER_FINISHING):
        return str(diagnosis.kind)
    return "failed" if diagnosis.is_unexplained or diagnosis.unusual else diagnosis.cause
