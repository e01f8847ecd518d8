"""Says why a running task is silent, and only when that is unusual for it. Pure.

Silence alone never earns the offer to stop a job, and a busy CPU alone never clears one: a rank spins while it waits.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from svigil.backend.diagnosis.buffering import why_buffered
from svigil.backend.diagnosis.culprit import dead_rank, never_joined
from svigil.backend.diagnosis.rhythm import FACTOR, STALL_FLOOR, Rhythm, announced_pause, has_done_its_work
from svigil.backend.logs.log import STEP_WAITS, Log
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import Trace
from svigil.backend.model.silence import Activity, Reason, Silence
from svigil.backend.model.text import listed, plain
from svigil.backend.model.units import MINUTE, format_size
from svigil.backend.model.verdict import Verb

SOONEST = MINUTE
SOONEST_IF_BUSY = 100
SOONEST_OVERDUE = 20
MEASURING_TAKES = 2 * MINUTE  # after which a silence is told even if its CPU time is still unknown


class Patience(NamedTuple):
    """Seconds of silence that are still usual for a task."""

    least: float  # where there is evidence besides the silence
    if_busy: float
    most: float


class Quiet(NamedTuple):
    """All that is known of a task that has not written for a while."""

    task: Task
    steps: Sequence[Task]
    logs: Sequence[Log]
    trace: Trace | None
    rhythm: Rhythm
    since: float
    lag: float = 0  # of its tracker, where only that tells of its progress
    spinning: str = ""  # the evidence that its GPUs spin


def patience_of(rhythm: Rhythm) -> Patience:
    most = max(STALL_FLOOR, FACTOR * rhythm.longest_pause, FACTOR * (rhythm.gap or 0))
    return Patience(min(most, max(SOONEST, rhythm.if_idle)), min(most, max(SOONEST_IF_BUSY, rhythm.if_busy)), most)


def patience_for(quiet: Quiet, stall_after: float | None) -> Patience:
    if dead_rank(quiet.task, quiet.steps, quiet.logs):
        return Patience(*[stall_after or SOONEST] * 3)
    patience = Patience(*[stall_after] * 3) if stall_after else patience_of(quiet.rhythm)
    if _waiting_line(quiet.logs):
        return patience._replace(least=stall_after or SOONEST)
    return Patience(*(seconds + quiet.lag for seconds in patience))


def is_overdue(quiet: Quiet, now: float) -> bool:
    """Whether its next line should have come by now, so that its rate no longer holds. That is not yet a stall."""
    rhythm = quiet.rhythm
    return now - quiet.since > max(SOONEST_OVERDUE, FACTOR * (rhythm.gap or 0), 1.5 * rhythm.longest_pause) + quiet.lag


def silence_of(quiet: Quiet, now: float, patience: Patience, activity: Activity | None) -> Silence | None:
    """`activity` is None while it is being measured."""
    seconds = now - quiet.since
    if seconds < patience.least:
        return None

    def silence(reason: Reason, evidence: str, advice: str, action: Verb | None) -> Silence:
        usual = quiet.rhythm.gap if reason is not Reason.BUFFERED else None
        return Silence(
            reason=reason,
            since=quiet.since,
            seconds=seconds,
            usual=usual,
            evidence=evidence,
            advice=advice,
            action=action,
        )

    if dead := dead_rank(quiet.task, quiet.steps, quiet.logs):
        advice = "The other ranks wait for it, so more time will not help. `srun -K` ends a step with its first rank."
        return structs.replace(silence(Reason.DEAD_RANK, str(dead.culprit), advice, "requeue"), culprit=dead.culprit)
    if activity is None and seconds < patience.least + MEASURING_TAKES:
        return None
    activity = activity or Activity()
    # Where the CPU time is not to be had, only a place that excuses no work at all makes the silence unusual.
    may_work = activity.is_busy or (activity.cpus is None and quiet.rhythm.if_busy > quiet.rhythm.if_idle)
    if seconds < (patience.most if activity.moves_data else patience.if_busy if may_work else 0):
        return None
    return silence(*_explained(quiet, activity))


def _explained(quiet: Quiet, activity: Activity) -> tuple[Reason, str, str, Verb | None]:
    is_working = activity.is_busy or activity.moves_data
    doing = _doing(activity)
    if (activity.has_waiting_step or _waiting_line(quiet.logs)) and not is_working:
        holders = [f"{step.id} ({plain(step.name)})" for step in quiet.steps if step.active]
        holder = f"step {listed(holders, 2)}" if holders else "another step"
        advice = "Give the steps `--overlap` to share the job's resources, or `--exact` to take only what each asks."
        return Reason.STEP_WAITING, f"srun waits for resources that {holder} holds", advice, "cancel"
    buffer = why_buffered(quiet.task, quiet.logs)
    if buffer and is_working:
        advice = "To see its output as it comes, set PYTHONUNBUFFERED=1, or use `stdbuf -oL` for other programs."
        return Reason.BUFFERED, f"{doing}, and {buffer}", advice, None
    progress = quiet.trace.latest if quiet.trace else None
    place = f"{progress.unit} {progress.done:,.10g}" if progress else ""
    if activity.is_idle and has_done_its_work(quiet.task, quiet.trace):
        advice = "Its work looks done, and it only holds its nodes: check its results, and cancel it."
        return Reason.FINISHED, f"it reached its last {place}, and {doing}", advice, "cancel"
    if missing := never_joined(quiet.task, quiet.logs):
        advice = "The others wait for it: check that the job has as many tasks as the program expects."
        return Reason.STUCK, str(missing), advice, "cancel"
    where = f"stopped at {place}{progress.epoch_suffix}" if progress else "no new output"
    if activity.is_idle and quiet.trace and not quiet.trace.finished and not buffer:
        advice = "It waits for something that may never come. Look inside it to see what, then run it again."
        return Reason.STUCK, f"{where}, and {doing}", advice, "requeue"
    if quiet.spinning and not activity.moves_data and not announced_pause(quiet.task, quiet.logs):
        advice = "Its ranks seem to wait for one another: `svigil inspect` shows which one differs."
        return Reason.STUCK, f"{where}, with {quiet.spinning}", advice, "inspect"
    advice = "It may be at work, or waiting: `svigil inspect` shows what its processes do."
    facts = ", ".join(filter(None, [where, doing, quiet.spinning, buffer and f"but {buffer}"]))
    return Reason.UNKNOWN, facts, advice, "inspect"


def _doing(activity: Activity) -> str:
    if activity.is_busy:
        return f"it keeps {activity.cpus:.1f} CPUs busy"
    if activity.moves_data:
        return f"it moves {format_size(activity.io)} a second"
    return "it uses no CPU" if activity.is_idle else ""


def _waiting_line(logs: Sequence[Log]) -> str:
    return next((log.last_lines[-1] for log in logs if log.last_lines and STEP_WAITS.match(log.last_lines[-1])), "")
