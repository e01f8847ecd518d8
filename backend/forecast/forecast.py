"""Whether a task will finish within its time limit."""

import math
from itertools import pairwise

from svigil.backend.forecast.remaining import Remaining, remaining
from svigil.backend.forecast.speed import Speed, speed_of
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Estimate, Forecast, Outlook, Pauses, Trace
from svigil.backend.model.units import DAY, MINUTE

SLACK = 30 * MINUTE
MARGIN = 0.1  # a run is at risk if being this much slower from here on would make it late
HORIZON = 3650 * DAY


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
    prior = estimate.prior if estimate and task.active else None
    worked = _elapsed(task, reached_at) - _elapsed(task, (trace and trace.began_at) or 0)
    speed = speed_of(task, trace, worked, prior) if trace and trace.samples else None
    pause = max(longest_pause or 0, _usual_silence(trace, speed) if trace and speed else 0)
    goal = _goal(trace, estimate)
    needed_rate = runtime = likely = outlook = legs = None
    deadline = _deadline(task, _elapsed(clock, end))

    if goal and task.phase is not Phase.COMPLETED:
        left = max(0, goal - trace.samples[-1].position + trace.under_way) if trace and trace.samples else goal
        # Time since the last sample is taken for work under way, until it is more than the task has ever needed.
        unseen = min(end - reached_at, pause or math.inf) if trace else 0
        spent = _elapsed(clock, end - unseen)
        room = (deadline or (task.time_limit or math.inf) + clock.grace) - spent
        if task.active and left and 0 < room < math.inf:
            needed_rate = left / room
        rest = speed and remaining(left, speed)
        if speed and rest and (speed.best or rest.expected * (1 + MARGIN) <= room or not task.active):
            soonest, runtime, latest = (min(HORIZON, spent + max(unseen, seconds)) for seconds in rest)
            likely = soonest, latest
            outlook = _outlook(rest, room)
            overdue = end - reached_at - unseen
            if running and overdue > MINUTE and outlook is not _outlook(rest, room + overdue):
                runtime = likely = outlook = None  # late only for a silence, which more time would not mend
        stops_in_time = trace and trace.stops_after and trace.stops_after <= (task.time_limit or 0)
        if stops_in_time and outlook is not Outlook.ON_TRACK:
            outlook = None  # it will not finish, but neither will it meet its limit
        if continues and task.active:
            needed_rate = None
            if runtime and task.time_limit:
                legs = math.ceil(runtime / (deadline or task.time_limit)) - 1
                outlook = Outlook.ON_TRACK

    ample = max(runtime, likely[1] - SLACK) if runtime and likely else runtime  # a long run's range outgrows the slack
    forecast = Forecast(
        rate=speed.rate if speed else None,
        basis=speed.basis if speed else "",
        settled=bool(speed and speed.best),
        estimate=estimate,
        goal=goal,
        needed_rate=needed_rate,
        runtime=runtime,
        range=likely,
        enough_limit=None if ample is None or legs else enough_limit(ample + task.setup.warning_time),
        gap=_gap(trace, speed) if trace and speed else None,
        longest_pause=pause,
        pauses=speed.steady.pauses if speed and speed.steady else Pauses(),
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


def _outlook(rest: Remaining, room: float) -> Outlook:
    if not rest.expected or rest.expected * (1 + MARGIN) <= room:
        return Outlook.ON_TRACK
    return Outlook.WILL_TIME_OUT if rest.least > room else Outlook.AT_RISK


def _goal(trace: Trace | None, estimate: Estimate | None) -> float | None:
    told = estimate.total if estimate else None
    if not trace or (estimate and estimate.firm and told):
        return told
    fraction = trace.latest.fraction
    return trace.goal or (trace.samples[-1].position / fraction if fraction and trace.samples else None) or told


def _usual_silence(trace: Trace, speed: Speed) -> float:
    """The longest pause so far, on top of the time from one progress line to the next."""
    return (speed.steady.longest_pause if speed.steady else 0) + _gap(trace, speed)


def _gap(trace: Trace, speed: Speed) -> float:
    strides = (b.position - a.position for a, b in pairwise(trace.samples[-16:]))
    return min((stride for stride in strides if stride > 0), default=1) / speed.rate
