"""What keeps a job from starting, with the figures. Pure."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.reasons import is_at_limit, may_be_outranked, never_starts, objection_in, why_waiting
from svigil.backend.slurm.resources.rivals import Reservation, Rival
from svigil.backend.slurm.values import hosts
from svigil.backend.waiting.facts import Facts
from svigil.backend.waiting.usage_limits import binding, holders, limit_words

_CONDITIONS = {"afterok": "succeed", "aftercorr": "succeed", "afternotok": "fail", "after": "start"}
_NODES_AWAY = ("ReqNodeNotAvail", "NodeDown")


class Blocker(StrEnum):
    HELD = "held"
    DEPENDENCY = "dependency"
    NEVER = "never"
    LIMIT = "limit"
    THROTTLE = "throttle"
    RESERVATION = "reservation"
    NODES = "nodes"
    PRIORITY = "priority"
    RESOURCES = "resources"
    OTHER = "other"


class Holdup(NamedTuple):
    blocker: Blocker
    summary: str
    details: Sequence[str] = ()


def holdup_of(facts: Facts) -> Holdup:
    task = facts.task
    plainly = why_waiting(task)
    reason = task.reason
    if task.held:
        return Holdup(Blocker.HELD, plainly)
    if reason.startswith("Dependency"):
        return Holdup(Blocker.DEPENDENCY, plainly, _awaited(facts))
    if never_starts(task):
        return Holdup(Blocker.NEVER, plainly, [each.words for each in facts.limits.objections(facts.shape)])
    if is_at_limit(reason):
        limits = binding(facts)
        return Holdup(
            Blocker.LIMIT,
            plainly,
            [said for each in limits for said in (limit_words(each, facts), holders(each, facts)) if said],
        )
    if reason == "JobArrayTaskLimit":
        return Holdup(
            Blocker.THROTTLE, plainly, [f"at most {task.throttle} of its tasks run at once"] if task.throttle else []
        )
    if reservation := in_the_way(facts):
        return _reserved(facts, reservation)
    if objection_in(reason):
        return _elsewhere(facts, plainly)
    if may_be_outranked(reason) and _has_nodes_in_service(facts):
        return _outranked(facts)
    if may_be_outranked(reason) or reason.startswith(_NODES_AWAY):
        return Holdup(Blocker.NODES, plainly, _outages(facts))
    if reason == "Priority":
        return Holdup(Blocker.PRIORITY, plainly, [*_ahead(facts), *_room(facts)])
    if reason == "Resources":
        return Holdup(Blocker.RESOURCES, plainly, _room(facts))
    return Holdup(Blocker.OTHER, plainly)


def in_the_way(facts: Facts) -> Reservation | None:
    """Its own, that has not begun; or the first of those that its time limit runs into, if they leave too few nodes."""
    task = facts.task
    own = facts.own.reservation.split(",") if facts.own else []
    if task.reason == "Reservation":
        return next((each for each in facts.reservations if each.name in own), None)
    wants_nodes = task.reason.startswith(("Priority", "Resources", *_NODES_AWAY)) or may_be_outranked(task.reason)
    if not wants_nodes and not (objection_in(task.reason) and not never_starts(task)):
        return None
    nodes = facts.nodes
    until = facts.now + (task.time_limit or math.inf)
    met = [
        each
        for each in facts.reservations
        if each.name not in own and each.start < until and each.end > facts.now and each.nodes & nodes
    ]
    left = nodes.difference(*(each.nodes for each in met))
    is_named = re.match(r"ReqNodeNotAvail.*[Rr]eserved", task.reason)
    return met[0] if met and (len(left) < task.node_count or is_named) else None


def ahead_of(facts: Facts) -> list[Rival]:
    """Slurm takes the partitions tier by tier, and only within a tier the jobs by their priority."""
    if not (own := facts.own):
        return []
    tiers = _tiers(facts)

    def turn(rival: Rival, partitions: frozenset[str]) -> tuple[int, int, int]:
        return -max(tiers.get(name, 0) for name in partitions), -rival.priority, int(rival.raw_id)

    own_turn = turn(own, facts.partitions)
    return [each for each in competitors(facts) if each is not own and turn(each, each.partitions) < own_turn]


def competitors(facts: Facts) -> list[Rival]:
    """Those that wait for their turn on the same nodes, and for GPUs if it does."""
    shared = facts.partitions.union(_tiers(facts))
    return [
        each
        for each in facts.rivals
        if each.competes and each.partitions & shared and (each.gpus or not facts.task.gpus)
    ]


def when(moment: float, now: float) -> str:
    return f"{time.strftime('%a %H:%M', time.localtime(moment))} (in {format_duration(max(0, moment - now))})"


def _tiers(facts: Facts) -> dict[str, int]:
    """The priority tier of each partition that has some of the job's nodes."""
    nodes = facts.nodes
    known = facts.limits.partitions
    return {name: each.priority_tier for name, each in known.items() if nodes.intersection(hosts(each.nodes))}


