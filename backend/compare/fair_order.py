"""Puts runs and their groups of seeds in order, and gives each run its standing. Pure."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from svigil.backend.compare.contenders import Contender, Course, Field
from svigil.backend.compare.standings import Judge, Judgement, Standing, of_first, too_early
from svigil.backend.diagnosis.divergence import explosion_in

TIMES_ITS_SIBLINGS = 100  # the loss with which they began; a run that stays above that blew up before its first value
Curve = Sequence[tuple[float, float]]


class Entry(NamedTuple):
    """One run, with lower as better."""

    group: object  # the same for runs that differ only in their seed
    course: Course | None
    is_warming_up: bool = False
    divergence: str = ""


class Level(NamedTuple):
    """The best value so far of an unfinished group, by the seeds that have come furthest."""

    value: float
    spread: float | None
    step: float


class Result(NamedTuple):
    """Runs are given by their numbers."""

    runs: list[int]
    groups: list[list[int]]
    judgements: Mapping[int, Judgement]
    levels: Mapping[object, Level]  # by group, for those that are unfinished


def in_fair_order(entries: Sequence[Entry]) -> Result:
    """Those that can be judged come first, then the young, then the diverged, and last those without a value."""
    judgements = {n: Judgement(Standing.DIVERGED, each.divergence) for n, each in enumerate(entries) if each.divergence}
    courses = {n: each.course for n, each in enumerate(entries) if each.course}
    for number, course in courses.items():
        if number not in judgements and (early := too_early(course, entries[number].is_warming_up)):
            judgements[number] = early
    tiers: dict[Standing | None, list[int]] = {None: [], Standing.TOO_EARLY: [], Standing.DIVERGED: []}
    for number in sorted(courses, key=lambda number: courses[number].tie_break):
        tiers[judgements[number].standing if number in judgements else None].append(number)
    without_value = sorted(set(range(len(entries))) - courses.keys(), key=lambda n: (n not in judgements, n))

    runs: list[int] = []
    groups: dict[object, list[int]] = {}
    levels: dict[object, Level] = {}
    for standing, numbers in tiers.items():
        seeds: dict[object, list[int]] = {}
        for number in numbers:
            seeds.setdefault(entries[number].group, []).append(number)
        members = list(seeds.values())
        field = Field([Contender([courses[number] for number in own]) for own in members])
        order = field.order()
        is_folded = len(members) < len(numbers)
        of_runs = Field([Contender([courses[number]]) for number in numbers]).order() if is_folded else order
        runs += [numbers[place] for place in of_runs]
        groups |= {entries[members[place][0]].group: [] for place in order}
        if standing is None:
            judgements |= _judged(field, order, members, [courses[number] for number in tiers[Standing.TOO_EARLY]])
            for group, each in zip(seeds, field.contenders, strict=True):
                if each.reach < math.inf:
                    levels[group] = Level(each.best_at(each.reach) or 0, each.spread_at(each.reach), each.reach)
    runs += without_value
    for number in runs:
        groups.setdefault(entries[number].group, []).append(number)
    return Result(runs, list(groups.values()), judgements, levels)


def _judged(field: Field, order: list[int], members: list[list[int]], young: list[Course]) -> dict[int, Judgement]:
    judge = Judge(field)
    judgements = {place: judge.of_trailing(field.contenders[place]) for place in order[1:]}
    judgements |= {place: of_first(field.contenders[place], young) for place in order[:1]}
    return {number: judgement for place, judgement in judgements.items() for number in members[place]}


def divergences(curves: Sequence[Curve], metric: str, is_a_loss: bool) -> list[str]:
    """Return for each curve why it has diverged, where only the comparison shows that."""
    firsts = sorted(abs(curve[0][1]) for curve in curves if curve and math.isfinite(curve[0][1]))
    usual = median(firsts[: 1 + len(firsts) // 2]) if is_a_loss and len(firsts) > 2 else 0

    def divergence(curve: Curve) -> str:
        if len(curve) > 1 and not any(math.isfinite(value) for _, value in curve[-2:]):
            return f"{metric} is {curve[-1][1]}"
        # A loss of another scale is just as high, but it falls.
        if usual and curve and curve[-1][1] >= curve[0][1] and explosion_in(curve, TIMES_ITS_SIBLINGS, usual):
            return f"{metric} is {curve[-1][1]:.3g}, and the others began near {usual:.3g}"
        return ""

    return list(map(divergence, curves))
