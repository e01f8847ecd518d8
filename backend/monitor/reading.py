"""Joins a task's logs, its run and Slurm's record into a Reading. Pure."""

import math
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from svigil.backend.diagnosis import endings
from svigil.backend.diagnosis import self_requeue as legs
from svigil.backend.diagnosis.culprit import with_culprit
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.diagnosis.root_cause import diagnose, gpu_unused
from svigil.backend.diagnosis.silence import SOONEST, Quiet, patience_for, silence_of, why_buffered
from svigil.backend.forecast.forecast import assess
from svigil.backend.logs.log import Log, main_log, main_trace
from svigil.backend.logs.progress.loop import thinned
from svigil.backend.model.findings import Cause, Diagnosis
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.progress import Estimate, Outlook, Trace, TrackedRun
from svigil.backend.model.reading import Reading
from svigil.backend.model.silence import Activity, Reason
from svigil.backend.model.text import plain
from svigil.backend.model.units import MINUTE, format_size

OVERWRITTEN_AFTER = 10 * MINUTE  # a log that changes this long after its task's end is no longer that task's
TRAINING_LOSSES = ("loss", "train/loss", "train_loss", "training/loss", "train/train_loss", "loss/train", "Loss/train")
LATE_FILE = MINUTE  # NFS can show a new file this late
MEASURE_AHEAD = 30  # seconds before a silence is told, so that its CPU time is known by then


HINT_WORDS = (*endings.HINT_WORDS, *legs.HINT_WORDS)


class Surroundings(Struct, frozen=True, kw_only=True):
    """What bears on a task's reading, besides its logs and its run."""

    steps: Sequence[Task] = ()  # its own
    allocation: Task | None = None  # a step's job
    stirred_at: float | None = None  # the latest sign of life outside its logs
    sole_writer: bool = True  # the progress in its logs is its own
    exception: str = ""  # from its launcher's result file
    furthest_sibling: float = 0  # the share of its run that any task of its array has reached
    spinning: str = ""  # the evidence that its GPUs spin
    activity: Callable[[Task, float], Activity | None] = lambda task, quiet_since: Activity()


def reading_of(
    job: Job,
    task: Task,
    logs: Sequence[Log],
    *,
    now: float,
    run: TrackedRun | None = None,
    estimate: Estimate | None = None,
    stall_after: float | None = None,
    around: Surroundings = Surroundings(),  # noqa: B008
) -> Reading:
    """`now` is when the logs were last read."""
    problem = next(filter(None, (_problem(task, log, now) for log in logs)), task.setup.problem)
    logs = [log for log in logs if not _is_anothers(task, log)]
    needs_attempts = task.timed_out or task.setup.warning_signal
    earlier = [attempt for attempt in job.attempts if attempt.id == task.id] if needs_attempts else ()
    trace = _freshest(main_trace(logs) if around.sole_writer else None, run.trace if run else None)
    spoke_at = [now if log.skimmed else log.spoke_at for log in logs]
    moved_at = max(filter(None, [*spoke_at, run.moved_at if run else None]), default=None)
    moved_at = moved_at and max(moved_at, around.stirred_at or 0)
    is_visible = not any(log.problem for log in logs)  # an unreadable log is no stall
    continues = legs.continues(task, earlier, logs)
    forecast, outlook = assess(
        task,
        trace,
        estimate,
        now=now,
        moved_at=moved_at if is_visible else None,
        longest_pause=max((log.longest_pause for log in logs), default=None),
        allocation=around.allocation,
        continues=continues,
    )
    if task.active and trace and _timed_samples(trace) < 2 and main_log(logs) and why_buffered(task, logs):
        forecast = outlook = None  # one block of buffered lines tells no rate
    silence = quiet_since = None
    if task.executing and moved_at and is_visible:
        since = max(moved_at, task.started or 0, (trace and trace.reached_at) or 0)
        quiet = Quiet(task, around.steps, logs, trace, forecast, since, around.spinning)
        if now - since >= (stall_after or SOONEST) / 2:
            patience = patience_for(quiet, stall_after)
            quiet_since = since if now - since >= patience.least - min(MEASURE_AHEAD, patience.least / 2) else None
            silence = silence_of(quiet, now, patience, around.activity(task, since))
    if silence and silence.reason is not Reason.BUFFERED:
        outlook = Outlook.STALLED
        forecast = forecast and structs.replace(forecast, runtime=None, range=None, enough_limit=None, legs=None)
    # A step that shares its job's log is diagnosed only if it failed. Otherwise those lines count for the job.
    diagnosable = not task.shares_log or task.phase is Phase.FAILED
    diagnosis = _diagnosis(task, logs, earlier, trace, around) or _diverged(run) if diagnosable else None
    findings = logs[0].marks.findings if len(logs) == 1 else tuple(f for log in logs for f in log.marks.findings)
    return Reading(
        diagnosis=diagnosis,
        findings=findings,
        gpu_unused=gpu_unused(logs),
        error_count=sum(log.marks.count for log in logs),
        trace=trace,
        forecast=forecast,
        outlook=outlook,
        silence=silence,
        quiet_since=quiet_since,
        continues=continues,
        successor=legs.successor(task, logs) if task.step is None else None,
        moved_at=moved_at,
        run=run,
        main_log=_most_telling(task, logs),
        problem=problem,
    )


