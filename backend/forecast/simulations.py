"""Completes the trace of GROMACS or LAMMPS with what its other logs and its input tell. Pure."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import structs

from svigil.backend.logs.log import HINTS, Log, main_log
from svigil.backend.logs.progress.fields import seconds
from svigil.backend.logs.progress.molecular_dynamics import GROMACS, LAMMPS
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Trace
from svigil.backend.model.setup import PlannedRun
from svigil.backend.model.units import HOUR

RESTARTED = "Reading checkpoint file"
HINT_WORDS = (RESTARTED, "ps (continuing from step", " -maxh ", "Loop time of ", "timer timeout", " tlimit ")
_CONTINUES = re.compile(r"(\d{1,15}) steps, +[\d.]+ ps \(continuing from step (\d{1,15})")
_MOST_HOURS = re.compile(r"mdrun.* -maxh (\d{1,6}(?:\.\d*)?|\.\d+)")
_RUN_ENDED = re.compile(r"Loop time of (\d{1,9}(?:\.\d+)?(?:e-\d+)?) on \d+ procs for (\d{1,15}) steps")
_TIMER = re.compile(r"^\s*(?:timer\s.*timeout|fix\s.*halt\s.*tlimit\s+>=?)\s+(\d{1,9}(?::\d{1,9}){0,2})(?![\d:])")


class EndedRun(NamedTuple):
    seconds: float
    steps: int


def completed(trace: Trace | None, task: Task, logs: Sequence[Log]) -> Trace | None:
    """Return the trace of any other program as it is."""
    if not trace or not (log := main_log(logs)) or not (loop := log.progress.main):
        return trace
    if loop.tick.loop == GROMACS:
        return _of_gromacs(trace, log, logs, loop.tick.rate)
    return _of_lammps(trace, log, task) if loop.tick.loop == LAMMPS else trace


def _of_gromacs(trace: Trace, log: Log, logs: Sequence[Log], rate: float | None) -> Trace:
    # md.log goes on over restarts, and only the screen says where the present one began and will end.
    restarts = [found for each in logs for found in _hints(each, _CONTINUES)]
    if restarts and RESTARTED in log.hints.values():
        last, first = map(float, restarts[-1].groups())
        if first <= trace.latest.done <= last:
            trace = _with_rate(_with_goal(_from_step(trace, first), last), rate)
    earlier = (each.changed_at for each in logs if any("Finished mdrun" in line for line in each.last_lines))
    began_at = max((at for at in earlier if at and at < (trace.reached_at or 0)), default=None)
    hours = _hints(log, _MOST_HOURS)
    return structs.replace(trace, began_at=began_at, stops_after=float(hours[-1][1]) * HOUR if hours else None)


def _of_lammps(trace: Trace, log: Log, task: Task) -> Trace:
    ended = [EndedRun(float(found[1]), int(found[2])) for found in _hints(log, _RUN_ENDED)]
    count = len(ended) if len(ended) < HINTS and not log.backlog else None
    # A task that has completed has done all that it was going to, whatever its input was taken to say.
    plans = () if task.phase is Phase.COMPLETED else task.setup.plans
    if plans[1:] and not trace.latest.total:
        plans = ()  # a step alone does not tell which of its inputs it is in
    remainders = [runs for plan in plans if (runs := _from_present_run(plan, trace, count))]
    if remainders:
        present, *later = min(remainders, key=_steps)
        is_sure = present.is_sure and trace.latest.done <= present.last
        if last := trace.latest.total or (present.last if is_sure else None):
            trace = _with_goal(_from_step(trace, present.first), last + _steps(later))
        # Each turn of a long loop may be too short to be timed, and takes as long as those before it.
        turns = [run.seconds for run in ended if run.steps == present.steps and run.seconds]
        if count is None and present.steps and turns:
            trace = _with_rate(trace, present.steps / fmean(turns))
    is_under_way = trace.goal and trace.samples[-1].position < trace.goal
    spent = sum(run.seconds for run in ended)
    timers = _hints(log, _TIMER)
    return structs.replace(
        trace,
        began_at=task.started + spent if task.started and is_under_way else None,
        stops_after=seconds(timers[-1][1]) if timers else None,
    )


def _steps(runs: Sequence[PlannedRun]) -> int:
    return sum(run.steps for run in runs)


def _from_present_run(plan: Sequence[PlannedRun], trace: Trace, ended: int | None) -> Sequence[PlannedRun]:
    """Return the run that the trace is in, and those after it. Where several fit, the last leaves the least to do."""
    total = trace.latest.total
    fitting = [
        index
        for index, run in enumerate(plan)
        if run.first <= trace.latest.done <= run.last + run.doubt
        and (total is None or run.last <= total <= run.last + run.doubt)
    ]
    if not fitting:
        return ()
    return plan[next((index for index in fitting if ended is not None and index >= ended), fitting[-1]) :]


def _hints(log: Log, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    return [*filter(None, map(pattern.search, log.hints))]


def _from_step(trace: Trace, step: float) -> Trace:
    first = _position(trace, step)
    return structs.replace(trace, samples=tuple(each for each in trace.samples if each.position >= first))


def _position(trace: Trace, step: float) -> float:
    """A position is ahead of its step where the count has begun again."""
    return step + trace.samples[-1].position - trace.latest.done


def _with_goal(trace: Trace, last: float) -> Trace:
    goal = _position(trace, last)
    latest = structs.replace(trace.latest, total=last, fraction=trace.samples[-1].position / goal if goal else None)
    return structs.replace(trace, goal=goal, latest=latest)


def _with_rate(trace: Trace, rate: float | None) -> Trace:
    return structs.replace(trace, latest=structs.replace(trace.latest, rate=rate))
