"""A sweep's runs and groups of seeds, best first."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter

from msgspec import Struct, structs

from svigil.backend.compare import metrics
from svigil.backend.compare.contenders import Course
from svigil.backend.compare.fair_order import Entry, Level, divergences, in_fair_order
from svigil.backend.compare.findings import findings
from svigil.backend.compare.metrics import Goal, is_a_loss
from svigil.backend.compare.runs import Run
from svigil.backend.compare.schedules import is_unfinished, is_warming_up, length_of
from svigil.backend.compare.standings import Standing
from svigil.backend.compare.sweep import Sweep
from svigil.backend.errors import InputError
from svigil.backend.forecast.finish import Finish, finish_of
from svigil.backend.model.findings import Cause, Detail
from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import SEED, Condition, Parameters, differing, matching
from svigil.backend.model.progress import Outlook
from svigil.backend.model.reading import Reading
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import listed
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.trackers.files.curves import RunFiles

YOUNG = 0.25  # of the usual run's steps


class Question(Struct, frozen=True, kw_only=True):
    """None leaves the choice to svigil."""

    metric: str | None = None
    goal: Goal | None = None
    over: tuple[str, ...] | None = None  # the parameters whose runs fold into one group
    where: tuple[Condition, ...] = ()
    at_step: float | None = None
    at_common_step: bool = False
    at_any_step: bool = False  # by its best so far, however far each run has come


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
    standing: Standing | None = None
    reason: str = ""  # for its standing
    ran_other_code: bool = False
    earlier: Sequence[Task] = ()

    @property
    def has_failed(self) -> bool:
        return self.verdict.outcome is Outcome.FAILED


class Group(Struct, frozen=True, kw_only=True):
    parameters: Parameters
    runs: tuple[Ranked, ...]  # best first
    mean: float | None  # of the best values that there are
    spread: float | None  # their standard deviation, if there are several and a float can hold it
    level: Level | None = None  # what it is compared by while it is unfinished, since young seeds spoil the mean


class Ranking(Struct, frozen=True, kw_only=True):
    metric: str | None
    goal: Goal
    metrics: list[str]
    names: list[str]  # of the parameters that differ
    unlisted: int = 0  # runs that have yet to start, and are not among `runs`
    over: tuple[str, ...]
    step: float | None  # at which the runs were cut
    at_equal_steps: bool  # some are unfinished, so each is held against the others at its own step
    taken_at: float
    runs: list[Ranked]
    groups: list[Group]
    findings: list[str]
    finish: Finish | None


def common_step(runs: Sequence[Run], snapshot: Snapshot, question: Question) -> float | None:
    """As far as the least advanced has got. A young or hung run, or one that ended badly, holds nobody back."""
    runs = _chosen(runs, question)
    metric = metrics.chosen(metrics.offered(run.files.names for run in runs), question.metric)
    ends = {run.task: points[-1][0] for run in runs if metric and (points := run.files.points(metric))}
    sound = [
        step
        for task, step in ends.items()
        if snapshot.verdict(task).outcome not in (Outcome.FAILED, Outcome.CANCELLED, Outcome.DOUBTFUL)
        and snapshot.reading(task).outlook is not Outlook.STALLED
        and not (task.active and snapshot.verdict(task).problem)
    ] or list(ends.values())
    young = YOUNG * statistics.median_low(sound or [0])
    return min((step for step in sound if step >= young), default=min(sound, default=None))


def rank(
    runs: Sequence[Run],
    snapshot: Snapshot,
    question: Question,
    step: float | None = None,
    cut: Mapping[str, RunFiles] | None = None,
    unlisted: Sequence[Task] = (),
) -> Ranking:
    """`cut` has the runs' files as they were at `step`. `unlisted` are further runs, which have yet to start."""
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
    ranked = [_ranked(run, snapshot, parameters[run.task.id], metric, goal) for run in runs]
    diverged = divergences([run.curve for run in ranked], metric or "", goal == "min" and is_a_loss(metric or ""))
    entries = [_entry(*each, over, goal) for each in zip(ranked, runs, diverged, strict=True)]
    result = in_fair_order(entries)
    # Another order may be asked for. A standing stays as it is, or a slow run would be called behind.
    is_telling = question.metric or metrics.is_a_result(metric or "")  # No run is behind in its learning rate.
    for number, (standing, reason) in result.judgements.items():
        if is_telling or standing is Standing.DIVERGED:
            ranked[number] = structs.replace(ranked[number], standing=standing, reason=reason)
    if cut is not None:
        ranked = [_with_curve(run, cut[run.task.id], metric, goal) for run in ranked]
    if cut is not None or question.at_any_step:
        entries = [Entry(entry.group, _course(run, goal)) for entry, run in zip(entries, ranked, strict=True)]
        result = in_fair_order(entries)
    return Ranking(
        metric=metric,
        goal=goal,
        metrics=offered,
        names=names,
        over=over,
        step=step,
        at_equal_steps=any(entry.course and entry.course.reach < math.inf for entry in entries),
        taken_at=snapshot.taken_at,
        runs=[ranked[number] for number in result.runs],
        groups=[
            _group([ranked[n] for n in own], over, result.levels.get(entries[own[0]].group), goal)
            for own in result.groups
        ],
        findings=findings([(run.verdict.outcome, run.parameters) for run in ranked]),
        finish=finish_of([*(run.task for run in runs), *unlisted], snapshot),
        unlisted=len(unlisted),
    )