def _freshest(logged: Trace | None, tracked: Trace | None) -> Trace | None:
    """The log's, with the tracker's loss where that is newer: a bar is written at once, and stdout in blocks."""
    if not logged or not tracked:
        return logged or tracked
    name = next((name for name in TRAINING_LOSSES if name in tracked.latest.metrics), None)
    logged_at = next((sample.position for sample in reversed(logged.samples) if "loss" in sample.metrics), -1)
    if (
        not name
        or tracked.latest.unit != logged.latest.unit
        or not logged_at < tracked.latest.done <= logged.latest.done
    ):
        return logged
    metrics = {"loss": math.nan} | logged.latest.metrics | {"loss": tracked.latest.metrics[name]}  # it comes first
    return structs.replace(logged, latest=structs.replace(logged.latest, metrics=metrics))


def _timed_samples(trace: Trace) -> int:
    return sum(sample.seconds is not None for sample in trace.samples)


def _diagnosis(
    task: Task, logs: Sequence[Log], earlier: Sequence[Task], trace: Trace | None, around: Surroundings
) -> Diagnosis | None:
    diagnosis = diagnose(task, _by_first_to_stop(task, logs), earlier)
    if not task.active:
        ending = endings.Ending(task, around.steps, logs, trace, around.exception, around.furthest_sibling)
        diagnosis = endings.corrected(diagnosis, ending)
    return diagnosis and with_culprit(diagnosis, logs, task)


def abridged(reading: Reading) -> Reading:
    """Small enough to keep for thousands of tasks."""
    trace = reading.trace
    findings = reading.findings
    return structs.replace(
        reading,
        trace=trace and structs.replace(trace, samples=tuple(thinned(list(trace.samples), 4))),
        findings=findings if len(findings) <= 6 else findings[:3] + findings[-3:],
    )


def _by_first_to_stop(task: Task, logs: Sequence[Log]) -> list[Log]:
    """Of equal errors the first counts, and the rank that failed first wrote nothing after that."""
    of_ranks = {log.path for log in task.logs if log.rank is not None}
    return sorted(logs, key=lambda log: (log.changed_at or 0) if log.path in of_ranks else math.inf)


def _most_telling(task: Task, logs: Sequence[Log]) -> str | None:
    """Only where svigil has found more than Slurm's own. With no progress in any, it is the largest."""
    if not logs or not any(log.found for log in task.logs):
        return None
    return (main_log(logs) or max(logs, key=lambda log: log.size)).path


def _diverged(run: TrackedRun | None) -> Diagnosis | None:
    """A NaN loss that is in the run, though the log may not show it."""
    if not run or not run.trace:
        return None
    metrics = run.trace.latest.metrics
    for name in TRAINING_LOSSES:
        if not math.isfinite(metrics.get(name, 0)):
            return diagnosis_of(Cause.NAN_LOSS, f"In {run.source}, {name} is {metrics[name]}")
    return None


def _is_anothers(task: Task, log: Log) -> bool:
    if not log.changed_at:
        return False
    left_over = task.restarts and task.started and log.changed_at < task.started - 5
    overwritten = task.ended and not task.shares_log and log.changed_at > task.ended + OVERWRITTEN_AFTER
    return bool(left_over or (overwritten and not task.active))


def _problem(task: Task, log: Log, now: float) -> str:
    if log.missing:
        late = task.active and now - (task.started or now) < LATE_FILE
        return "" if late else f"{plain(log.path)} does not exist"
    if log.problem:
        return f"{plain(log.path)}: {log.problem}"
    if not task.active and _is_anothers(task, log):
        return f"{plain(log.path)} was written at another time than this task ran, so it is not used"
    if log.backlog and task.phase is not Phase.COMPLETED:
        return f"{format_size(sum(map(len, log.backlog)))} of {plain(log.path)} are yet to be searched for errors"
    return ""
