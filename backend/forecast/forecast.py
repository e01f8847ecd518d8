"""Whether a task will finish within its time limit."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from svigil.backend.forecast.throughput import steady_throughput
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Estimate, Forecast, Outlook, Sample, Trace
from svigil.backend.model.units import DAY, MINUTE

SLACK = 30 * MINUTE
MARGIN = 0.1  # a run is at risk if being this much slower from here on would make it late
START_UP = 10 * MINUTE  # what loading and compiling may take, where the log cannot tell
LEAP = 20  # counts in a bar's first second
WARM_COUNTS = 20  # after which a log's own running average has forgotten the first step
HORIZON = 3650 * DAY


class Speed(NamedTuple):
    rate: float
    best: float | None  # the highest rate that the evidence allows; None while this may still be start-up
    basis: str
    longest_pause: float = 0


def assess(
    task: Task,
    trace: Trace | None,
    estimate: Estimate | None,
    *,
    now: float,
    moved_at: float | None,
    longest_pause: float | None,
    allocation: Task | None = None,
    continues: bool = False,
) -> tuple[Forecast | None, Outlook | None]:
    """A forecast for any task with progress or an estimate, and an outlook for one that runs.

    `moved_at` is None where movement cannot be seen. `allocation` is a step's job, on whose clock the limit runs.
    A task that `continues` itself in another leg is never late.
    """
    clock = allocation or task
    running = task.executing
    end = task.ended or now
    reached_at = min(end, (trace and trace.reached_at) or moved_at or end)
    speed = _speed(task, trace, reached_at) if trace and trace.samples else None
    pause = max(longest_pause or 0, _usual_silence(trace, speed) if trace and speed else 0)
    goal = _goal(trace, estimate)
    needed_rate = runtime = outlook = legs = None
    deadline = _deadline(task, _elapsed(clock, end))

    if goal and task.phase is not Phase.COMPLETED:
        left = max(0, goal - trace.samples[-1].position) if trace and trace.samples else goal
        # Time since the last sample is taken for work under way, until it is more than the task has ever needed.
        unseen = min(end - reached_at, pause or math.inf) if trace else 0
        spent = _elapsed(clock, end - unseen)
        room = (deadline or (task.time_limit or math.inf) + clock.grace) - spent
        if task.active and left and 0 < room < math.inf:
            needed_rate = left / room
        if speed and (speed.best or left / speed.rate * (1 + MARGIN) <= room or not task.active):
            runtime = min(HORIZON, spent + max(unseen, left / speed.rate))
            outlook = _outlook(left, room, speed)
            overdue = end - reached_at - unseen
            if running and overdue > MINUTE and outlook is not _outlook(left, room + overdue, speed):
                runtime = outlook = None  # late only for a silence, which more time would not mend
        if continues and task.active:
            needed_rate = None
            if runtime and task.time_limit:
                legs = math.ceil(runtime / (deadline or task.time_limit)) - 1
                outlook = Outlook.ON_TRACK

    forecast = Forecast(
        rate=speed.rate if speed else None,
        basis=speed.basis if speed else "",
        settled=bool(speed and speed.best),
        estimate=estimate,
        goal=goal,
        needed_rate=needed_rate,
        runtime=runtime,
        enough_limit=None if runtime is None or legs else enough_limit(runtime + task.setup.warning_time),
        gap=_gap(trace, speed) if trace and speed else None,
        longest_pause=pause,
        deadline=deadline,
        legs=legs,
    )
    return forecast if speed or goal or estimate else None, outlook if running else None


def enough_limit(runtime: float) -> float:
    """In whole minutes, as Slurm counts."""
    return math.ceil((runtime + SLACK) / MINUTE) * MINUTE


def _deadline(task: Task, elapsed: float) -> float | None:
    """When its warning signal comes, unless it has outlived that."""
    if not task.time_limit or not task.setup.warning_time:
        return None
    deadline = task.time_limit - task.setup.warning_time
    return deadline if deadline > 0 and (elapsed < deadline or not task.active) else None


def _elapsed(task: Task, moment: float) -> float:
    return 0 if task.started is None else max(0, moment - task.started - task.suspended)


def _outlook(left: float, room: float, speed: Speed) -> Outlook:
    if not left or left / speed.rate * (1 + MARGIN) <= room:
        return Outlook.ON_TRACK
    return Outlook.WILL_TIME_OUT if speed.best and left / speed.best > room else Outlook.AT_RISK


def _goal(trace: Trace | None, estimate: Estimate | None) -> float | None:
    told = estimate.total if estimate else None
    if not trace or (estimate and estimate.firm and told):
        return told
    fraction = trace.latest.fraction
    return trace.goal or (trace.samples[-1].position / fraction if fraction and trace.samples else None) or told


def _speed(task: Task, trace: Trace, reached_at: float) -> Speed | None:
    """By the best evidence that there is: timed samples, the rate that the log prints, or the mean since the start."""
    elapsed = _elapsed(task, reached_at)
    samples = _of_this_attempt(trace.samples, elapsed) if task.restarts else trace.samples
    steady = steady_throughput(samples)
    if steady and (steady.stretches >= 3 or steady.seconds >= START_UP * (3 - steady.stretches)):
        return Speed(steady.rate, steady.best, "steady state", steady.longest_pause)
    if _has_just_resumed(samples):
        return None
    advance = samples[-1].position - (samples[0].position if len(samples) > 1 else 0)
    if (printed := trace.latest.rate) and 0 < printed < math.inf:
        return Speed(printed, printed * (1 + MARGIN) if advance >= WARM_COUNTS else None, "as the log prints it")
    if steady and (samples[0].seconds is not None or elapsed <= 0):
        return Speed(steady.rate, None, "first steps")
    if len(samples) > 1 and advance > 0 and elapsed > 0:
        best = advance / max(elapsed - START_UP, elapsed / 3) if len(samples) > 3 else None
        return Speed(advance / elapsed, best, "mean since the start")
    return None


def _has_just_resumed(samples: Sequence[Sample]) -> bool:
    """Its bar has leapt from 0 to a checkpoint, and counts that leap in its rate."""
    if len(samples) < 2 or samples[0].position or samples[1].seconds is None or samples[1].seconds > 1:
        return False
    leap = samples[1].position
    return leap >= LEAP and samples[-1].position - leap < leap / 2


def _of_this_attempt(samples: Sequence[Sample], elapsed: float) -> Sequence[Sample]:
    """A log that is appended to also holds earlier attempts, and the wait in the queue between them."""
    if (last := samples[-1].seconds) is None:
        return samples
    return [s for s in samples[:-1] if s.seconds is not None and last - s.seconds <= elapsed] + [samples[-1]]


def _usual_silence(trace: Trace, speed: Speed) -> float:
    """The longest pause so far, on top of the time from one progress line to the next."""
    return speed.longest_pause + _gap(trace, speed)


def _gap(trace: Trace, speed: Speed) -> float:
    strides = (b.position - a.position for a, b in pairwise(trace.samples[-16:]))
    return min((stride for stride in strides if stride > 0), default=1) / speed.rate