def _elsewhere(facts: Facts, plainly: str) -> Holdup:
    """Slurm's reason is about a partition or QOS that the job will not use, and says nothing of the others."""
    objections = [each.words for each in facts.limits.objections(facts.shape)]
    summary = f"waiting for its turn in {listed(sorted(facts.partitions), separator=' or ')}" if objections else plainly
    ahead = [*_ahead(facts)]
    return Holdup(Blocker.PRIORITY if ahead else Blocker.RESOURCES, summary, [*ahead, *_room(facts), *objections])


def _has_nodes_in_service(facts: Facts) -> bool:
    if not facts.capacity or facts.capacity.nodes_hidden:
        return False
    return len(facts.nodes.difference(*(each.nodes for each in facts.capacity.outages))) >= facts.task.node_count


def _outranked(facts: Facts) -> Holdup:
    tiers = _tiers(facts)
    own_tier = max(tiers.get(name, 0) for name in facts.partitions)
    waited_in = {name for each in facts.rivals if each.competes for name in each.partitions}
    higher = sorted(name for name in waited_in if tiers.get(name, 0) > own_tier)
    whose = f"in {listed(higher)}, of a higher tier" if higher else "that are ahead in another partition"
    return Holdup(Blocker.PRIORITY, f"its nodes are kept for jobs {whose}", [*_ahead(facts), *_outages(facts)])


def _awaited(facts: Facts) -> list[str]:
    said = []
    for term in Dependency.printed(facts.task.dependency).terms:
        awaited = [each for each in facts.rivals if re.match(rf"{term.target}(?!\d)", each.id)]
        ends = max((each.ends or 0 for each in awaited), default=0)
        if not term.job_id:
            said.append("an earlier job of the same name has to end")
            continue
        if term.failed:
            state = "which it no longer can unless it is requeued"
        elif not all(each.is_running for each in awaited):
            state = "and has yet to start in full" if ends else "and is itself waiting"
        else:
            state = f"and runs until {when(ends, facts.now)} at the latest" if ends else "and is ending"
        said.append(f"{term.target} has to {_CONDITIONS.get(term.kind, 'end')}, {state}")
    return said


def _reserved(facts: Facts, reservation: Reservation) -> Holdup:
    what = f"{'the maintenance ' if reservation.is_maintenance else ''}reservation {reservation.name}"
    until = f"until {when(reservation.end, facts.now)}"
    held = f"{what} holds {counted(len(reservation.nodes), 'node')}"
    if reservation.start <= facts.now:
        return Holdup(Blocker.RESERVATION, f"its nodes are in {what}", [f"{held} {until}"])
    details = [f"{held} from {when(reservation.start, facts.now)} {until}"]
    if facts.task.reason == "Reservation":
        return Holdup(Blocker.RESERVATION, f"its {what} has not begun", details)
    limit = f" of {format_duration(facts.task.time_limit)}" if facts.task.time_limit else ""
    return Holdup(Blocker.RESERVATION, f"its time limit{limit} runs into {what}", details)


def _outages(facts: Facts) -> list[str]:
    return [
        f"{listed(each.nodes)}: {', '.join(filter(None, [each.state, each.reason]))}"
        for each in (facts.capacity.outages if facts.capacity else ())
        if facts.partitions.intersection(each.partitions)
    ][:3]


def _ahead(facts: Facts) -> Iterable[str]:
    ahead = ahead_of(facts)
    if not ahead:
        return []
    by_user = Counter[str]()
    for each in ahead:
        by_user[each.user] += each.count
    users = listed([f"{user} has {count:,}" for user, count in by_user.most_common()], 3)
    gpus = sum(each.gpus * each.count for each in ahead)
    wants = counted(gpus, "GPU") if gpus else counted(sum(each.cpus * each.count for each in ahead), "CPU")
    return [f"ahead of it: {counted(by_user.total(), 'job')}, for {wants} ({users})"]


def _room(facts: Facts) -> list[str]:
    task = facts.task
    wants = [counted(task.gpus, "GPU") if task.gpus else "", counted(task.cpus, "CPU")]
    wants.append(f"{format_size(task.memory)} of memory" if task.memory else "")
    said = [f"it needs {', '.join(filter(None, wants))}, on {counted(task.node_count, 'node')}"]
    for room in facts.capacity.rooms if facts.capacity and not facts.capacity.nodes_hidden else ():
        if room.partition.name in facts.partitions:
            gpus = f"{room.free_gpus:,} of {room.gpus:,} GPUs and " if task.gpus else ""
            said.append(f"free in {room.partition.name}: {gpus}{room.free_cpus:,} of {room.cpus:,} CPUs")
    partitions = facts.partitions
    running = (each for each in facts.rivals if each.partitions & partitions and (each.gpus or not task.gpus))
    if facts.sees_others and (first := min(filter(None, (each.ends for each in running)), default=None)):
        said.append(f"the first job that holds some there ends by {when(first, facts.now)}")
    return said
