"""Joins a task's logs, its run and Slurm's record into a Reading. Pure."""

import math
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from svigil.backend.diagnosis import endings, exit_zero, self_requeue, standby
from svigil.backend.diagnosis.buffering import why_buffered
from svigil.backend.diagnosis.culprit import with_culprit
from svigil.backend.diagnosis.divergence import exploded_loss
from svigil.backend.diagnosis.failed_steps import failed_steps
from svigil.backend.diagnosis.hangs import Stopped, was_stopped, with_hang
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.diagnosis.rhythm import rhythm_of, rhythm_of_tracker
from svigil.backend.diagnosis.root_cause import diagnose, gpu_unused
from svigil.backend.diagnosis.silence import SOONEST_OVERDUE, Quiet, is_overdue, patience_for, silence_of
from svigil.backend.evidence.log_writers import LogWriters, Ownership
from svigil.backend.forecast import simulations
from svigil.backend.forecast.forecast import assess
from svigil.backend.forecast.workflows import forecast_for_head
from svigil.backend.logs.log import Log, main_log, main_trace
from svigil.backend.logs.progress.loop import thinned
from svigil.backend.logs.scanner import HUNG
from svigil.backend.model.findings import Cause, Diagnosis
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.observations import Observed, Siblings
from svigil.backend.model.progress import Estimate, Outlook, Trace, TrackedRun
from svigil.backend.model.reading import Reading
from svigil.backend.model.roles import Role
from svigil.backend.model.silence import Activity, Reason, Silence
from svigil.backend.model.text import plain
from svigil.backend.model.units import MINUTE, format_size
from svigil.backend.model.work import work_of
from svigil.backend.model.workflows import Head
from svigil.backend.roles.casting import part_of
from svigil.backend.roles.table import log_words
from svigil.backend.slurm.queue.log_paths import FORGOTTEN

TRAINING_LOSSES = ("loss", "train/loss", "train_loss", "training/loss", "train/train_loss", "loss/train", "Loss/train")
SHARED_ADVICE = "Other tasks write to the same log, so give each its own with %j, or %A_%a, in the name."
LATE_FILE = MINUTE  # NFS can show a new file this late
MEASURE_AHEAD = 30  # seconds before a silence is told, so that its CPU time is known by then


HINT_WORDS = (
    *(*endings.HINT_WORDS, *exit_zero.HINT_WORDS, *self_requeue.HINT_WORDS, *simulations.HINT_WORDS),
    *(*standby.HINT_WORDS, *log_words()),
)


