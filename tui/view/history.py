"""Where a period's hours went."""

from collections.abc import Sequence

from msgspec import structs

from svigil.backend.diagnosis.problems import title_of
from svigil.backend.model.findings import Cause
from svigil.backend.model.text import counted
from svigil.backend.model.units import format_clock, format_duration
from svigil.backend.model.usage import JobUsage
from svigil.backend.usage.figures import figures
from svigil.backend.usage.period import Hours, Period, Unit
from svigil.backend.usage.report import Report
from svigil.tui.view.amounts import amount, known, percent
from svigil.tui.view.spans import Row, bar, rule, wrapped
from svigil.tui.view.table import Column, more, table
from svigil.tui.view.usage import FLAG_TITLES, state_of

UNITS: dict[Unit, str] = {"gpu_hours": "GPU-h", "cpu_hours": "CPU-h", "billing_hours": "billing-h"}


def period_rows(report: Report, period: Period, by: str, rank: str, top: int, width: int) -> list[Row]:
    """`by` is name or executable, and `rank` is cost or count."""
    span = format_duration(period.seconds)
    total = period.total
    unit = period.unit
    if not report.jobs:
        return wrapped(f"None of your jobs ran in the last {span}.", "muted", width)
    facts = [counted(len(report.jobs), "job"), counted(total.runs, "run")]
    facts += [f"{amount(total.cost(each))} {words}ours" for each, words in _units(period).items()]
    facts += [] if total.cpu_efficiency is None else [f"CPUs {percent(total.cpu_efficiency)} busy"]
    rows = [rule([(f"Last {span}", "")], width), *wrapped(" · ".join(facts), "", width), []]

    groups = period.names if by == "name" else period.executables
    groups = sorted(groups, key=lambda group: -group.runs) if rank == "count" else groups
    title = f"Top {'job names' if by == 'name' else 'executables'} by {rank}"
    rows += [rule([(title, "")], width), *_ranking(groups, period, rank, top, "accent", width), []]

    if period.lost:
        lost = sum(group.cost(unit) for group in period.lost)
        share = f" · {percent(lost / total.cost(unit))} of all" if total.cost(unit) else ""
        rows.append(rule([("Lost", ""), (f"  {amount(lost)} {UNITS[unit]}ours{share}", "muted")], width))
        causes = [structs.replace(group, name=cause_words(group.name)) for group in period.lost]
        rows += [*_ranking(causes, period, "cost", len(causes), "bad", width), []]

    if period.flagged:
        rows.append(rule([("Flagged", ""), (f"  {counted(len(period.flagged), 'job')}", "muted")], width))
        rows += [*_jobs(report, period.flagged, unit, top, width), []]
    return [*rows, rule([("Latest jobs", "")], width), *_jobs(report, report.jobs[::-1], unit, top, width)]


def cause_words(cause: str) -> str:
    return title_of(Cause(cause)) if cause in list(Cause) else cause.capitalize()


def _jobs(report: Report, jobs: Sequence[JobUsage], unit: Unit, top: int, width: int) -> list[Row]:
    columns = [
        Column("job", numbers=False),
        Column("name", numbers=False, most=max(8, width // 6)),
        Column("state", numbers=False, rank=2),
        Column("ran", rank=3),
        Column(UNITS[unit], rank=1),
        *(Column("CPU"), Column("memory"), Column("time", rank=4), Column("", numbers=False)),
    ]
    rows: list[list[Row | str]] = []
    for job in jobs[:top]:
        found = figures(job)
        flags = report.flagger.job_flags(job)
        row: list[Row | str] = [[(job.id, "muted")], job.name, [(state_of(found), "muted")]]
        row += [known(found.elapsed, format_clock), known(getattr(found, unit), amount)]
        row += [known(each, percent) for each in (found.cpu_efficiency, found.memory_efficiency, found.time_efficiency)]
        rows.append([*row, [(" · ".join(FLAG_TITLES[name] for name in flags), "warning")]])
    return table(columns, rows, width) + more(len(jobs) - top)


def _ranking(groups: Sequence[Hours], period: Period, rank: str, top: int, style: str, width: int) -> list[Row]:
    def size(group: Hours) -> float:
        return group.runs if rank == "count" else group.cost(period.unit)

    units = _units(period)
    columns = [
        *(
            Column("", numbers=False, least=min(18, width // 4), most=width // 3),
            Column("", numbers=False),
            Column("share"),
            Column("runs"),
        ),
        *(Column(UNITS[unit], rank=number) for number, unit in enumerate(units)),
        Column("CPU busy", rank=3),
    ]
    longest = size(groups[0]) or 1
    whole = size(period.total) or 1
    rows: list[list[Row | str]] = []
    for group in groups[:top]:
        row: list[Row | str] = [group.name, bar([(size(group) / longest, style)], min(30, width // 5))]
        row += [percent(size(group) / whole), f"{group.runs:,}"]
        row += [known(getattr(group, unit), amount) for unit in units]
        rows.append([*row, known(group.cpu_efficiency, percent)])
    return table(columns, rows, width) + more(len(groups) - top)


def _units(period: Period) -> dict[Unit, str]:
    """The unit of cost first. Where billing is not that, it only repeats the CPU-hours."""
    shown: list[Unit] = [period.unit, "gpu_hours", "cpu_hours"]
    return {unit: UNITS[unit] for unit in shown if period.total.cost(unit)}
