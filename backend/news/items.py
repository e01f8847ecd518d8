"""Puts what the user has missed into lines: by project, and worst first. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from msgspec import Struct

from svigil.backend.model.campaigns import as_one_job
from svigil.backend.model.findings import Concern, Detail
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.roles import Role
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import counted, listed, plain
from svigil.backend.model.units import HOUR, format_duration
from svigil.backend.model.verdict import Outcome
from svigil.backend.model.work import label_of
from svigil.backend.monitor.needs_you.concerns import ORDER
from svigil.backend.monitor.needs_you.trouble import Trouble
from svigil.backend.monitor.needs_you.wording import concerns_for, subject
from svigil.backend.news.last_look import LastLook

Kind = Literal["failed", "hung", "warning", "won", "leading", "succeeded", "ended", "mended", "up", "started"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_ALIKE = 3  # plain jobs of a project that get a line each


class Item(Struct, frozen=True, kw_only=True):
    """Its fields are JSON keys."""

    project: str | None  # None for a fault that several share
    kind: Kind
    title: str
    ids: tuple[str, ...]
    note: str = ""
    changed: str = ""  # since its script last worked
    verb: str | None = None  # the command that deals with it, which is also the name of its key
    verb_ids: tuple[str, ...] = ()  # what that is given
    needs_edit: bool = False
    lost_gpu_hours: float = 0


class News(Struct, frozen=True, kw_only=True):
    since: float
    items: tuple[Item, ...]
    lost_gpu_hours: float


def news_of(since: float, items: Sequence[Item]) -> News:
    """The project with the worst news comes first."""
    ranked = sorted(items, key=lambda item: KINDS.index(item.kind))
    places = {project: place for place, project in enumerate(dict.fromkeys(item.project for item in ranked))}
    ranked.sort(key=lambda item: places[item.project])
    return News(since=since, items=tuple(ranked), lost_gpu_hours=round(sum(item.lost_gpu_hours for item in items), 3))


def items_in(snapshot: Snapshot, look: LastLook) -> list[Item]:
    rows = rows_of(snapshot)
    troubles = [*_troubles(snapshot, look)]
    told = {task_id for item in troubles for task_id in item.ids}
    return [*troubles, *_ends(snapshot, look, rows, told), *_mends(snapshot, look), *_starts(snapshot, look, rows)]


def rows_of(snapshot: Snapshot) -> list[Job]:
    """Return the jobs as the monitor lists them, with each campaign as one, and the latest first."""
    rows = {job.id: job for job in snapshot.jobs}
    for campaign in snapshot.campaigns:
        if members := [rows.pop(job_id) for job_id in campaign.job_ids if job_id in rows]:
            rows[campaign.name] = as_one_job(campaign, members)
    return sorted(rows.values(), key=lambda job: job.submitted, reverse=True)


def name_of(row: Job) -> str:
    return plain(row.name if row.is_campaign else f"{label_of(row)} {row.id}")


def _troubles(snapshot: Snapshot, look: LastLook) -> Iterator[Item]:
    """What the user has dismissed is no news."""
    shown = {task_id for concern in snapshot.concerns for task_id in concern.task_ids}
    jobs = {job.id: job for job in snapshot.jobs}
    groups: dict[str, dict[str, Trouble]] = defaultdict(dict)
    for task in (task for job in reversed(snapshot.jobs) for task in (*job.tasks, *job.steps) if task.id in shown):
        verdict = snapshot.verdict(task)
        if verdict.trouble not in ("", "buffered") and look.missed_trouble(task, verdict.trouble):
            groups[verdict.trouble][task.id] = Trouble(task, snapshot.reading(task), verdict)
    for kind in sorted(groups, key=ORDER.index):
        for concern in concerns_for(kind, list(groups[kind].values()), jobs):
            own = [groups[kind][task_id] for task_id in concern.task_ids]
            yield Item(
                project=concern.project or None,
                kind=_kind(concern, own),
                title=f"{concern.title}: {concern.subject}",
                ids=concern.task_ids,
                note=concern.note,
                verb=concern.action,
                verb_ids=(concern.action_ids or concern.task_ids) if concern.action else (),
                needs_edit=concern.needs_edit,
                lost_gpu_hours=_gpu_hours(sum(each.task.gpus * _lost_seconds(each, snapshot) for each in own)),
            )


def _kind(concern: Concern, troubles: Sequence[Trouble]) -> Kind:
    if concern.kind in ("stalled", Detail.HUNG, Detail.HUNG_AFTER_FINISHING):
        return "hung"
    return "failed" if any(each.verdict.outcome is Outcome.FAILED for each in troubles) else "warning"


def _lost_seconds(trouble: Trouble, snapshot: Snapshot) -> float:
    """Work that is saved in a checkpoint, or that was finished before a hang, is not lost."""
    task, reading, verdict = trouble
    if task.active:
        return trouble.seconds
    if verdict.hang and verdict.trouble == Detail.HUNG_AFTER_FINISHING:
        return verdict.hang.seconds
    return task.elapsed(snapshot.taken_at) if verdict.outcome is Outcome.FAILED and not reading.has_checkpoint else 0


def _ends(snapshot: Snapshot, look: LastLook, rows: Sequence[Job], told: set[str]) -> Iterator[Item]:
    plain_jobs = defaultdict(list)
    for row in rows:
        ended = [task for task in row.tasks if look.missed_end(task)]
        if ended and (row.is_array or row.is_campaign):
            yield from _ends_of_many(snapshot, row, ended)
        elif ended and row.id not in told and not _is_mended(snapshot, ended[0]):
            plain_jobs[row.project, snapshot.verdict(ended[0]).outcome].append(row)
    for (project, outcome), jobs in plain_jobs.items():
        for alike in [[job] for job in jobs] if len(jobs) <= MOST_ALIKE else [jobs]:
            task = alike[0].tasks[0]
            if alike[1:]:
                title, note = f"{counted(len(alike), 'job')} {_word(outcome)}", listed(list(map(name_of, alike)))
            else:
                took = f"after {format_duration(task.elapsed(snapshot.taken_at))}" if task.started else ""
                title, note = f"{name_of(alike[0])} {_word(outcome)}", took
            kind: Kind = "succeeded" if outcome is Outcome.SUCCEEDED else "ended"
            yield Item(project=project or None, kind=kind, title=title, ids=tuple(j.id for j in alike), note=note)


def _ends_of_many(snapshot: Snapshot, row: Job, ended: Sequence[Task]) -> Iterator[Item]:
    kind: Kind = "succeeded"
    if row.active:
        ended = [task for task in ended if snapshot.verdict(task).outcome is Outcome.SUCCEEDED]
        left = sum(task.count for task in row.tasks if task.active)
        title = f"{name_of(row)} goes on: {len(ended):,} more succeeded, {left:,} to go"
    else:
        tally = snapshot.tally(row)
        if set(+tally) != {Outcome.SUCCEEDED}:
            kind = "ended"
        title = f"{name_of(row)} ended: " + ", ".join(f"{count:,} {_word(each)}" for each, count in tally.most_common())
    if ended:
        ids = tuple(dict.fromkeys(task.job_id for task in ended))
        yield Item(project=row.project or None, kind=kind, title=title, ids=ids)


def _mends(snapshot: Snapshot, look: LastLook) -> Iterator[Item]:
    """Tell of the failures that need nobody any more, since their hours are lost all the same."""
    jobs = {job.id: job for job in snapshot.jobs}
    by_project: dict[str, list[Task]] = defaultdict(list)
    for job in snapshot.jobs:
        by_project[job.project] += [task for task in job.tasks if look.missed_end(task) and _is_mended(snapshot, task)]
    for project, tasks in by_project.items():
        if tasks:
            lost = (task for task in tasks if not task.timed_out or snapshot.verdict(task).hang)
            yield Item(
                project=project or None,
                kind="mended",
                title=f"Went on in a later job: {subject(tasks, jobs)}",
                ids=tuple(task.id for task in tasks),
                lost_gpu_hours=_gpu_hours(sum(task.gpus * task.elapsed(snapshot.taken_at) for task in lost)),
            )


def _is_mended(snapshot: Snapshot, task: Task) -> bool:
    verdict = snapshot.verdict(task)
    return bool(verdict.problem and (verdict.successor or verdict.later_success))


def _starts(snapshot: Snapshot, look: LastLook, rows: Sequence[Job]) -> Iterator[Item]:
    started = defaultdict(list)
    for row in (row for row in rows if row.active):
        first = min((task for task in row.tasks if task.started), key=lambda task: task.started or 0, default=None)
        if not first or not look.missed_start(first):
            continue
        service = snapshot.reading(first).service
        if service and first.executing and snapshot.verdict(first).role is Role.SERVICE:
            title = f"{name_of(row)} is up"
            ids: tuple[str, ...] = (first.id,)
            note = str(service)
            yield Item(
                project=row.project or None, kind="up", title=title, ids=ids, note=note, verb="open", verb_ids=ids
            )
        elif not any(map(look.missed_end, row.tasks)):
            started[row.project].append(row)
    for project, own in started.items():
        ids = tuple(dict.fromkeys(task.job_id for row in own for task in row.tasks))
        yield Item(project=project or None, kind="started", title=f"{listed(list(map(name_of, own)))} started", ids=ids)


def _word(outcome: Outcome) -> str:
    return {Outcome.UNKNOWN: "ended unrecorded", Outcome.UNCHECKED: "exited with 0"}.get(outcome, str(outcome))


def _gpu_hours(gpu_seconds: float) -> float:
    return round(gpu_seconds / HOUR, 3)
