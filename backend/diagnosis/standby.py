"""What can be wrong with a task that stands by for work: a service or a pilot. Pure.

Its silence, its limit and the errors of the requests and tasks that it has handled are not among those things.
"""

from collections.abc import Sequence
from itertools import takewhile

from msgspec import structs

from svigil.backend.diagnosis.own_lines import program_lines
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.logs.engine import Load
from svigil.backend.logs.log import Log
from svigil.backend.model.findings import Cause, Detail, Diagnosis
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.silence import Reason, Silence
from svigil.backend.model.text import plain
from svigil.backend.model.units import HOUR, MINUTE
from svigil.backend.roles.table import programs

STUCK_AFTER = 5 * MINUTE  # longer than any one prompt takes
UNUSED_AFTER = HOUR
NOTICE = 15 * MINUTE  # before a service's limit, or a quarter of a short one
SLURMS_NOTICE = " CANCELLED AT "
HINT_WORDS = (SLURMS_NOTICE,)
_OF_AN_ENGINE = (Cause.GPU_OOM, Cause.CUDA_ERROR, Cause.NCCL)


def own_trouble(task: Task, logs: Sequence[Log], as_a_run: Diagnosis | None) -> Diagnosis | None:
    """Return what has befallen the server or the worker itself. `as_a_run` is what its logs would say of a run."""
    stall = None if task.active else engine_stall(logs)
    if evidence := _death(logs) or (stall and stall.evidence):
        is_explained = as_a_run and as_a_run.cause in _OF_AN_ENGINE
        death = diagnosis_of(Cause.EXCEPTION, plain(evidence.strip()), kind=Detail.DEAD_ENGINE)
        return structs.replace(as_a_run if as_a_run and is_explained else death, is_fatal=True)
    if task.active or task.timed_out or task.phase is Phase.CANCELLED or not as_a_run:
        return None
    if task.phase is Phase.COMPLETED:
        return as_a_run if as_a_run.is_fatal and _was_its_last_word(as_a_run, task, logs) else None
    # A script may end its server on the signal that comes before the limit.
    return None if as_a_run.kind == Detail.WARNING_SIGNAL else as_a_run


def engine_stall(logs: Sequence[Log]) -> Silence | None:
    """Return the silence of an engine that makes no tokens, though its log grows."""
    for engine in (log.engine for log in logs):
        if engine.load is Load.STUCK and engine.since and engine.seconds >= STUCK_AFTER:
            return Silence(
                reason=Reason.NO_TOKENS,
                since=engine.since,
                seconds=engine.seconds,
                evidence=engine.report,
                advice="Its engine has requests and answers none of them, so start the server again.",
                action="requeue",
            )
    return None


def unused_for(task: Task, logs: Sequence[Log], now: float) -> float:
    """Return the seconds for which its engine has held GPUs without a request, once that is long."""
    engines = [log.engine for log in logs if log.engine.report]
    is_idle = task.executing and task.gpus and engines and all(engine.load is Load.IDLE for engine in engines)
    seconds = now - max(engine.since or now for engine in engines) if is_idle else 0
    return seconds if seconds >= UNUSED_AFTER else 0


def is_ending(task: Task, now: float) -> bool:
    """Whether it is time to tell that a service will soon reach its limit."""
    limit = task.time_limit
    return bool(limit and task.executing and task.step is None and limit - task.elapsed(now) <= min(NOTICE, limit / 4))


def _death(logs: Sequence[Log]) -> str:
    """Return the line that tells of the death of the server that last announced itself."""
    for log in logs:
        death = ""
        # Slurm signals all of a job's processes, so an engine may die before its server when the job is ended.
        for line in takewhile(lambda line: SLURMS_NOTICE not in line, log.hints):
            for program in (program for program in programs() if program.deaths):
                death = "" if program.wrote(line) else death or (line if program.died_in(line) else "")
        if death:
            return death
    return ""


def _was_its_last_word(diagnosis: Diagnosis, task: Task, logs: Sequence[Log]) -> bool:
    for log in logs:
        for mark in (mark for mark in log.marks.kept if mark.finding == diagnosis.finding):
            return all(offset <= mark.end for offset, _ in program_lines(log, task.setup.flow))
    return True