def _chosen(runs: Sequence[Run], question: Question) -> list[Run]:
    if not question.where:
        return list(runs)
    ids = set(matching({run.task.id: run.parameters for run in runs}, question.where))
    return [run for run in runs if run.task.id in ids]


def _ranked(run: Run, snapshot: Snapshot, parameters: Parameters, metric: str | None, goal: Goal) -> Ranked:
    ranked = Ranked(
        task=run.task,
        reading=snapshot.reading(run.task),
        verdict=snapshot.verdict(run.task),
        parameters=parameters,
        source=run.source if run.files.names else "",
        problem=run.files.problem(is_over=not run.task.active) if run.source != "log" else "",
        ran_other_code=run.ran_other_code,
        earlier=run.earlier,
    )
    return _with_curve(ranked, run.files, metric, goal)


def _with_curve(run: Ranked, files: RunFiles, metric: str | None, goal: Goal) -> Ranked:
    curve = [(step, value) for step, _, value in files.points(metric or "")]
    finite = [point for point in curve if math.isfinite(point[1])]
    best_step, best = (min if goal == "min" else max)(finite, key=itemgetter(1), default=(None, None))
    return structs.replace(run, curve=curve, best=best, best_step=best_step)


def _entry(run: Ranked, whole: Run, divergence: str, over: Sequence[str], goal: Goal) -> Entry:
    # Runs are of one group only if it is known that a folded parameter is all that parts them.
    is_folded = any(name in run.parameters for name in over)
    group = frozenset(item for item in run.parameters.items() if item[0] not in over) if is_folded else run.task.id
    problem = run.verdict.problem
    if problem and problem.cause is Cause.NAN_LOSS:
        divergence = problem.evidence if problem.kind == Detail.EXPLODED else "its loss is NaN"
    step = run.curve[-1][0] if run.curve else 0
    length = length_of(run.reading, step)
    goes_on = is_unfinished(run.task, run.reading, run.verdict)
    is_early = goes_on and is_warming_up(whole.parameters, run.reading, step, length)
    return Entry(group, _course(run, goal, is_unfinished=goes_on, length=length), is_early, divergence)


def _course(run: Ranked, goal: Goal, *, is_unfinished: bool = False, length: float | None = None) -> Course | None:
    curve = [(step, value if goal == "min" else -value) for step, value in run.curve if math.isfinite(value)]
    return Course(curve, is_unfinished=is_unfinished, length=length) if curve else None


def _group(runs: Sequence[Ranked], over: Sequence[str], level: Level | None, goal: Goal) -> Group:
    values = [run.best for run in runs if run.best is not None]
    return Group(
        parameters={name: value for name, value in runs[0].parameters.items() if name not in over},
        runs=tuple(runs),
        mean=statistics.mean(values) if values else None,  # Unlike fmean, it is exact and cannot overflow.
        spread=_spread(values),
        level=level._replace(value=-level.value) if level and goal == "max" else level,
    )


def _spread(values: Sequence[float]) -> float | None:
    try:
        return statistics.stdev(values) if len(values) > 1 else None
    except OverflowError:
        return None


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
    cut = None if step is None else await sweep.up_to(step)
    return rank(sweep.runs, snapshot, question, step, cut, sweep.unlisted)
