"""Whether a task that Slurm ended, at its limit or on request, had long since stopped working. Pure.

Slurm's notice is the last thing in a log, so the file's date does not tell when the program last wrote.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from svigil.backend.diagnosis.buffering import PYTHON_BLOCK, STDIO_BLOCK, why_buffered
from svigil.backend.diagnosis.own_lines import last_own_line, last_own_offset, notice_in
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.diagnosis.rhythm import FACTOR, NEVER, Rhythm, announced_pause, has_done_its_work, rhythm_of
from svigil.backend.diagnosis.silence import SOONEST, patience_of
from svigil.backend.logs.log import Log, main_log
from svigil.backend.logs.progress.clock import timestamp
from svigil.backend.logs.progress.loop import Loop
from svigil.backend.logs.progress.tick import Purpose
from svigil.backend.model.findings import Cause, Detail, Diagnosis, Hang
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.observations import Observed, Siblings
from svigil.backend.model.progress import Trace
from svigil.backend.model.setup import NO_SETUP
from svigil.backend.model.units import DAY, HOUR, MINUTE, format_duration

SHORTEST = 30  # seconds of silence that can be told from the time that Slurm takes to end a job
LONG_BEFORE = 30 * MINUTE  # or a tenth of its time; a task that stops later had all but used its limit up
LAST_WORDS = 2000  # bytes; with more after its loop, a program went on to other work
COMPUTES = 5  # CPU seconds; a program that never used so many may be one that only waits
OUTLIER = 10  # times as long as its slowest sibling, which no other choice of parameters explains
IF_ONLY_SLOW = "Nothing tells when it last wrote, so if it was only slow, give it more with `--time`."


class Stopped(NamedTuple):
    """All that is known of a task that Slurm has ended."""

    task: Task
    logs: Sequence[Log]
    trace: Trace | None
    stirred_at: float | None  # the latest sign of life outside its logs
    observed: Observed
    siblings: Siblings
    cpu_time: float | None


class LastWrite(NamedTuple):
    at: float
    is_known: bool  # otherwise it was then or later


def was_stopped(task: Task, diagnosis: Diagnosis) -> bool:
    """Whether Slurm ended it, and its logs tell of nothing else."""
    is_slurms_doing = task.timed_out or task.phase is Phase.CANCELLED
    return (
        bool(task.started and task.ended) and is_slurms_doing and diagnosis.cause in (Cause.TIME_LIMIT, Cause.CANCELLED)
    )


def may_have_hung(task: Task, logs: Sequence[Log]) -> bool:
    """Whether it is worth asking what else is known of it."""
    is_slurms_doing = task.timed_out or task.phase is Phase.CANCELLED
    if not (is_slurms_doing and task.started and task.ended and logs) or task.shares_log:
        return False
    return task.ended - _last_write(task, logs, Observed(), None).at >= SHORTEST


def _last_write(task: Task, logs: Sequence[Log], observed: Observed, stirred_at: float | None) -> LastWrite:
    """Return when a stopped task last showed a sign of life."""
    by_log = {log: _last_write_in(log, task, logs, observed) for log in logs if last_own_line(log)}
    # Beside a loop, a log with no progress mostly holds warnings from the start, and Slurm's notice.
    writes = [write for log, write in by_log.items() if write.is_known or log.progress.main or not main_log(logs)]
    at = max([task.started or 0, stirred_at or 0, *(write.at for write in writes)])
    return LastWrite(min(at, task.ended or at), all(write.is_known for write in writes))


def with_hang(diagnosis: Diagnosis, stopped: Stopped) -> Diagnosis:
    """Return the diagnosis of a timeout or a cancel, changed if the task had hung or may have."""
    task = stopped.task
    timed_out = diagnosis.cause is Cause.TIME_LIMIT  # Slurm calls the steps of such a job cancelled
    if not stopped.logs or any(log.problem for log in stopped.logs):
        return diagnosis
    write = _last_write(task, stopped.logs, stopped.observed, stopped.stirred_at)
    silent_for = (task.ended or 0) - write.at
    worked = task.elapsed(task.ended or 0) - silent_for
    if silent_for < SHORTEST or (timed_out and silent_for < min(LONG_BEFORE, (worked + silent_for) / 10)):
        return diagnosis
    rhythm = rhythm_of(task, stopped.logs, max(0, worked), stopped.observed.longest_pause, stopped.siblings)
    if _had_finished(stopped, silent_for, worked) and timed_out:
        return _hung(diagnosis, stopped, Detail.HUNG_AFTER_FINISHING, silent_for, write.is_known)
    if silent_for < max(SOONEST, FACTOR * rhythm.longest_pause, FACTOR * (rhythm.gap or 0)):
        return diagnosis
    if _is_an_outlier(stopped, worked) or (
        _outlasts_a_buffer(stopped, silent_for, worked)
        and (_is_unusual(stopped, rhythm, silent_for, worked) if write.is_known else _only_waited(stopped, rhythm))
    ):
        return _hung(diagnosis, stopped, Detail.HUNG, silent_for, write.is_known)
    if not timed_out:
        return diagnosis
    return structs.replace(diagnosis, advice=f"{_doubt(stopped, silent_for, write.is_known)} {diagnosis.advice}")


def _last_write_in(log: Log, task: Task, logs: Sequence[Log], observed: Observed) -> LastWrite:
    seen = observed.last_lines.get(log.path)
    # Slurm ends the steps first, so a script with one program can print its last lines in the moment that is left.
    flow = task.setup.flow if task.setup.flow.programs == 1 and log.progress.main else NO_SETUP.flow
    if seen and last_own_offset(log, flow) <= seen.offset:
        return LastWrite(seen.written_at, True)
    ended = task.ended or 0
    changed_at = log.spoke_at or ended
    # A launcher, or the program itself, may have answered Slurm's signal in a file that has no notice.
    if changed_at < ended - SHORTEST or not (notice_in(log) or last_own_line(log, flow) != log.last_lines[-1]):
        return LastWrite(changed_at, True)
    loop = log.progress.main
    earliest = max((task.started or 0) + (loop.span if loop else 0), seen.written_at if seen else 0)
    before_notice = _seconds_before_notice(log, logs)
    # A clock that is set to another time zone puts the line before the loop can have got there, or after the end.
    if before_notice is not None and -SHORTEST <= before_notice <= ended - earliest + SHORTEST and loop:
        return LastWrite(max(earliest, ended - before_notice), True)
    return LastWrite(earliest, False)


def _seconds_before_notice(log: Log, logs: Sequence[Log]) -> float | None:
    """Return the time from the program's last line to Slurm's notice, if that line has a timestamp."""
    notice = next(filter(None, map(notice_in, logs)), None)
    told = notice and re.search(r"CANCELLED AT (\S+)", notice.line)
    ended = told and timestamp(told[1])
    written = timestamp(last_own_line(log))
    if not ended or written is None:
        return None
    has_date = abs(ended - written) < 365 * DAY
    return ended - written if has_date else (ended - written + SHORTEST) % DAY - SHORTEST


def _had_finished(stopped: Stopped, silent_for: float, worked: float) -> bool:
    """Whether its loop was complete, with no sign that it went on to other work."""
    log = main_log(stopped.logs)
    if not (log and (loop := log.progress.main) and has_done_its_work(stopped.task, stopped.trace)):
        return False
    if announced_pause(stopped.task, stopped.logs) or last_own_offset(log) - loop.moved_offset > LAST_WORDS:
        return False
    may_have_worked = (stopped.cpu_time or 0) >= silent_for / 2 and not _was_idle(stopped, silent_for)
    return not may_have_worked or _outlasts_the_run(stopped, silent_for, worked)


def _is_unusual(stopped: Stopped, rhythm: Rhythm, silent_for: float, worked: float) -> bool:
    """Whether a silence of known length is one that no pause explains."""
    if not (loop := _main_loop(stopped)) or loop.purpose is Purpose.WORKFLOW:  # which waits for other jobs
        return False
    patience = patience_of(rhythm)
    if _was_idle(stopped, silent_for):
        # Of a few items, one may take any time.
        return silent_for >= patience.least and (rhythm.is_steady or not _is_in_last_item(stopped.trace))
    is_too_long = rhythm.if_busy < NEVER and silent_for >= patience.if_busy
    return rhythm.is_steady and (is_too_long or _outlasts_the_run(stopped, silent_for, worked))


def _only_waited(stopped: Stopped, rhythm: Rhythm) -> bool:
    """Whether its CPU time shows that it stopped early, although nothing tells when it last wrote."""
    loop = _main_loop(stopped)
    cpu_time = stopped.cpu_time
    elapsed = stopped.task.elapsed(stopped.task.ended or 0)
    if not loop or cpu_time is None or not rhythm.is_steady or announced_pause(stopped.task, stopped.logs):
        return False
    if loop.span and not loop.is_between_epochs:
        return max(loop.span, cpu_time) < elapsed / 2
    # A loop that trains a model or solves equations keeps at least one CPU busy for as long as it goes on.
    computes = (loop.has_results or stopped.task.gpus > 0) and cpu_time >= COMPUTES
    return computes and max(loop.span, cpu_time) < elapsed / 4


def _is_an_outlier(stopped: Stopped, worked: float) -> bool:
    """Whether it did nothing for far longer than the other tasks of its array took for all of their work."""
    usual = stopped.siblings.longest_run
    elapsed = stopped.task.elapsed(stopped.task.ended or 0)
    if (
        usual is None
        or stopped.cpu_time is None
        or _is_in_last_item(stopped.trace)
        or announced_pause(stopped.task, stopped.logs)
    ):
        return False
    loop = _main_loop(stopped)
    keeps_their_pace = worked <= FACTOR * usual + SHORTEST and (not loop or loop.purpose is not Purpose.WORKFLOW)
    return keeps_their_pace and elapsed > OUTLIER * usual and stopped.cpu_time < elapsed / 4


def _was_idle(stopped: Stopped, silent_for: float) -> bool:
    return stopped.observed.was_idle or (stopped.cpu_time is not None and stopped.cpu_time < silent_for / 4)


def _outlasts_the_run(stopped: Stopped, silent_for: float, worked: float) -> bool:
    """No evaluation takes longer than all the work before it, though a script's next program may."""
    return silent_for >= max(HOUR, worked) and not stopped.task.setup.flow.runs_several


