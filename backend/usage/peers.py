"""The runs of one name or executable beside one another: how each figure spreads, and which runs stand out."""

from collections.abc import Sequence
from statistics import quantiles
from typing import NamedTuple

from msgspec import Struct, structs

from svigil.backend.cluster import Cluster
from svigil.backend.config.files import did_you_mean
from svigil.backend.errors import InputError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.units import MINUTE, format_duration
from svigil.backend.model.usage import AttemptUsage, JobUsage
from svigil.backend.usage.figures import figures
from svigil.backend.usage.flags import Flagger
from svigil.backend.usage.period import NO_STEP, By, group_of
from svigil.backend.usage.report import Report, report_on_jobs, report_on_period

FEWEST = 5  # runs among which one can stand out
FENCE = 1.5  # times the box's length, beyond its ends
APART = 0.25  # of the median: runs that are nearly all alike have next to no box


class FigureKind(NamedTuple):
    trifle: float  # a difference that is not worth naming
    is_total: bool = False  # it grows as a run goes on, so it tells nothing of one that is unfinished or crashed


FIGURES = {
    "elapsed": FigureKind(MINUTE, is_total=True),
    "cpu_efficiency": FigureKind(0.05),
    "gpu_use": FigureKind(0.1),
    "memory": FigureKind(1 << 28),
    "gpu_memory": FigureKind(1 << 30),
    "gpu_power": FigureKind(20),
    "cpi": FigureKind(0.1),
    "stalled_share": FigureKind(0.1),
    "flops": FigureKind(1e8),
    "memory_traffic": FigureKind(1 << 28),
    "queue_wait": FigureKind(10 * MINUTE),
    "memory_efficiency": FigureKind(0.05),
    "memory_per_core": FigureKind(1 << 26),
    "time_efficiency": FigureKind(0.05, is_total=True),
    "cpu_hours": FigureKind(0.1, is_total=True),
    "gpu_hours": FigureKind(0.1, is_total=True),
    "billing_hours": FigureKind(0.1, is_total=True),
    "gpu_energy": FigureKind(1e5),
    "cpus": FigureKind(0),
    "gpus": FigureKind(0),
    "nodes": FigureKind(0),
}
USUAL = tuple(FIGURES)[:11]  # the rest mostly repeat these


class Box(Struct, frozen=True, kw_only=True):
    values: dict[str, float]  # by task id
    low: float  # the whiskers, which reach as far as the runs that are no outliers
    lower_quartile: float
    median: float
    upper_quartile: float
    high: float
    outliers: tuple[str, ...]  # the furthest first


class Peers(Struct, frozen=True, kw_only=True):
    by: By
    name: str
    seconds: float  # of the period
    runs: tuple[AttemptUsage, ...]  # each task's latest, oldest first
    boxes: dict[str, Box]  # by figure, for those that some run has

    def outlier_in(self, task_id: str) -> list[str]:
        return [figure for figure, box in self.boxes.items() if task_id in box.outliers]


async def report_on_peers(
    cluster: Cluster, refs: Sequence[JobRef], name: str | None, by: By, seconds: float
) -> tuple[Report, Peers]:
    """The named jobs, and the period's runs that have `name`, or else the first job's. The named are among them."""
    whole = [JobRef(ref.job_id, ref.spans) for ref in refs]  # a step is its job's
    period = await report_on_period(cluster, seconds)
    named = await report_on_jobs(cluster, whole) if refs else Report([], period.flagger)
    groups = groups_in(structs.replace(period, jobs=[*period.jobs, *named.jobs]), by)
    name = name or next(iter(groups_in(structs.replace(named, jobs=named.jobs[:1]), by)), None)
    if name is None and any(run.task.started for run in named.jobs[0].runs):
        raise InputError(f"{refs[0]} has no srun step, so its executable is unknown", "Use --by name.")
    if name is None:
        raise InputError(f"{refs[0]} has not run yet", f"See the runs of its name with --of {named.jobs[0].name!r}.")
    if name not in groups:
        hint = did_you_mean(name, groups) or "Look further back with --since."
        raise InputError(f"No run of the last {format_duration(seconds)} has the {by} {name!r}", hint)
    return named, peers_of(period, by, name, groups[name])


def groups_in(report: Report, by: By) -> dict[str, list[AttemptUsage]]:
    """The largest first. Runs without an srun step have nothing in common."""
    groups: dict[str, dict[str, AttemptUsage]] = {}
    for run in (run for job in report.jobs for run in job.runs if run.task.started):
        groups.setdefault(group_of(run, by), {})[run.task.id] = run
    if by == "executable":
        groups.pop(NO_STEP, None)
    return {name: list(runs.values()) for name, runs in sorted(groups.items(), key=lambda group: -len(group[1]))}


def peers_of(report: Report, by: By, name: str, runs: Sequence[AttemptUsage]) -> Peers:
    values: dict[str, dict[str, float]] = {figure: {} for figure in FIGURES}
    for run in runs:
        found = figures(JobUsage(run.task.id, (run,)))
        for figure in FIGURES:
            if (value := getattr(found, figure)) is not None and _is_comparable(figure, run, report.flagger):
                values[figure][run.task.id] = value
    boxes = {figure: box_of(each, FIGURES[figure].trifle) for figure, each in values.items() if each}
    return Peers(by=by, name=name, seconds=report.period or 0, runs=tuple(runs), boxes=boxes)


def box_of(values: dict[str, float], trifle: float) -> Box:
    numbers = list(values.values())
    lower, median, upper = quantiles(numbers, method="inclusive") if len(numbers) > 1 else numbers * 3
    reach = FENCE * (upper - lower)

    def stands_out(value: float) -> bool:
        is_beyond = not lower - reach <= value <= upper + reach
        return len(values) >= FEWEST and is_beyond and abs(value - median) > max(trifle, APART * median)

    outliers = (task for task, value in values.items() if stands_out(value))
    usual = [value for value in numbers if not stands_out(value)]
    return Box(
        values=values,
        low=min(usual),
        lower_quartile=lower,
        median=median,
        upper_quartile=upper,
        high=max(usual),
        outliers=tuple(sorted(outliers, key=lambda task: -abs(values[task] - median))),
    )


def _is_comparable(figure: str, run: AttemptUsage, flagger: Flagger) -> bool:
    if FIGURES[figure].is_total:
        return run.ran_to_its_end or run.task.timed_out
    return figure == "queue_wait" or flagger.is_long_enough(run) or bool(run.sampled)
