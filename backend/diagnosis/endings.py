"""Corrects the diagnosis of a task whose state and exit code mislead. Pure."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from svigil.backend.diagnosis.culprit import dead_rank
from svigil.backend.diagnosis.hangs import LAST_WORDS
from svigil.backend.diagnosis.own_lines import GIVES_UP, is_the_scripts, program_lines
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.diagnosis.root_cause import cause_of_exception, failed_by_itself
from svigil.backend.logs.log import Log, main_log
from svigil.backend.logs.progress.molecular_dynamics import STOP_WORDS
from svigil.backend.logs.rules import compiled
from svigil.backend.model.findings import Cause, Detail, Diagnosis
from svigil.backend.model.jobs import Phase, Task, may_hold_earlier_runs
from svigil.backend.model.progress import Trace
from svigil.backend.model.reading import Shortfall
from svigil.backend.model.text import plain
from svigil.backend.model.units import MINUTE, format_duration

NOT_REQUEUED = "Job not requeued because: timed-out"  # submitit's
EARLY_STOP = ("arly stop", "arly Stop", "arly-stop", "EarlyStopping", "Signaling Trainer to stop", *STOP_WORDS)
HINT_WORDS = (NOT_REQUEUED, *EARLY_STOP)
FAR_SHORT = 0.8
SLURM_CHECKS_EVERY = 30  # seconds, so its warning comes up to this much early
_WARNING_SIGNALS = (10, 12, 24)  # USR1, USR2 and XCPU, as Linux numbers them
_SAYS_WHY = re.compile(
    r"(?i)early.?stop|stop(?:ping|ped|s)\b|converged|patience|no improvement|not improve|prun(?:ed|ing)|budget"
    r"|(?:target|limit|threshold|tolerance|max\w*).{0,30}(?:reached|met|exceeded)|reached|solved|dry.?run|requeu"
)
_SAYS_DONE = re.compile(r"(?i)\b(?:done|finish(?:ed)?|completed?|success\w*|saved|final|best)\b")


class Ending(NamedTuple):
    task: Task
    steps: Sequence[Task]
    logs: Sequence[Log]
    trace: Trace | None
    exception: str  # from its launcher's result file


def corrected(diagnosis: Diagnosis | None, ending: Ending) -> Diagnosis | None:
    task = ending.task
    if task.timed_out or task.phase is Phase.CANCELLED:
        return _after_a_dead_rank(diagnosis, ending)
    if task.state not in ("COMPLETED", "FAILED"):
        return diagnosis
    if timeout := _submitits_timeout(ending) or _warning_signal(ending):
        return timeout
    if ending.exception:
        caught = diagnosis_of(cause_of_exception(ending.exception), ending.exception)
        advice = f"{caught.advice} Slurm calls it completed because its launcher caught the exception."
        return structs.replace(caught, advice=advice, is_fatal=True)
    return diagnosis


def ended_when_warned(task: Task, warning_time: float) -> bool:
    if not (task.time_limit and task.ended):
        return False
    return task.elapsed(task.ended) >= task.time_limit - warning_time - SLURM_CHECKS_EVERY - 5


def _after_a_dead_rank(diagnosis: Diagnosis | None, ending: Ending) -> Diagnosis | None:
    if dead := dead_rank(ending.task, ending.steps, ending.logs):
        has_cause = diagnosis and diagnosis.cause not in (Cause.TIME_LIMIT, Cause.CANCELLED)
        if diagnosis and has_cause and diagnosis.kind != Detail.KILLED:
            return structs.replace(diagnosis, kind=str(Detail.DEAD_RANK))
        died = diagnosis_of(Cause.EXCEPTION, dead.finding.line, dead.finding, Detail.DEAD_RANK)
        return structs.replace(died, culprit=dead.culprit)
    return diagnosis


def _submitits_timeout(ending: Ending) -> Diagnosis | None:
    told = (line for log in ending.logs for line, word in log.hints.items() if word == NOT_REQUEUED)
    if not (line := next(told, ending.exception if NOT_REQUEUED in ending.exception else "")):
        return None
    evidence = plain(line[line.index(NOT_REQUEUED) :])
    return structs.replace(diagnosis_of(Cause.TIME_LIMIT, evidence, kind=Detail.WARNING_SIGNAL), is_fatal=True)


def _warning_signal(ending: Ending) -> Diagnosis | None:
    """A trap may exit with any code. An error of its own, or finished work, at that very time is still that."""
    task = ending.task
    setup = task.setup
    number = task.signal or (task.exit_code or 0) - 128
    if setup.warning_signal:
        is_by_signal = number == setup.warning_signal
        in_time = ended_when_warned(task, setup.warning_time + (SLURM_CHECKS_EVERY if is_by_signal else 0))
    else:  # the script is not known, or its launcher gave the option
        is_by_signal = number in _WARNING_SIGNALS
        in_time = is_by_signal and ended_when_warned(task, max(MINUTE, (task.time_limit or 0) / 10))
    if not in_time or (not is_by_signal and (ending.exception or failed_by_itself(task, ending.logs))):
        return None
    is_short = bool(ending.trace and (ending.trace.left or 0) > max(0, ending.trace.under_way))
    if task.phase is Phase.COMPLETED and (not is_short or _says_why(ending.logs)):
        return None
    left = max(0, (task.time_limit or 0) - task.elapsed(task.ended or 0))
    how = f"signal {task.signal}" if task.signal else f"exit code {task.exit_code or 0}"
    evidence = f"It ended with {how} when its warning signal was due, {format_duration(left)} before its limit"
    return structs.replace(diagnosis_of(Cause.TIME_LIMIT, evidence, kind=Detail.WARNING_SIGNAL), is_fatal=True)


def shortfall(ending: Ending) -> Shortfall | None:
    """Return how far a completed task got, if it, or one of its script's programs, stopped well short."""
    task = ending.task
    flow = task.setup.flow
    log = main_log(ending.logs)
    if task.phase is not Phase.COMPLETED or not log or not ending.trace:
        return None
    # A script says "done" whatever became of its program, so only the program's own word counts.
    last_lines = [text for each in ending.logs for _, text in program_lines(each, flow)[-1:]]
    went_on = _written_after_the_loop(log) > LAST_WORDS
    if not _says_why(ending.logs) and (short := _short_of_goal(ending.trace, last_lines, went_on=went_on)):
        return short
    if not flow.runs_several or _announced_an_early_stop(ending.logs):
        return None
    for trace, lines in other_runs(ending, log):
        own = [line for line in lines if not is_the_scripts(line, flow)]
        short = _short_of_goal(trace, own, went_on=False)
        if short and not any(map(_SAYS_WHY.search, lines)):
            return short
    return None


