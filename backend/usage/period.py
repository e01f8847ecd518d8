"""Where a period's hours went, and which of them were lost."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

from svigil.backend.model.usage import AttemptUsage, JobUsage, share
from svigil.backend.model.work import work_of
from svigil.backend.slurm.srun.allocation import without_suffix
from svigil.backend.usage.report import Report

Unit = Literal["billing_hours", "gpu_hours", "cpu_hours"]
By = Literal["name", "executable"]
NO_STEP = "(no srun step)"


class Hours(Struct, frozen=True):
    name: str
    runs: int
    cpu_hours: float
    gpu_hours: float
    billing_hours: float | None
    cpu_efficiency: float | None

    def cost(self, unit: Unit) -> float:
        return getattr(self, unit) or 0.0


class Period(Struct, frozen=True, kw_only=True):
    """Lists have the costliest first."""

    seconds: float
    unit: Unit  # of cost
    total: Hours
    names: list[Hours]
    executables: list[Hours]
    lost: list[Hours]  # by cause
    flagged: list[JobUsage]


def period_of(report: Report, lost: Mapping[str, list[AttemptUsage]]) -> Period:
    runs = [run for job in report.jobs for run in job.every_run]
    unit = cost_unit(runs)

    def ranked(groups: Mapping[str, list[AttemptUsage]]) -> list[Hours]:
        rows = (hours(name, group) for name, group in groups.items())
        return sorted(rows, key=lambda row: (-row.cost(unit), -row.cpu_hours, row.name))

    flagged = filter(report.flagger.job_flags, report.jobs)
    return Period(
        seconds=report.period or 0,
        unit=unit,
        total=hours("total", runs),
        names=ranked(_by(runs, "name")),
        executables=ranked(_by(runs, "executable")),
        lost=ranked(lost),
        flagged=sorted(flagged, key=lambda job: -sum(getattr(run, unit) or 0 for run in job.every_run)),
    )


def cost_unit(runs: list[AttemptUsage]) -> Unit:
    """Unless a site sets weights, its billing merely counts CPUs, and GPUs are what is scarce."""
    if any(run.billing not in (None, run.task.cpus) for run in runs):
        return "billing_hours"
    return "gpu_hours" if any(run.task.gpus for run in runs) else "cpu_hours"


def hours(name: str, runs: list[AttemptUsage]) -> Hours:
    timed = [run for run in runs if run.cpu_time is not None]
    billed = [run.billing_hours for run in runs if run.billing_hours is not None]
    return Hours(
        name,
        len(runs),
        sum(run.cpu_hours for run in runs),
        sum(run.gpu_hours for run in runs),
        sum(billed) if billed else None,
        share(sum(run.cpu_time or 0 for run in timed), sum(run.task.cpus * run.elapsed for run in timed)),
    )


def group_of(run: AttemptUsage, by: By) -> str:
    if by == "name" and (work := work_of(run.task)):  # whose jobs are named after its run or their samples
        return work.rule
    return without_suffix(run.task.name if by == "name" else run.executable or NO_STEP)


def _by(runs: Iterable[AttemptUsage], by: By) -> dict[str, list[AttemptUsage]]:
    groups = defaultdict(list)
    for run in runs:
        groups[group_of(run, by)].append(run)
    return groups