class Surroundings(Struct, frozen=True, kw_only=True):
    """What bears on a task's reading, besides its logs and its run."""

    steps: Sequence[Task] = ()  # its own
    logs_of_steps: Sequence[Log] = ()  # of those that do not write to its own
    allocation: Task | None = None  # a step's job
    stirred_at: float | None = None  # the latest sign of life outside its logs
    sole_writer: bool = True  # the progress in its logs is its own
    exception: str = ""  # from its launcher's result file
    writers: LogWriters = LogWriters()
    is_read_to_end: bool = True  # its logs have been found and read since it ended
    was_watched: bool = False  # its logs were looked for while it ran
    spinning: str = ""  # the evidence that its GPUs spin
    observed: Observed = Observed()
    siblings: Siblings = Siblings()
    head: Head | None = None  # where it is the head of a workflow
    cpu_time: float | None = None  # of an ended task, from accounting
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
    owners = {log.path: around.writers.ownership(task, log) for log in logs}
    problems = [_problem(task, log, owners[log.path], now) for log in logs]
    lacks_log = task.log_note == FORGOTTEN and not task.setup.flow.proves_success
    lacks_log |= any(_is_lacking(task, log, owners[log.path]) for log in logs)
    is_final = (
        not task.active and around.is_read_to_end and not any(_is_to_come(task, log, around, now) for log in logs)
    )
    # A log that tasks share accuses none of them by itself, but can explain one that is known to have failed.
    has_failed = task.phase is Phase.FAILED or bool(failed_steps(task, around.steps))
    usable = (Ownership.OWN, Ownership.SHARED) if has_failed else (Ownership.OWN,)
    moved = [log for log in logs if owners[log.path] is not Ownership.REPLACED]
    logs = [log for log in logs if owners[log.path] in usable]
    needs_attempts = task.timed_out or task.setup.warning_signal
    earlier = [attempt for attempt in job.attempts if attempt.id == task.id] if needs_attempts else ()
    part = part_of(task, [*logs, *around.logs_of_steps], around.observed.service, is_tracked=run is not None)
    logged = simulations.completed(main_trace(logs), task, logs) if around.sole_writer else None
    # A loop in the log of a service or a pilot is that of a notebook or of one task, and not its own.
    trace = None if part.role.stands_by else _freshest(logged, run.trace if run else None)
    spoke_at = [now if log.skimmed else log.spoke_at for log in moved]
    moved_at = max(filter(None, [*spoke_at, run.moved_at if run else None]), default=None)
    moved_at = moved_at and max(moved_at, around.stirred_at or 0)
    is_visible = not any(log.problem for log in logs)  # an unreadable log is no stall
    continues = self_requeue.continues(task, earlier, logs)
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
    # A step that shares its job's log is diagnosed only if it failed. Otherwise those lines count for the job.
    diagnosable = not task.shares_log or task.phase in (Phase.FAILED, Phase.CANCELLED)
    ending = endings.Ending(task, around.steps, logs, trace, around.exception)
    diagnosis = _diagnosis(ending, earlier) or _diverged(run, logged, ending) if diagnosable else None
    if part.role.stands_by and diagnosable:
        diagnosis = standby.own_trouble(task, logs, diagnosis)
    if diagnosis and was_stopped(task, diagnosis) and not task.shares_log:
        stirred_at = max(around.stirred_at or 0, (run and run.moved_at) or 0)
        stopped = Stopped(task, logs, trace, stirred_at, around.observed, around.siblings, around.cpu_time)
        diagnosis = with_hang(diagnosis, stopped)
        forecast = None if diagnosis.hang else forecast  # its pace says nothing of the time that it needs
    if diagnosis and Ownership.SHARED in owners.values():
        diagnosis = structs.replace(diagnosis, advice=f"{diagnosis.advice} {SHARED_ADVICE}")
    findings = logs[0].marks.findings if len(logs) == 1 else tuple(f for log in logs for f in log.marks.findings)
    reading = Reading(
        is_final=is_final,
        role=part.role,
        program=part.program,
        service=part.service,
        diagnosis=diagnosis,
        shortfall=endings.shortfall(ending),
        findings=findings,
        gpu_unused=gpu_unused(logs),
        error_count=sum(log.marks.count for log in logs),
        trace=trace,
        forecast=forecast,
        outlook=outlook,
        continues=continues,
        successor=self_requeue.successor(task, logs) if task.step is None else None,
        moved_at=moved_at,
        run=run,
        main_log=_most_telling(task, logs),
        problem=next(filter(None, problems), task.log_note if lacks_log else task.setup.problem),
        lacks_log=lacks_log,
    )
    if task.executing and (stall := standby.engine_stall(logs)):
        return _stalled(reading, stall)
    if part.role.stands_by:
        return _standing_by(reading, task, logs, now)
    if around.head:
        reading = _as_a_head(reading, task, around.head, now)
    if task.executing and moved_at and is_visible and not reading.awaited:
        last_end = around.head.last_end if around.head else 0
        since = max(moved_at, task.started or 0, (trace and trace.reached_at) or 0, last_end)
        if now - since >= min(SOONEST_OVERDUE, (stall_after or math.inf) / 2):
            return _with_silence(reading, _quiet(task, logs, reading, since, around), now, stall_after, around)
    return reading