def other_runs(ending: Ending, main: Log) -> Iterator[tuple[Trace, Sequence[str]]]:
    """Yield the loop of each of a script's programs, with the lines that followed it."""
    for log in ending.logs:
        progress = log.progress
        if progress.is_interleaved or may_hold_earlier_runs(log.path, ending.task):
            continue  # an earlier run in it may be another process's or another job's
        yield from ((run.trace, run.last_lines) for run in progress.earlier_runs)
        loop = progress.main
        # A loss may be printed between a bar's laps, and not on the bar itself.
        is_a_run = loop and (loop.has_results or any("loss" in name for name in loop.metrics))
        if progress.trace and (progress.earlier_runs if log is main else is_a_run):
            yield progress.trace.last_lap(), log.last_lines


def _short_of_goal(trace: Trace, last_lines: Sequence[str], *, went_on: bool) -> Shortfall | None:
    if not trace.goal or len(trace.samples) < 3:
        return None
    position = trace.samples[-1].position
    stride = position - trace.samples[-2].position
    if position + 2 * stride >= FAR_SHORT * trace.goal:
        return None
    evidence = f"It exited with 0 at {trace.latest.unit} {position:,.10g} of {trace.goal:,.10g}"
    if complaint := next((line for line in last_lines if compiled(GIVES_UP).search(line)), None):
        evidence += f": {plain(complaint.strip())}"
    return Shortfall(evidence, position / trace.goal, went_on or any(map(_SAYS_DONE.search, last_lines)))


def _announced_an_early_stop(logs: Sequence[Log]) -> bool:
    return any(word in EARLY_STOP for log in logs for word in log.hints.values())


def _says_why(logs: Sequence[Log]) -> bool:
    return _announced_an_early_stop(logs) or any(_SAYS_WHY.search(line) for log in logs for line in log.last_lines)


def _written_after_the_loop(log: Log) -> int:
    return log.size - log.progress.main.moved_offset if log.progress.main else 0
