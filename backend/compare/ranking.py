"""A sweep's runs and groups of seeds, best first."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from svigil.backend.compare import metrics
from svigil.backend.compare.findings import findings
from svigil.backend.compare.metrics import Goal
from svigil.backend.compare.sweep import Run, Sweep
from svigil.backend.errors import InputError
from svigil.backend.forecast.finish import Finish, finish_of
from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import SEED, Condition, Parameters, differing, matching
from svigil.backend.model.reading import Reading
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import listed
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.trackers.files.curves import RunFiles


class Question(Struct, frozen=True, kw_only=True):
    """None leaves the choice to svigil."""

    metric: str | None = None
    goal: Goal | None = None
    over: tuple[str, ...] | None = None  # the parameters whose runs fold into one group
    where: tuple[Condition, ...] = ()
    at_step: float | None = None
    at_common_step: bool = False


class Ranked(Struct, frozen=True, kw_only=True):
    task: Task
    reading: Reading
    verdict: Verdict
    parameters: Parameters  # those that differ
    source: str = ""
    problem: str = ""
    curve: Sequence[tuple[float, float]] = ()  # thinned
    best: float | None = None
    best_step: float | None = None

    @property
    def has_failed(self) -> bool:
        return self.verdict.outcome is Outcome.FAILED


class Group(Struct, frozen=True, kw_only=True):
    parameters: Parameters
    runs: tuple[Ranked, ...]  # best first
    mean: float | None  # of the best values that there are
    spread: float | None  # their standard deviation, if there are several and a float can hold it


class Ranking(Struct, frozen=True, kw_only=True):
    metric: str | None
    goal: Goal
    metrics: list[str]
    names: list[str]  # of the parameters that differ
    over: tuple[str, ...]
    step: float | None  # at which the runs were cut
    runs: list[Ranked]
    groups: list[Group]
    findings: list[str]
    finish: Finish | None


def common_step(runs: Sequence[Run], snapshot: Snapshot, question: Question) -> float | None:
    """As far as the least advanced has got. A run that ended badly does not hold the others back."""
    runs = _chosen(runs, question)
    metric = metrics.chosen(metrics.offered(run.files.names for run in runs), question.metric)
    ends = {run.task: points[-1][0] for run in runs if metric and (points := run.files.points(metric))}
    sound = [
        step
        for task, step in ends.items()
        if snapshot.verdict(task).outcome not in (Outcome.FAILED, Outcome.CANCELLED, Outcome.DOUBTFUL)
    ]
    return min(sound or ends.values(), default=None)


def rank(
    runs: Sequence[Run],
    snapshot: Snapshot,
    question: Question,
    step: float | None = None,
    cut: Mapping[str, RunFiles] | None = None,
) -> Ranking:
    """`cut` has the runs' files as they were at `step`."""
    parameters = differing({run.task.id: run.parameters for run in runs})
    names = list(dict.fromkeys(name for own in sorted(parameters.values(), key=len, reverse=True) for name in own))
    runs = _chosen(runs, question)
    offered = metrics.offered(run.files.names for run in runs)
    metric = metrics.chosen(offered, question.metric)
    goal = question.goal or metrics.goal_of(metric or "")
    over = tuple(filter(SEED.fullmatch, names)) if question.over is None else question.over
    if unknown := [name for name in over if name not in names]:
        raise InputError(
            f"The runs do not differ in {unknown[0]}", f"They differ in: {listed(names, 20) or 'nothing known'}."
        )
    ranked = [
        _ranked(run, snapshot, parameters[run.task.id], (cut or {}).get(run.task.id, run.files), metric, goal)
        for run in runs
    ]
    ranked.sort(key=lambda run: _order(run.best, goal))
    return Ranking(
        metric=metric,
        goal=goal,
        metrics=offered,
        names=names,
        over=over,
        step=step,
        runs=ranked,
        groups=sorted(_groups(ranked, over), key=lambda group: _order(group.mean, goal)),
        findings=findings([(run.verdict.outcome, run.parameters) for run in ranked]),
        finish=finish_of([run.task for run in runs], snapshot),
    )


def _chosen(runs: Sequence[Run], question: Question) -> list[Run]:
    if not question.where:
        return list(runs)
    ids = set(matching({run.task.id: run.parameters for run in runs}, question.where))
    return [run for run in runs if run.task.id in ids]


def _ranked(
    run: Run, snapshot: Snapshot, parameters: Parameters, files: RunFiles, metric: str | None, goal: Goal
) -> Ranked:
    curve = [(step, value) for step, _, value in files.points(metric or "")]
    finite = [point for point in curve if math.isfinite(point[1])]
    best_step, best = (min if goal == "min" else max)(finite, key=lambda point: point[1], default=(None, None))
    return Ranked(
        task=run.task,
        reading=snapshot.reading(run.task),
        verdict=snapshot.verdict(run.task),
        parameters=parameters,
        source=run.source if run.files.names else "",
        problem=run.files.problem(is_over=not run.task.active) if run.source != "log" else "",
        curve=curve,
        best=best,
        best_step=best_step,
    )


def _groups(runs: Sequence[Ranked], over: Sequence[str]) -> list[Group]:
    """Runs are of one group only if it is known that a folded parameter is all that parts them."""
    alike: dict[object, list[Ranked]] = defaultdict(list)
    for run in runs:
        is_folded = any(name in run.parameters for name in over)
        alike[
            tuple(item for item in run.parameters.items() if item[0] not in over) if is_folded else run.task.id
        ].append(run)
    groups = []
    for same in alike.values():
        values = [run.best for run in same if run.best is not None]
        groups.append(
            Group(
                parameters={name: value for name, value in same[0].parameters.items() if name not in over},
                runs=tuple(same),
                mean=statistics.mean(values) if values else None,  # Unlike fmean, it is exact and cannot overflow.
                spread=_spread(values),
            )
        )
    return groups


def _spread(values: Sequence[float]) -> float | None:
    try:
        return statistics.stdev(values) if len(values) > 1 else None
    except OverflowError:
        return None


def _order(value: float | None, goal: Goal) -> float:
    if value is None:
        return math.inf
    return value if goal == "min" else -value


async def read_ranking(
    sweep: Sweep, snapshot: Snapshot, question: Question, so_far: Callable[[Ranking], object] | None = None
) -> Ranking:
    """Refresh the sweep and rank it. Meanwhile `so_far` is given rankings of the runs that have been read."""
    is_first = True

    def tell() -> None:
        nonlocal is_first
        if so_far and (is_first or any(not run.files.is_read for run in sweep.runs)):
            is_first = False
            so_far(rank(sweep.runs, snapshot, Question()))

    await sweep.refresh(snapshot, tell)
    return await current_ranking(sweep, snapshot, question)


async def current_ranking(sweep: Sweep, snapshot: Snapshot, question: Question) -> Ranking:
    """Of a sweep that has been refreshed."""
    step = common_step(sweep.runs, snapshot, question) if question.at_common_step else question.at_step
    return rank(sweep.runs, snapshot, question, step, None if step is None else await sweep.up_to(step))