def _outlasts_a_buffer(stopped: Stopped, silent_for: float, worked: float) -> bool:
    """Whether the program would have filled a buffer meanwhile. A log that is smaller than one has none."""
    log = main_log(stopped.logs)
    if not log or log.size < STDIO_BLOCK or (log.progress.main and log.progress.main.is_a_bar):
        return True
    return silent_for >= FACTOR * worked * PYTHON_BLOCK / log.size or _was_idle(stopped, silent_for)


def _main_loop(stopped: Stopped) -> Loop | None:
    return log.progress.main if (log := main_log(stopped.logs)) else None


def _is_in_last_item(trace: Trace | None) -> bool:
    return bool(trace and trace.left == 1)


def _hung(diagnosis: Diagnosis, stopped: Stopped, kind: Detail, silent_for: float, is_known: bool) -> Diagnosis:
    task = stopped.task
    seconds = silent_for if is_known else max(0, silent_for - (stopped.cpu_time or 0)) or silent_for
    hang = Hang(stopped.trace.latest.place if stopped.trace else "", seconds, is_known)
    where = f"It stopped at {hang.place}, and was" if hang.place else "It was"
    end = "its limit" if diagnosis.cause is Cause.TIME_LIMIT else "it was cancelled"
    evidence = f"{where} silent for {hang.duration} until {end}"
    if not is_known or not hang.place:
        evidence += _how_that_is_known(stopped)
    if cost := hang.cost(task.gpus, task.cpus):
        evidence += f". That cost {cost}"
    hung = structs.replace(diagnosis_of(diagnosis.cause, evidence, diagnosis.finding, kind), hang=hang)
    if is_known or kind is not Detail.HUNG:
        return hung
    return structs.replace(hung, title="Probably hung", advice=f"{hung.advice} {IF_ONLY_SLOW}")


def _how_that_is_known(stopped: Stopped) -> str:
    facts = []
    if stopped.cpu_time is not None:
        facts.append(f"it used {format_duration(stopped.cpu_time)} of CPU time")
    if (usual := stopped.siblings.longest_run) is not None:
        facts.append(f"its siblings took up to {format_duration(usual)}")
    return f" ({', and '.join(facts)})" if facts else ""


def _doubt(stopped: Stopped, silent_for: float, is_known: bool) -> str:
    trace = stopped.trace
    place = ""
    if trace:
        place = f"It was in its last {trace.latest.unit}. " if _is_in_last_item(trace) else ""
    if not is_known:
        return f"{place}Nothing tells when it last wrote, so svigil cannot rule out a hang."
    other = "buffered output" if why_buffered(stopped.task, stopped.logs) else "one long step"
    return f"{place}It wrote nothing for {format_duration(silent_for)}, and svigil cannot tell a hang from {other}."
