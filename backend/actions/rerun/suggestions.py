"""The change that a failure's cause calls for. Nothing else about the experiment is touched."""

import math
import re

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.rerun.limits import longest_time, required_nodes
from svigil.backend.model.findings import Fix
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm.control import Change
from svigil.backend.slurm.values import hosts

WHY = {
    "memory": "after running out of memory",
    "time_limit": "as it needs more time",
    "excluded": "after a node fault",
}


def suggest(context: ActionContext, task: Task, asked: Change) -> Change:
    """Within the limits that bind it once the user's own change has been made."""
    problem = context.verdict(task).problem
    fix = problem and problem.fix
    shape = asked.applied_to(task)
    if fix is Fix.MEMORY and task.memory:
        had = task.memory // task.node_count
        more = min(2 * had, context.limits.most_memory(shape) or 2 * had)
        return Change(memory=more if more > had else None)
    if task.time_limit and (fix is Fix.TIME or context.reading(task).outlook is Outlook.WILL_TIME_OUT):
        longer = min(enough_time(context, task) or 2 * task.time_limit, longest_time(context, shape))
        return Change(time_limit=longer if longer > task.time_limit else None)
    if fix is Fix.NODES:
        return Change(excluded=faulty_nodes(context, task) or None)
    return Change()


def enough_time(context: ActionContext, task: Task) -> float | None:
    """The forecast's limit in whole minutes, if that is more than it has."""
    forecast = context.reading(task).forecast
    enough = math.ceil(forecast.enough_limit / MINUTE) * MINUTE if forecast and forecast.enough_limit else 0
    return enough if enough > (task.time_limit or math.inf) else None


def faulty_nodes(context: ActionContext, task: Task) -> tuple[str, ...]:
    """The nodes that the evidence names, or else all that it ran on. None if it could not start without them."""
    diagnosis = context.verdict(task).problem
    nodes = hosts(task.nodes)
    # Slurm's own last words name the node of the batch script, whichever node failed.
    words = set(re.findall(r"[\w-]+", re.sub(r"\bON \S+", "", diagnosis.evidence))) if diagnosis else set()
    words |= {diagnosis.culprit.node} if diagnosis and diagnosis.culprit else set()
    faulty = [node for node in nodes if node in words] or nodes
    partition = context.limits.partitions.get(task.partition)
    too_few = partition and 0 < partition.node_count < len(faulty) + task.node_count
    return () if too_few or required_nodes(context, task).intersection(faulty) else tuple(faulty)


def without(change: Change, fields: frozenset[str]) -> Change:
    return structs.replace(change, **dict.fromkeys(fields))


def combined(changes: list[Change]) -> Change:
    """One change that is enough for each of these."""
    return Change(
        time_limit=max((change.time_limit for change in changes if change.time_limit), default=None),
        memory=max((change.memory for change in changes if change.memory), default=None),
        partition=next((change.partition for change in changes if change.partition), None),
        qos=next((change.qos for change in changes if change.qos), None),
        dependency=next((change.dependency for change in changes if change.dependency is not None), None),
        excluded=tuple(sorted({node for change in changes for node in change.excluded or ()})) or None,
    )
