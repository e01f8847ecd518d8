"""Keeps the last look inside each attempt, so that its stacks are there after its end."""

from collections.abc import Sequence

from msgspec import Struct, structs

from svigil.backend.inspection.processes import Process
from svigil.backend.inspection.ranks import Group
from svigil.backend.model.jobs import Task
from svigil.backend.store import Store

MOST_ATTEMPTS = 4
MOST_GROUPS = 32
WHOLE_MEMBERS = 4  # of a group. The others are alike, and only their places are kept.


class LastLook(Struct, frozen=True):
    started: float | None  # tells the attempt
    taken_at: float
    groups: tuple[Group, ...]


async def keep_look(store: Store, task: Task, groups: Sequence[Group], now: float) -> None:
    stored = (await store.read("stacks", list[LastLook], [task.id])).get(task.id, [])
    look = LastLook(task.started, now, tuple(map(_abridged, groups[:MOST_GROUPS])))
    others = [each for each in stored if each.started != task.started]
    await store.write("stacks", {task.id: [*others, look][-MOST_ATTEMPTS:]})


async def last_looks(store: Store, attempts: Sequence[Task]) -> dict[str, LastLook]:
    """Return, by task id, the latest look inside any of these attempts."""
    stored = await store.read("stacks", list[LastLook], {attempt.id for attempt in attempts})
    wanted = {(attempt.id, attempt.started) for attempt in attempts}
    return {task_id: look for task_id, looks in stored.items() for look in looks if (task_id, look.started) in wanted}


def _abridged(group: Group) -> Group:
    whole = sorted(group.members, key=lambda member: not member.whole_stack)[:WHOLE_MEMBERS]
    members = (
        each if each in whole else Process(node=each.node, pid=each.pid, rank=each.rank, cpu=each.cpu)
        for each in group.members
    )
    return structs.replace(group, members=tuple(members))
