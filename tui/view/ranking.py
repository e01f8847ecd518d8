"""The sweep table, for the screen and for `svigil compare`."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from statistics import mean, median_low
from typing import NamedTuple

from svigil.backend.compare.metrics import is_a_result
from svigil.backend.compare.ranking import Group, Ranked, Ranking
from svigil.backend.compare.standings import Standing
from svigil.backend.model.parameters import Parameters, spelled, words
from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import format_duration
from svigil.tui.view.card import OTHER_CODE
from svigil.tui.view.charts import BEHIND, LONGEST_NAME, RIVALS
from svigil.tui.view.figures import Lines, Point, Series, number_words
from svigil.tui.view.looks import FILL, ending_words, look_of
from svigil.tui.view.spans import Row, joined
from svigil.tui.view.table import Column

TREND = 10  # cells
MOST_GLYPHS = 8
MOST_BEHIND = 8
SMOOTHING = 0.6
STANDING_WIDTH = 26
MOST_OTHER_METRICS = 4
STANDING_STYLES = {
    Standing.LEADING: "accent bold",
    Standing.CONTENDING: "",
    Standing.BEHIND: "warning",
    Standing.DIVERGED: "warning",
    Standing.TOO_EARLY: "muted",
}


class Line(NamedTuple):
    """A run, or a group of them."""

    place: int | None
    parameters: Parameters
    runs: Sequence[Ranked]  # best first
    value: float | None
    spread: float | None = None
    reached: float | None = None  # the step of that value, if it is of only the seeds that have come furthest

    @property
    def ids(self) -> list[str]:
        return [run.task.id for run in self.runs]

    @property
    def _counted(self) -> Sequence[Ranked]:
        if self.reached is None:
            return self.runs
        return [run for run in self.runs if run.curve and run.curve[-1][0] >= self.reached]

    @property
    def last(self) -> float | None:
        """A mean, like its value: one run's last would often beat the group's best."""
        values = [run.curve[-1][1] for run in self._counted if run.curve]
        return mean(values) if values else None

    @property
    def best_step(self) -> float | None:
        steps = [run.best_step for run in self._counted if run.best_step is not None]
        return median_low(steps) if steps else None


def lines_of(ranking: Ranking, *, folded: bool) -> list[Line]:
    groups = ranking.groups
    if not folded:
        groups = [Group(parameters=run.parameters, runs=(run,), mean=run.best, spread=None) for run in ranking.runs]
    return [_line(place if _has_place(group) else None, group) for place, group in enumerate(groups, 1)]


def _line(place: int | None, group: Group) -> Line:
    if group.level and len(group.runs) > 1:
        return Line(place, group.parameters, group.runs, *group.level)
    return Line(place, group.parameters, group.runs, group.mean, group.spread)


def _has_place(group: Group) -> bool:
    return any(run.best is not None and run.standing is not Standing.DIVERGED for run in group.runs)


def names_of(ranking: Ranking, *, folded: bool) -> list[str]:
    return [name for name in ranking.names if not folded or name not in ranking.over]


def columns(names: Sequence[str]) -> list[Column]:
    return [
        Column("#"),
        *(Column(name, numbers=False, most=18, rank=0 if place < 3 else 3) for place, name in enumerate(names)),
        Column("runs", numbers=False),
        Column("best"),
        Column("", numbers=False),
        Column("at step", rank=1),
        Column("last", rank=4),
        Column("trend", numbers=False, rank=2),
        Column("standing", numbers=False, least=STANDING_WIDTH),
    ]


def cells(line: Line, names: Sequence[str]) -> list[Row]:
    in_order = sorted(line.runs, key=lambda run: (run.task.job_id, run.task.index or 0))
    looks = [look_of(run.task, run.reading, run.verdict) for run in in_order[:MOST_GLYPHS]]
    runs: Row = [(look.glyph, look.style) for look in looks]
    if len(line.runs) == 1:
        runs.append((f" {line.ids[0]}", "muted"))
    elif len(line.runs) > MOST_GLYPHS:
        runs.append((f" +{len(line.runs) - MOST_GLYPHS}", "muted"))
    best: Row = [("" if line.value is None else _value(line.value), "bold" if line.place == 1 else "")]
    last = line.last
    settings: list[Row] = [[(spelled(line.parameters.get(name, "")), "")] for name in names]
    return [
        [(str(line.place or ""), "muted")],
        *settings,
        runs,
        best,
        [("" if line.spread is None else f"± {line.spread:.2g}", "muted")],
        [("" if line.best_step is None else f"{line.best_step:,.10g}", "muted")],
        [("" if last is None else _value(last), "" if last is None or math.isfinite(last) else "warning")],
        _trend(line.runs[0]),
        _standing(line),
    ]


def heading(ranking: Ranking, *, folded: bool) -> tuple[Row, Row]:
    """What is compared, and how."""
    finish = f"ends in about {format_duration(ranking.finish.seconds)}" if ranking.finish else ""
    metric = f"{ranking.metric} {'↓' if ranking.goal == 'min' else '↑'} best" if ranking.metric else "no metric found"
    folding = f"{listed(ranking.over)} folded" if folded and ranking.over else ""
    step = "at equal steps" if ranking.at_equal_steps else "at any step"
    step = step if ranking.step is None else f"up to step {ranking.step:,.10g}"
    return (
        joined([(counted(len(ranking.runs) + ranking.unlisted, "run"), ""), (finish, "")]),
        joined([(metric, "accent bold"), (folding, "muted"), (step if ranking.metric else "", "muted")]),
    )


def remarks(ranking: Ranking, notes: Sequence[str]) -> list[tuple[str, str]]:
    """Sentences with their styles."""
    problems = [f"{run.task.id}: {run.problem}" for run in ranking.runs if run.problem]
    sources = sorted({run.source for run in ranking.runs if run.source})
    said = [(finding, "bold") for finding in ranking.findings]
    unknown = Counter(run.task.setup.parameters_note for run in ranking.runs if run.task.setup.parameters_note)
    notes = [*notes, *(note for note, _ in unknown.most_common(1))]
    said += [(text, "warning") for text in (listed(problems, 3, "; "), *notes) if text]
    basis = f"From: {'; '.join(sources)}." if sources else ""
    if others := [name for name in ranking.metrics if name != ranking.metric and is_a_result(name)]:
        basis += f" Other metrics: {listed(others, MOST_OTHER_METRICS)}."
    if ranking.finish and ranking.finish.assumption:
        basis += f" The end holds {ranking.finish.assumption}."
    return [*said, (basis.strip(), "muted")] if basis else said


def pivot(ranking: Ranking, down: str, across: str) -> tuple[list[Column], list[list[Row | str]]]:
    """Each cell has the best group with those two values."""
    groups = [group for group in ranking.groups if group.parameters.keys() >= {down, across}]
    best: dict[object, Group] = {}
    for group in groups:
        best.setdefault((group.parameters[down], group.parameters[across]), group)
    downs, acrosses = (sorted({g.parameters[name] for g in groups}, key=in_order) for name in (down, across))

    def cell(group: Group | None) -> Row:
        if not group or group.mean is None:
            return [("✗", "bad")] if group and all(run.has_failed for run in group.runs) else [("·", "muted")]
        return [(_value(group.mean), "accent bold" if group is groups[0] else "")]

    titles = [Column(down, numbers=False), *(Column(f"{across}={spelled(value)}") for value in acrosses)]
    return titles, [[spelled(row), *(cell(best.get((row, column))) for column in acrosses)] for row in downs]


def in_order(value: object) -> tuple[int, float, str]:
    """Numbers, then text, then what is missing."""
    if isinstance(value, int | float) and math.isfinite(value):
        return 0, value, ""
    return (1, 0, value) if isinstance(value, str) else (2, 0, "")


def figure(ranking: Ranking, lines: Sequence[Line], chosen: Line, *, log: bool, smooth: bool) -> Lines:
    """Draw the chosen runs in front of each other line's best. One that has diverged would flatten the rest."""

    def points(run: Ranked) -> list[Point]:
        return _smoothed(run.curve) if smooth else list(run.curve)

    ids = set(chosen.ids)
    rivals = [
        (line, run)
        for line in sorted(lines, key=lambda line: line.place or math.inf)
        if (run := line.runs[0]).curve and run.task.id not in ids and run.standing is not Standing.DIVERGED
    ]
    front = [Series("" if n else listed(chosen.ids, 3), points(run), "accent") for n, run in enumerate(chosen.runs)]
    back = [Series(_name(line), points(run), colour) for (line, run), colour in zip(rivals, RIVALS, strict=False)]
    rest = rivals[len(RIVALS) : MOST_BEHIND]
    back += [Series("" if n else "the next best", points(run), BEHIND) for n, (_, run) in enumerate(rest)]
    manner = "".join(word for word, is_on in ((", smoothed", smooth), (", log scale", log)) if is_on)
    return Lines([*front[:MOST_BEHIND], *back], title=f"{ranking.metric or ''}{manner}", log=log)


