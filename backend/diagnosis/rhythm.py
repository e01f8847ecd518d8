"""How long a task can be expected to stay silent at the place where it has stopped. Pure.

It goes only by what every instance of svigil can know, so that a command agrees with a monitor that has been watching.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from svigil.backend.diagnosis.buffering import PYTHON_BLOCK, why_buffered
from svigil.backend.diagnosis.own_lines import last_own_line, notice_in
from svigil.backend.logs.log import Log, main_log
from svigil.backend.logs.progress.announcements import pause_announced
from svigil.backend.logs.progress.loop import Loop
from svigil.backend.logs.progress.tick import Purpose
from svigil.backend.model.jobs import Task
from svigil.backend.model.observations import Siblings
from svigil.backend.model.progress import Forecast, Trace
from svigil.backend.model.units import MINUTE

FACTOR = 3  # times a pause that is known, after which a silence is unusual
GAPS = 30  # times the usual time between two lines, since steps differ in length
STEADY_STEPS = 10
UNSEEN_EPOCHS = 10
ENOUGH_TIMES = 2  # that a loop has gone on from one kind of place, after which its pauses there are known
STALL_FLOOR = 10 * MINUTE  # a silence for which nothing else is known to be usual
NEVER = math.inf


class Rhythm(NamedTuple):
    """All are seconds."""

    gap: float | None = None  # from one line of progress to the next
    longest_pause: float = 0
    epoch_pause: float | None = None  # the longest that it can have paused between two epochs
    is_steady: bool = False
    # The silence that would be unusual here. It is NEVER where the run has yet to show what it does at such a place.
    if_idle: float = NEVER
    if_busy: float = NEVER


def rhythm_of(task: Task, logs: Sequence[Log], worked: float, seen_pause: float, siblings: Siblings) -> Rhythm:
    """`worked` is the time from its start until it last wrote. `seen_pause` is the longest that svigil has seen."""
    log = main_log(logs)
    # While its loop talks in one log, the silence of another is no pause.
    own = log.longest_pause if log else max((each.longest_pause for each in logs), default=0)
    longest = max(own, seen_pause, siblings.longest_pause)
    if not log or not (loop := log.progress.main) or not (trace := log.progress.trace) or not loop.moves:
        return Rhythm(longest_pause=longest)
    if why_buffered(task, logs):
        unusual = max(STALL_FLOOR, FACTOR * longest)
        return Rhythm(worked * min(1, PYTHON_BLOCK / log.size), longest, if_idle=unusual, if_busy=unusual)
    advance = trace.samples[-1].position - trace.samples[0].position
    gap = loop.usual_gap() or (loop.span or worked) * loop.stride / max(advance, loop.stride)
    # A bar's clock stands still between two bars, and many logs have none. Such time may have gone into pauses.
    untimed = 0 if loop.has_timestamps else max(0, worked - loop.span)
    epoch_pause = max(longest, untimed / loop.epoch_ends_passed) if loop.epoch_ends_passed >= ENOUGH_TIMES else None
    counts_epochs = trace.latest.unit == "epoch"
    is_steady = _is_steady(task, loop, trace, advance)
    rhythm = Rhythm(gap, longest, epoch_pause, is_steady)
    if not is_steady or (trace.finished and not has_done_its_work(task, trace)):
        return rhythm

    usual = max(FACTOR * longest, (FACTOR if counts_epochs else GAPS) * gap)
    times = _times_passed(loop, trace)
    announced = announced_pause(task, logs)
    if announced:
        times = min(times, log.progress.pauses_outlived(announced))
    if times >= ENOUGH_TIMES:
        if_idle = if_busy = max(usual, FACTOR * untimed / times)
    elif announced:
        if_idle = if_busy = NEVER
    else:
        # Whatever a program does here for the first time takes CPU time, if it takes long.
        of_siblings = siblings.epoch_pause if loop.is_between_epochs else None
        # srun holds a bar back until its line ends, so the loop may have stopped anywhere in the next epoch.
        is_unseen = loop.is_a_bar and loop.is_between_epochs and "srun" in task.setup.flow.program_names
        of_epochs = UNSEEN_EPOCHS * gap * (trace.latest.total or 0) / loop.stride if is_unseen else None
        bounds = (0 if trace.finished else None, of_siblings, siblings.longest_run, of_epochs)
        if_idle = max(usual, FACTOR * min((bound for bound in bounds if bound is not None), default=NEVER))
        if_busy = NEVER
    # Many programs do more at the end of the run, and at every fifth or tenth epoch, than at the others.
    if trace.finished or (loop.is_between_epochs and _round_places_passed(loop, loop.epoch_ends_passed + 1) < 2):
        if_busy = NEVER
    return rhythm._replace(if_idle=if_idle, if_busy=if_busy)


def _is_steady(task: Task, loop: Loop, trace: Trace, advance: float) -> bool:
    """Whether it has come far enough to show its pace."""
    if loop.purpose is Purpose.WORKFLOW:
        return False
    if trace.latest.unit == "epoch":
        return loop.moves >= ENOUGH_TIMES
    if trace.latest.epoch is None and task.setup.flow.runs_several:
        advance = min(advance, trace.latest.done)  # the earlier steps were another program's
    return loop.moves > ENOUGH_TIMES and (advance >= STEADY_STEPS or (loop.is_a_bar and loop.is_between_epochs))


def rhythm_of_tracker(trace: Trace, forecast: Forecast, seen_pause: float) -> Rhythm:
    """A tracker has the time of each step. It shows neither epochs nor announcements, so a busy CPU excuses a pause."""
    longest = max(seen_pause, forecast.longest_pause or 0)
    if not forecast.gap or len(trace.samples) < STEADY_STEPS:
        return Rhythm(forecast.gap, longest)
    return Rhythm(forecast.gap, longest, is_steady=True, if_idle=max(FACTOR * longest, GAPS * forecast.gap))


def has_done_its_work(task: Task, trace: Trace | None) -> bool:
    """In a script of several programs, a finished loop may be followed by the silent start of the next."""
    return bool(trace and trace.finished) and not task.setup.flow.runs_several


def announced_pause(task: Task, logs: Sequence[Log]) -> str:
    """Return the kind of pause that the program's last line announces, or nothing."""
    main = main_log(logs)
    # Slurm's notice gives a new date to a log beside the loop's, whose own last line may be from the start.
    dated = [log for log in logs if main in (None, log) or not notice_in(log)]
    spoken = [(log.spoke_at or 0, line) for log in dated if (line := last_own_line(log))]
    latest = max((at for at, _ in spoken), default=0)
    announced = [pause_announced(line) for at, line in spoken if at >= latest - 2]
    # Of two lines that are written at once, srun passes on the one in stdout first, which may have been the later.
    if main and "srun" in task.setup.flow.program_names:
        announced.append(main.progress.announced_before_last_step)
    return next(filter(None, announced), "")


def _times_passed(loop: Loop, trace: Trace) -> float:
    """Return how often the loop has gone on from a place like this one. Programs pause at some kinds of place."""
    if loop.is_between_epochs:
        return loop.epoch_ends_passed
    if trace.latest.total and trace.latest.done + loop.stride >= trace.latest.total:
        return 0
    done = trace.latest.done
    period = max(_roundest_divisor(done), _roundest_divisor(done + 1))  # some loops count from 0
    if period < max(50, 5 * loop.stride):
        return math.inf
    return (trace.samples[-1].position - trace.samples[0].position - 1) // period


def _round_places_passed(loop: Loop, epoch: int) -> float:
    period = _roundest_divisor(epoch)
    return loop.epoch_ends_passed // period if period >= 5 else math.inf


def _roundest_divisor(count: float) -> int:
    """Return the largest interval that people choose, such as 50 or 2,000, by which the count can be divided."""
    intervals = (digit * 10**zeros for zeros in range(9) for digit in (1, 2, 5))
    return max((interval for interval in intervals if count and count % interval == 0), default=1)
