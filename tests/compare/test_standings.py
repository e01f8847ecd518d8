"""The order of a sweep whose runs have not come equally far, and which of them to stop."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.compare.pruning import pruning_of
from svigil.backend.compare.ranking import Question, common_step, rank
from svigil.backend.compare.runs import Run
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.model.findings import Cause
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Forecast, Outlook, Progress, Sample, Trace
from svigil.backend.model.reading import Reading
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.trackers.files.curves import News, RunFiles
from svigil.tui.view.ranking import cells, figure, lines_of


def settling(floor):
    return lambda step: floor + 2 * math.exp(-step / 60)


class Sweep:
    def __init__(self, metric="val_loss"):
        self.metric = metric
        self.runs, self.readings, self.verdicts = [], {}, {}

    def add(self, name, value, step=500, length=1000, every=20, is_over=False, outlook=None, cause=None, **parameters):
        files = RunFiles()
        files.set_files([("metrics.csv", "csv")])
        points = [(each, 0, value(each)) for each in range(every, step + 1, every)]
        files.files[0].take(News(place={}, curves={self.metric: points}, changed_at=1))
        phase = Phase.FAILED if cause else Phase.COMPLETED if is_over else Phase.RUNNING
        task = Task(id=name, job_id=name, phase=phase, started=1, time_limit=9 * 3600, gpus=2)
        self.runs.append(Run(task, parameters, "CSV", files))
        trace = Trace(latest=Progress(done=step), samples=(Sample(step, None),), goal=length)
        self.readings[name] = Reading(trace=trace, outlook=outlook, forecast=Forecast(runtime=4 * 3600))
        if cause:
            self.verdicts[name] = Verdict(Outcome.FAILED, diagnosis_of(cause, ""))
        return self

    def with_usual(self, *floors, **how):
        for floor in floors:
            self.add(f"at {floor}", settling(floor), **how)
        return self

    @property
    def snapshot(self):
        return Snapshot(cluster="c", taken_at=3601, readings=self.readings, verdicts=self.verdicts)

    def ranking(self, **question):
        return rank(self.runs, self.snapshot, Question(**question))

    def standings(self, **question):
        return {run.task.id: run.standing for run in self.ranking(**question).runs}


@pytest.mark.parametrize("how", [{"is_over": True}, {"cause": Cause.EXCEPTION}, {"cause": Cause.CANCELLED}])
@pytest.mark.parametrize(("floor", "standing"), [(0.5, "contending"), (-5, "leading")])
def test_a_run_that_ended_early_leads_only_until_a_young_one_has_passed_it(how, floor, standing):
    sweep = Sweep().with_usual(0.5, 0.6, step=100).add("ended", settling(floor), step=20, **how)
    assert sweep.standings() == {"ended": standing, "at 0.5": "too_early", "at 0.6": "too_early"}


def test_the_best_run_is_first_although_it_is_the_slowest():
    sweep = Sweep().with_usual(0.5, 0.52, 0.54, 0.56, step=900).add("slow", settling(0.4), step=160)
    assert list(sweep.standings().items())[:2] == [("slow", "leading"), ("at 0.5", "contending")]
    assert list(sweep.standings(at_any_step=True).items())[2] == ("slow", "leading")


@pytest.mark.parametrize(("cause", "place"), [(Cause.TIME_LIMIT, 0), (Cause.PREEMPTED, 0), (Cause.EXCEPTION, 2)])
def test_a_run_that_can_be_resumed_keeps_its_place_when_the_others_have_ended(cause, place):
    sweep = Sweep().with_usual(0.45, 0.5, step=1000, is_over=True).add("cut", settling(0.4), step=160, cause=cause)
    assert list(sweep.standings()).index("cut") == place


def test_a_young_or_hung_run_holds_nobody_back():
    sweep = Sweep().add("late", lambda step: 0.1 + 90 / step, 900).add("early", lambda step: 0.5 + 10 / step, 900)
    sweep.add("young", settling(0), step=40).add("hung", settling(3), step=300, outlook=Outlook.STALLED)
    assert sweep.standings() == {"late": "leading", "early": "behind", "hung": "behind", "young": "too_early"}
    assert list(sweep.standings()) == ["late", "early", "hung", "young"]
    assert common_step(sweep.runs, sweep.snapshot, Question()) == 900


def test_the_fastest_run_is_behind_if_a_slower_one_is_already_better():
    standings = Sweep().with_usual(0.4, 0.5, step=400).add("fast", settling(2), step=900).standings()
    assert standings["fast"] == "behind"


def test_a_score_is_better_when_it_is_higher():
    sweep = Sweep("val_acc")
    for top in (0.5, 0.9, 0.89):
        sweep.add(str(top), lambda step, top=top: top * (1 - math.exp(-step / 90)))
    assert list(sweep.standings().items()) == [("0.9", "leading"), ("0.89", "contending"), ("0.5", "behind")]


def test_of_runs_that_all_reach_the_top_the_one_that_got_there_first_and_stayed_wins():
    sweep = Sweep("eval_return")
    sweep.add("late", lambda step: min(200, step / 2), is_over=True)
    sweep.add("fell", lambda step: 200 if step == 40 else 90, is_over=True)
    sweep.add("stayed", lambda step: min(200, step * 2), is_over=True)
    assert list(sweep.standings()) == ["stayed", "late", "fell"]


def noisy(floor, size):
    noise = random.Random(2)
    return lambda step: settling(floor)(step) + noise.uniform(0, size)


@pytest.mark.parametrize(
    ("value", "how", "standing"),
    [
        (settling(1), {}, "behind"),
        (settling(0.41), {}, "contending"),
        (noisy(0.5, 3), {}, "contending"),
        (lambda step: 5 - step / 130, {}, "contending"),
        (lambda step: 3, {"warmup_steps": 400}, "too_early"),
        (lambda step: 3, {"optim.warmup_ratio": 0.3}, "too_early"),
        (lambda step: 3, {"warmup_steps": 100}, "behind"),
        (settling(1), {"length": 10_000}, "too_early"),
        (lambda step: settling(0.4)(step / 3), {"length": 3000}, "contending"),
        (lambda step: settling(1)(step / 3), {"length": 3000}, "behind"),
        (lambda step: 1e9 * step, {}, "diverged"),
        (lambda step: 1e9 / step, {}, "behind"),
        (lambda step: 0.3 if step < 200 else math.nan, {}, "diverged"),
    ],
    ids=[
        "clearly worse",
        "close",
        "within its own noise",
        "catching up",
        "warming up",
        "warming up for a share",
        "long past its warm-up",
        "at the start of a long schedule",
        "as good at the same share of a longer schedule",
        "worse at the same share",
        "it blew up before its first value",
        "a loss of another scale",
        "NaN",
    ],
)
def test_only_a_run_that_is_clearly_worse_is_behind(value, how, standing):
    assert Sweep().with_usual(0.4, 0.405, 0.45).add("it", value, **how).standings()["it"] == standing


@pytest.mark.parametrize(("spread", "standing"), [(0.001, "behind"), (0.2, "contending")])
def test_a_gap_within_the_spread_of_seeds_is_none(spread, standing):
    sweep = Sweep()
    for lr, floor in ((1, 0.4), (2, 0.6)):
        for seed in range(3):
            sweep.add(f"{lr}.{seed}", settling(floor + seed * spread), lr=lr, seed=seed)
    assert list(sweep.standings().values()).count(standing) == 3 and sweep.standings()["1.2"] == "leading"


def test_a_seed_that_ended_early_does_not_count_against_those_that_go_on():
    sweep = Sweep().add("a", settling(0.2), 60, is_over=True, lr=1, seed=0).add("b", settling(0.2), lr=1, seed=1)
    sweep.add("c", settling(0.5), 1000, is_over=True, lr=2, seed=0)
    assert [group.parameters for group in sweep.ranking().groups] == [{"lr": 1}, {"lr": 2}]


def test_no_run_is_behind_in_what_is_no_result():
    assert set(Sweep("lr").with_usual(0.1, 0.2, 5).standings().values()) == {None}


def test_a_seed_that_diverged_is_counted_in_its_row_and_flattens_no_other_rows_chart():
    sweep = Sweep().add("best", settling(0.1), lr=1, seed=1).add("sound", settling(0.2), lr=2, seed=1)
    ranking = sweep.add("exploded", lambda step: 21704, lr=2, seed=2).ranking()
    first, second = lines_of(ranking, folded=True)

    def highest(line):
        return max(
            y
            for series in figure(ranking, [first, second], line, log=False, smooth=False).series
            for _, y in series.points
        )

    assert cells(second, [])[-1][0] == ("1 diverged · ", "warning")
    assert highest(first) < 2 and highest(second) == 21704


def test_the_pruning_names_its_metric_and_what_it_saves_and_spares_what_has_ended():
    sweep = Sweep().with_usual(0.4, 0.41).add("lost", settling(2), lr=1).add("over", settling(3), is_over=True, lr=2)
    pruning = pruning_of(sweep.ranking())
    assert pruning.reasons == (
        "Judged by val_loss, where lower is better, against the leader at equal steps.",
        "This frees 2 GPUs, and saves about 6.0 GPU hours.",
        "lost lr=1: behind, 1.6 worse at step 500.",
    )


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 50), st.booleans()), min_size=1, max_size=30))
def test_of_curves_that_never_cross_the_best_is_never_pruned_however_far_each_has_come(runs):
    sweep = Sweep()
    for number, (floor, evaluations, is_over) in enumerate(runs):
        sweep.add(str(number), settling(floor / 100), 1000 if is_over else 20 * evaluations, is_over=is_over)
    ranking = sweep.ranking()
    lowest = min(floor for floor, _, _ in runs)
    assert sorted(int(run.task.id) for run in ranking.runs) == list(range(len(runs)))
    assert all(runs[int(run.task.id)][0] > lowest for run in pruning_of(ranking).runs)
