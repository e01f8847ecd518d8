"""A diverging run can write any number at all."""

import json
import math
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from svigil.backend.compare.export import ranking_csv, ranking_json
from svigil.backend.compare.ranking import Question, rank
from svigil.backend.compare.runs import Run
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.probe.trackers.points import thinned
from svigil.backend.trackers.files.curves import News, RunFiles
from svigil.tui.view import ranking as view
from svigil.tui.view.table import table
from svigil.tui.widgets.chart import as_text

LARGEST = sys.float_info.max
EXTREMES = [
    1e308,
    -1e308,
    LARGEST,
    -LARGEST,
    9e299,
    -9e299,
    5e-324,
    -5e-324,
    1e-300,
    0.0,
    math.inf,
    -math.inf,
    math.nan,
]
numbers = st.sampled_from(EXTREMES) | st.floats()


def ranking_of(*curves, goal="min"):
    """The runs are seeds of one setting."""
    runs = []
    for seed, values in enumerate(curves):
        files = RunFiles()
        files.set_files([("metrics.csv", "csv")])
        points = [(step, 0, value) for step, value in enumerate(values)]
        files.files[0].take(News(place={}, curves={"val_loss": points}, changed_at=1))
        runs.append(Run(Task(id=f"1_{seed}", job_id="1", phase=Phase.COMPLETED), {"seed": seed}, "CSV", files))
    return rank(runs, Snapshot(cluster="c", taken_at=0), Question(goal=goal))


def text_of(ranking, folded=True):
    rows = table(view.columns([]), [view.cells(line, []) for line in view.lines_of(ranking, folded=folded)], 120)
    return "\n".join("".join(text for text, _ in row) for row in rows)


def test_two_huge_seeds_have_their_mean():
    ranking = ranking_of([1e308], [1e308])
    assert [(group["mean"], group["spread"]) for group in ranking_json(ranking)["groups"]] == [(1e308, 0)]
    assert text_of(ranking).count("1e+308") == 2  # the best and the last
    chart = as_text(view.figure(ranking, [], view.lines_of(ranking, folded=True)[0], log=False, smooth=False), 80, 10)
    assert "× too large" in chart and "NaN" not in chart


def test_a_spread_that_no_float_holds_is_unknown():
    [group] = ranking_of([LARGEST], [-LARGEST]).groups
    assert (group.mean, group.spread) == (0, None)


@given(st.lists(st.lists(numbers, min_size=1, max_size=12), min_size=1, max_size=4), st.booleans(), st.booleans())
@example([[LARGEST, -LARGEST], [math.inf], [-math.inf]], False, True)
@example([[-LARGEST], [LARGEST, math.inf, math.inf]], False, True)
@example([[5e-324]], True, False)
@example([[9e299, 5e-324]], True, False)
def test_any_values_are_ranked_shown_and_exported(curves, log, is_max):
    ranking = ranking_of(*curves, goal="max" if is_max else "min")
    bests = [(max if is_max else min)(own) for curve in curves if (own := list(filter(math.isfinite, curve)))]

    document = json.loads(json.dumps(ranking_json(ranking), allow_nan=False))

    valued, without = document["runs"][: len(bests)], document["runs"][len(bests) :]
    assert sorted(run["best"] for run in valued) == sorted(bests) and all(run["best"] is None for run in without)
    order = [(run["standing"] == "diverged", -run["best"] if is_max else run["best"]) for run in valued]
    assert order == sorted(order)
    assert not bests or min(bests) <= document["groups"][0]["mean"] <= max(bests)
    assert len(ranking_csv(ranking).splitlines()) == len(text_of(ranking, folded=False).splitlines()) == len(curves) + 1
    [line] = view.lines_of(ranking, folded=True)
    assert text_of(ranking)
    for smooth in (False, True):
        assert "val_loss" in as_text(
            view.figure(ranking, view.lines_of(ranking, folded=True), line, log=log, smooth=smooth), 60, 10
        )


@pytest.mark.parametrize("step", EXTREMES)
def test_any_last_step_leaves_the_best_point_in_a_thinned_curve(step):
    points = [(number, 0, abs(number - 77)) for number in range(200)]
    assert (77, 0, 0) in thinned([*points, (step, 0, 1)])
