"""Whether a run still has a chance, and why. Pure. Lower is better here, as in `contenders.py`.

Stopping the winner costs far more than letting a loser run on, so a run is behind only if every test says so.
"""

import math
from collections.abc import Sequence
from enum import StrEnum
from statistics import median
from typing import NamedTuple

from svigil.backend.compare.contenders import Contender, Course, Field

FEWEST_VALUES = 3
FEWEST_WITHOUT_SCHEDULE = 5  # where nothing says how long it is to run
EARLIEST_SHARE = 0.15  # of its schedule
SHARE_BETTER = 0.2  # of the field that is better than a run which is behind
OF_LEADERS_GAIN = 0.8  # The gap has to exceed this much of what the leader gained in the latter half of these steps,
OF_CATCHING_UP = 0.5  # this much of what the run itself has caught up in that time,
OF_SEEDS_SPREAD = 2  # and this many times the standard error that the seeds' spread gives it.
LEADERS_TRIED = 5


class Standing(StrEnum):
    LEADING = "leading"
    CONTENDING = "contending"
    BEHIND = "behind"
    DIVERGED = "diverged"
    TOO_EARLY = "too_early"


class Judgement(NamedTuple):
    standing: Standing
    reason: str = ""


def too_early(course: Course, is_warming_up: bool) -> Judgement | None:
    if course.reach == math.inf:
        return None
    count = len(course.values)
    if count < (FEWEST_VALUES if course.length else FEWEST_WITHOUT_SCHEDULE):
        return Judgement(Standing.TOO_EARLY, f"only {count} value{'s' * (count > 1)} so far")
    if course.length and course.reach < EARLIEST_SHARE * course.length:
        return Judgement(Standing.TOO_EARLY, f"only {course.reach / course.length:.0%} done")
    return Judgement(Standing.TOO_EARLY, "too soon after its warm-up") if is_warming_up else None


def of_first(first: Contender, young: Sequence[Course]) -> Judgement:
    """A run that has ended cannot improve, so it does not lead once one that is too young to judge has passed it."""
    final = first.best_at(math.inf) if first.reach == math.inf else None
    if final is not None and any(course.best_at(math.inf) < final for course in young):
        return Judgement(Standing.CONTENDING, "a younger run is better already")
    return Judgement(Standing.LEADING)


class Judge:
    def __init__(self, field: Field) -> None:
        self._field = field
        self._spreads: dict[float, float] = {}

    def of_trailing(self, contender: Contender) -> Judgement:
        field = self._field
        step = field.step_for(contender.reach)
        own = contender.best_at(step)
        leader = self._leader_for(contender, step)
        if own is None or not leader:
            return Judgement(Standing.CONTENDING, "no other run has a value so early")
        gap = own - leader.value
        where = "" if step == math.inf else f" at step {step:,.10g}"
        if gap <= 0:
            return Judgement(Standing.CONTENDING, f"{'level with the best' if gap == 0 else 'the best'}{where}")
        words = f"{gap:.2g} worse{where or ' than the leader'}"
        seeds = 1 / len(contender.bests_at(step)) + 1 / len(leader.contender.bests_at(leader.step))
        if gap <= OF_SEEDS_SPREAD * self._spread(step) * math.sqrt(seeds):
            return Judgement(Standing.CONTENDING, f"{words}, within the spread of seeds")
        if step == math.inf:
            return Judgement(Standing.BEHIND, words)
        leaders_gain = _gain(leader.contender, leader.step)
        is_behind = (
            field.better_than(own, step) >= max(1, SHARE_BETTER * len(field.table(step)))
            and gap > OF_LEADERS_GAIN * leaders_gain
            and gap > OF_CATCHING_UP * (_gain(contender, step) - leaders_gain)
            and gap > _jitter(contender.furthest)
        )
        return Judgement(Standing.BEHIND if is_behind else Standing.CONTENDING, words)

    def _leader_for(self, contender: Contender, step: float) -> "_Leader | None":
        """A shorter schedule lowers its rate sooner, and looks better for it. So it counts at an equal share."""
        leaders = []
        for _, number in self._field.table(step)[:LEADERS_TRIED]:
            other = self._field.contenders[number]
            scale = min(1, other.length / contender.length) if other.length and contender.length else 1
            its_step = min(step * scale, other.reach)
            if other is not contender and (value := other.best_at(its_step)) is not None:
                leaders.append(_Leader(value, its_step, other))
        return min(leaders, key=lambda leader: leader.value, default=None)

    def _spread(self, step: float) -> float:
        """Return the usual standard deviation among the seeds of the better half, or 0 where there are none."""
        if step not in self._spreads:
            table = self._field.table(step)
            better_half = (self._field.contenders[number] for _, number in table[: 1 + len(table) // 2])
            spreads = [spread for each in better_half if (spread := each.spread_at(step)) is not None]
            self._spreads[step] = median(spreads or [0])
        return self._spreads[step]


class _Leader(NamedTuple):
    value: float
    step: float
    contender: Contender


def _gain(contender: Contender, step: float) -> float:
    """Return by how much it got better in the latter half of these steps, or since its first value."""
    gains = [each.best_at(step / 2) - each.best_at(step) for each in contender.come_to(step)]
    return sum(gains) / len(gains)


def _jitter(course: Course) -> float:
    """Return how far one of its recent values usually lies from the line between its neighbours."""
    values = course.values[max(0, min(len(course.values) // 2 - 1, len(course.values) - 4)) :]
    return median([abs(b - a / 2 - c / 2) for a, b, c in zip(values, values[1:], values[2:], strict=False)] or [0])