def _name(line: Line) -> str:
    return textwrap.shorten(f"#{line.place} {words(line.parameters) or line.ids[0]}", LONGEST_NAME, placeholder="…")


def _smoothed(curve: Sequence[Point]) -> list[Point]:
    points = []
    level = math.nan
    for step, value in curve:
        level = SMOOTHING * level + (1 - SMOOTHING) * value if math.isfinite(level) else value
        points.append((step, level))
    return points


def _standing(line: Line) -> Row:
    """Return its best run's standing; or, where it has no curve or all have failed, why."""
    lead = line.runs[0]
    diverged = sum(run.standing is Standing.DIVERGED for run in line.runs)
    caveats = [
        0 < diverged < len(line.runs) and f"{diverged} diverged",
        any(run.ran_other_code for run in line.runs) and OTHER_CODE,
    ]
    before: Row = [(f"{caveat} · ", "warning") for caveat in caveats if caveat]
    if not lead.standing or (all(run.has_failed for run in line.runs) and lead.standing is not Standing.DIVERGED):
        problem = lead.verdict.problem
        why = (
            problem.title if problem else ending_words(lead.task, lead.verdict),
            "bad" if lead.has_failed else "muted",
        )
        return [*before, *joined([("leading" if lead.standing is Standing.LEADING else "", "accent bold"), why])]
    reason = f": {lead.reason}" if lead.reason else ""
    return [*before, (lead.standing.replace("_", " "), STANDING_STYLES[lead.standing]), (reason, "muted")]


def _trend(run: Ranked) -> Row:
    if not (values := [value for _, value in run.curve if math.isfinite(value)]):
        return []
    some = [values[round(n * (len(values) - 1) / (TREND - 1))] for n in range(TREND)] if len(values) > TREND else values
    halves = [value / 2 for value in some]  # The distance between two of these cannot overflow.
    low = min(halves)
    span = max(halves) - low or 1
    return [("".join(FILL[round((half - low) / span * 5)] for half in halves), "muted")]


def _value(value: float) -> str:
    return f"{value:#.4g}".rstrip(".") if 1e-3 <= abs(value) < 1e4 else number_words(value)
