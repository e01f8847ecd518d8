"""The news with what takes more reading: who has won each sweep, and what changed before each failure."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from svigil.backend.changes.last_success import changes_within, may_have_worked_before, success_in
from svigil.backend.cluster import Cluster
from svigil.backend.compare.ranking import Question, read_ranking
from svigil.backend.compare.standings import Standing
from svigil.backend.compare.sweep import Sweep
from svigil.backend.errors import SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.parameters import words
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import plain
from svigil.backend.model.units import MINUTE
from svigil.backend.monitor.one_snapshot import one_snapshot
from svigil.backend.news.items import Item, News, items_in, name_of, news_of, rows_of
from svigil.backend.news.last_look import LastLook
from svigil.backend.slurm.batch.scripts import fetch_scripts

MOST_SWEEPS = 5
LARGEST_SWEEP = 1000
MOST_COMPARED = 5  # failures
MOST_SCRIPTS = 200


async def snapshot_since(cluster: Cluster, look: LastLook, current: Snapshot | None = None) -> Snapshot:
    """Return a snapshot that reaches back to that look. A monitor's `current` one does for most absences."""
    absence = cluster.link.now() - look.at + MINUTE
    if current and absence <= cluster.config.since + 10 * MINUTE:
        return current
    return await one_snapshot(cluster, Scope.recent(max(absence, cluster.config.since)), 0)


async def full_news(cluster: Cluster, snapshot: Snapshot, look: LastLook) -> News:
    items = items_in(snapshot, look)
    sweeps = [row for row in rows_of(snapshot) if _has_results(snapshot, row, look)][:MOST_SWEEPS]
    failures = _failures(snapshot, items)
    with suppress(SvigilError):
        await _fetch_all_scripts(cluster, snapshot, sweeps, list(failures.values()))
    for number, task in failures.items():
        with suppress(SvigilError):
            if (changes := await changes_within(cluster, snapshot, task)) and changes.items:
                # A parameter's change is mostly in the arguments too, and few jobs get the same nodes twice.
                others = sum(each.what not in ("arguments", "nodes") for each in changes.items[1:])
                more = f", and {others} more" if others else ""
                changed = f"Changed since {changes.since} worked: {changes.items[0]}{more}"
                items[number] = structs.replace(items[number], changed=changed)
    for row in sweeps:
        with suppress(SvigilError):
            items += await _winner(cluster, snapshot, row)
    return news_of(look.at, items)


def _has_results(snapshot: Snapshot, row: Job, look: LastLook) -> bool:
    is_a_sweep = 1 < row.size <= LARGEST_SWEEP and not snapshot.workflow_in(row)
    return is_a_sweep and any(task.started and look.missed_end(task) for task in row.tasks)


def _failures(snapshot: Snapshot, items: Sequence[Item]) -> dict[int, Task]:
    """Return the first task of the first few failures, by the number of its item."""
    numbers = {item.ids[0]: number for number, item in enumerate(items) if item.kind in ("failed", "hung")}
    tasks = (task for job in reversed(snapshot.jobs) for task in job.tasks if task.id in numbers)
    failed = [task for task in tasks if may_have_worked_before(task, snapshot)][:MOST_COMPARED]
    return {numbers[task.id]: task for task in failed}


async def _fetch_all_scripts(cluster: Cluster, snapshot: Snapshot, sweeps: list[Job], failures: list[Task]) -> None:
    """One query gets them all. They are stored, so that no later step has to ask for its own."""
    pairs = [(task, success[1]) for task in failures if (success := success_in(snapshot, task))]
    ids = {task.job_id for row in sweeps for task in row.tasks} | {task.job_id for pair in pairs for task in pair}
    await fetch_scripts(cluster.slurm, [job for job in snapshot.jobs if job.id in ids][:MOST_SCRIPTS])


async def _winner(cluster: Cluster, snapshot: Snapshot, row: Job) -> list[Item]:
    ids = tuple(dict.fromkeys(task.job_id for task in row.tasks))
    ranking = await read_ranking(Sweep(cluster, list(map(JobRef, ids))), snapshot, Question())
    group = ranking.groups[0]
    best = group.runs[0]
    if best.standing is not Standing.LEADING or best.best is None or sum(bool(run.curve) for run in ranking.runs) < 2:
        return []
    who = words(group.parameters) or best.task.id
    is_over = not row.active and not ranking.at_equal_steps
    return [
        Item(
            project=row.project or None,
            kind="won" if is_over else "leading",
            title=plain(f"{who} {'won' if is_over else 'leads'} {name_of(row)}"),
            ids=tuple(run.task.id for run in group.runs),
            note=plain(f"{ranking.metric} {best.best:.4g} in {best.task.id}"),
            verb="compare",
            verb_ids=ids,
        )
    ]