def _as_a_head(reading: Reading, task: Task, head: Head, now: float) -> Reading:
    """Its steps differ too much in length to have a rate, and the errors of its rules are told by their own jobs."""
    trace = reading.trace
    trace = trace and structs.replace(trace, latest=structs.replace(trace.latest, rate=None))
    if not task.active:
        return structs.replace(reading, trace=trace, forecast=None)
    forecast, outlook = forecast_for_head(task, head.finishes_at, now)
    return structs.replace(
        reading, trace=trace, forecast=forecast, outlook=outlook, awaited=head.awaited, diagnosis=None
    )


def _standing_by(reading: Reading, task: Task, logs: Sequence[Log], now: float) -> Reading:
    is_service = reading.role is Role.SERVICE
    return structs.replace(
        reading,
        forecast=None,
        outlook=Outlook.STALLED if task.executing and reading.diagnosis else None,
        idle_for=standby.unused_for(task, logs, now) if is_service else 0,
        is_ending=is_service and standby.is_ending(task, now),
    )


def _quiet(task: Task, logs: Sequence[Log], reading: Reading, since: float, around: Surroundings) -> Quiet:
    rhythm = rhythm_of(task, logs, task.elapsed(since), around.observed.longest_pause, around.siblings)
    lag = 0.0
    # A tracker writes in batches. That excuses a silence only where no log shows the same loop.
    if reading.run and (not main_log(logs) or why_buffered(task, logs)):
        lag = reading.run.lag
        if reading.run.trace and reading.forecast and not main_log(logs):
            rhythm = rhythm_of_tracker(reading.run.trace, reading.forecast, rhythm.longest_pause)
    return Quiet(task, around.steps, logs, reading.trace, rhythm, since, lag, around.spinning)


def _with_silence(
    reading: Reading, quiet: Quiet, now: float, stall_after: float | None, around: Surroundings
) -> Reading:
    patience = patience_for(quiet, stall_after)
    is_suspect = now - quiet.since >= patience.least - min(MEASURE_AHEAD, patience.least / 2)
    activity = around.activity(quiet.task, quiet.since)
    if activity is None and around.observed.was_idle and around.observed.wrote_at >= quiet.since:
        activity = Activity(0)  # another instance has measured this silence
    silence = silence_of(quiet, now, patience, activity)
    # Most tools in a workflow say nothing until they are done.
    if silence and work_of(quiet.task) and not quiet.trace and not (quiet.spinning or (activity and activity.is_idle)):
        silence = None
    reading = structs.replace(reading, silence=silence, quiet_since=quiet.since if is_suspect else None)
    if silence and silence.reason is not Reason.BUFFERED:
        return _stalled(reading, silence)
    return _without_rates(reading) if is_overdue(quiet, now) else reading


def _stalled(reading: Reading, silence: Silence) -> Reading:
    forecast = reading.forecast
    forecast = forecast and structs.replace(forecast, runtime=None, range=None, enough_limit=None, legs=None)
    return _without_rates(structs.replace(reading, silence=silence, outlook=Outlook.STALLED, forecast=forecast))


