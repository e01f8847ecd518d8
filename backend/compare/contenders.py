"""Holds runs against each other at equal steps. Pure.

A contender is one choice of parameters: a run, or several that differ only in their seed. In this module and in
`standings.py` lower is better, so a score is negated.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

MOST_STEPS = 16  # at which a sweep is compared. A run is judged at the last of them that it has reached.


class Course:
    """How far one run has come, and how good it has been so far."""

    def __init__(self, curve: Sequence[tuple[float, float]], *, is_unfinished: bool, length: float | None) -> None:
        """`curve` has only finite values, and at least one. `length` is the step at which its schedule ends."""
        self.steps = [step for step, _ in curve]
        self.values = [value for _, value in curve]
        self.length = length
        # A run that is over can be held against another at any step, since its best is final.
        self.reach = self.steps[-1] if is_unfinished else math.inf
        self._bests = list(accumulate(self.values, min))

    @property
    def tie_break(self) -> tuple[float, float]:
        """Of runs that reach the same best value, the better one has stayed there for longer, or got there first."""
        best = self._bests[-1]
        return -self.values.count(best) / len(self.values), self.steps[self.values.index(best)]

    def best_at(self, step: float) -> float:
        """Between two evaluations it is interpolated, so that a run gains nothing by being evaluated more often."""
        after = bisect_right(self.steps, step)
        if after in (0, len(self.steps)):
            return self._bests[-1 if after else 0]
        earlier, later = self._bests[after - 1 : after + 1]
        share = (step - self.steps[after - 1]) / (self.steps[after] - self.steps[after - 1])
        return earlier if earlier == later else earlier * (1 - share) + later * share


class Contender:
    def __init__(self, courses: Sequence[Course]) -> None:
        self.courses = courses
        self.furthest = max(courses, key=lambda course: course.steps[-1])
        # While one of its seeds goes on, another that has ended early says nothing of the later steps.
        self._is_over = all(course.reach == math.inf for course in courses)
        self.reach = math.inf if self._is_over else self.furthest.steps[-1]
        self.length = max((course.length for course in courses if course.length), default=None)

    def come_to(self, step: float) -> list[Course]:
        """Return those of its runs that have come so far, or else furthest."""
        step = min(step, self.reach)
        return [each for each in self.courses if each.steps[0] <= step and (self._is_over or each.steps[-1] >= step)]

    def bests_at(self, step: float) -> list[float]:
        return [each.best_at(step) for each in self.come_to(step)]

    def best_at(self, step: float) -> float | None:
        bests = self.bests_at(step)
        return sum(best / len(bests) for best in bests) if bests else None

    def spread_at(self, step: float) -> float | None:
        """Return the standard deviation of its seeds, at that step or the last that two of them have reached."""
        if len(self.courses) < 2:
            return None
        second = sorted(course.steps[-1] for course in self.courses)[-2]
        bests = self.bests_at(step if self._is_over else min(step, second))
        if len(bests) < 2:
            return None
        mean = sum(best / len(bests) for best in bests)
        return math.hypot(*(best - mean for best in bests)) / math.sqrt(len(bests) - 1)


class Field:
    """All the contenders of a sweep, with their order at each of the steps at which they are compared."""

    def __init__(self, contenders: Sequence[Contender]) -> None:
        self.contenders = contenders
        reaches = sorted({each.reach for each in contenders})
        if len(reaches) > MOST_STEPS:
            reaches = [reaches[round(n * (len(reaches) - 1) / (MOST_STEPS - 1))] for n in range(MOST_STEPS)]
        self._steps = reaches
        self._tables: dict[float, list[tuple[float, int]]] = {}

    def step_for(self, reach: float) -> float:
        return self._steps[bisect_right(self._steps, reach) - 1]

    def table(self, step: float) -> list[tuple[float, int]]:
        """The contenders as they were at that step or before it, best first, each by its value and its number."""
        if step not in self._tables:
            values = ((each.best_at(step), n) for n, each in enumerate(self.contenders))
            self._tables[step] = sorted((value, n) for value, n in values if value is not None)
        return self._tables[step]

    def order(self) -> list[int]:
        """Return their numbers, best first. Equal ones keep the order in which they were given.

        Those that have come furthest are placed first. Each of the others then goes behind as many of them as were
        better at its own step, so a slow run is not punished, and a young one holds nobody back.
        """
        steps = [self.step_for(each.reach) for each in self.contenders]
        placed: list[int] = []
        for step in sorted(set(steps), reverse=True):
            table = [row for row in self.table(step) if steps[row[1]] >= step]
            for place, (_, number) in enumerate(table):
                if steps[number] == step:
                    placed.insert(place, number)
            # Its first value comes after this step, which is not its own where many steps had to share one.
            placed += sorted({n for n, own in enumerate(steps) if own == step} - {n for _, n in table})
        return placed

    def better_than(self, value: float, step: float) -> int:
        return bisect_left(self.table(step), (value, -1))