def _without_rates(reading: Reading) -> Reading:
    trace = reading.trace
    return structs.replace(
        reading,
        is_overdue=True,
        trace=trace and structs.replace(trace, latest=structs.replace(trace.latest, rate=None)),
        forecast=reading.forecast and structs.replace(reading.forecast, rate=None),
        outlook=None if reading.outlook is Outlook.ON_TRACK else reading.outlook,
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


def _diagnosis(ending: endings.Ending, earlier: Sequence[Task]) -> Diagnosis | None:
    task = ending.task
    logs = _by_first_to_stop(task, ending.logs)
    if task.wrapped_exit_code:
        return exit_zero.after_wrapped_failure(task, logs)
    if task.phase is Phase.COMPLETED:
        diagnosis = exit_zero.after_exit_zero(task, ending.steps, logs)
    else:
        diagnosis = diagnose(task, logs, earlier)
    if not task.active:
        diagnosis = endings.corrected(diagnosis, ending)
    return diagnosis and with_culprit(diagnosis, ending.logs, task)


def abridged(reading: Reading) -> Reading:
    """Small enough to keep for thousands of tasks."""
    trace = reading.trace
    findings = reading.findings
    run = reading.run
    return structs.replace(
        reading,
        trace=trace and _thinned(trace),
        run=run and structs.replace(run, trace=run.trace and _thinned(run.trace)),
        findings=findings if len(findings) <= 6 else findings[:3] + findings[-3:],
    )


def _thinned(trace: Trace) -> Trace:
    return structs.replace(trace, samples=tuple(thinned(list(trace.samples), 4)))


def _by_first_to_stop(task: Task, logs: Sequence[Log]) -> list[Log]:
    """Of equal errors the first counts, and the rank that failed first wrote nothing after that."""
    of_ranks = {log.path for log in task.logs if log.rank is not None}
    return sorted(logs, key=lambda log: (log.changed_at or 0) if log.path in of_ranks else math.inf)


def _most_telling(task: Task, logs: Sequence[Log]) -> str | None:
    """Return the one with the main loop. Failing that, the largest, if svigil has found more than Slurm's own."""
    if not logs or not (any(log.found for log in task.logs) or (logs[1:] and main_log(logs))):
        return None
    return (main_log(logs) or max(logs, key=lambda log: log.size)).path


def _diverged(run: TrackedRun | None, logged: Trace | None, ending: endings.Ending) -> Diagnosis | None:
    """A NaN loss that is in the run, though the log may not show it, or a loss that has exploded in either."""
    metrics = run.trace.latest.metrics if run and run.trace else {}
    for name in TRAINING_LOSSES:
        if run and not math.isfinite(metrics.get(name, 0)):
            return diagnosis_of(Cause.NAN_LOSS, f"In {run.source}, {name} is {metrics[name]}")
    traces = [logged, run.trace if run else None]
    # While a script goes on to its other programs, one that has diverged is no reason to stop it.
    if not ending.task.active and ending.task.setup.flow.runs_several and (main := main_log(ending.logs)):
        traces += (trace for trace, _ in endings.other_runs(ending, main))
    return exploded_loss(traces, is_complete=ending.task.phase is Phase.COMPLETED)


def needs_whole_search(task: Task) -> bool:
    """Whether an error in the middle of a large log could matter. A lone program that dies does so at its end."""
    flow = task.setup.flow
    return task.phase is not Phase.COMPLETED or (flow.programs > 1 and not flow.proves_success)


def _is_lacking(task: Task, log: Log, ownership: Ownership) -> bool:
    """Whether the log could have told of a failure, and cannot be had."""
    flow = task.setup.flow
    if ownership is Ownership.REPLACED:
        # A log that a program opens by itself, and that the next job takes over, only repeats its screen.
        return not flow.proves_success and any(each.stream for each in task.logs if each.path == log.path)
    return bool(log.problem) and not (log.missing and flow.moves_its_log)


def _is_to_come(task: Task, log: Log, around: Surroundings, now: float) -> bool:
    """Whether more of the log may yet be read."""
    if log.missing:  # NFS remembers for a while that a file was not there
        return around.was_watched and now - (task.started or 0) < LATE_FILE and not task.setup.flow.moves_its_log
    if log.problem:
        return log.problem == HUNG
    return bool(log.backlog) and needs_whole_search(task)


def _problem(task: Task, log: Log, ownership: Ownership, now: float) -> str:
    if log.missing:
        late = task.active and now - (task.started or now) < LATE_FILE
        return "" if late else f"{plain(log.path)} does not exist"
    if log.problem:
        return f"{plain(log.path)}: {log.problem}"
    if ownership is Ownership.SHARED:
        return f"Other tasks also write to {plain(log.path)}: put %j, or %A_%a, in its name"
    if ownership is Ownership.REPLACED and not task.active:
        return f"{plain(log.path)} was written at another time than this task ran, so it is not used"
    if log.backlog and needs_whole_search(task):
        return f"{format_size(sum(map(len, log.backlog)))} of {plain(log.path)} are yet to be searched for errors"
    return ""
