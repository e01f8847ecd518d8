"""The changes that would start a job sooner. Each is put to Slurm as a trial, which makes no job."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from svigil.backend.actions.intents import spell_time
from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import HOUR, MINUTE, format_duration
from svigil.backend.slurm import control
from svigil.backend.slurm.batch import sbatch
from svigil.backend.slurm.batch.demand import Demand
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.control import Change
from svigil.backend.submit.placement import suits
from svigil.backend.waiting.blockers import Blocker, in_the_way
from svigil.backend.waiting.facts import Facts
from svigil.backend.waiting.usage_limits import binding

GAIN = 2 * MINUTE  # less is within Slurm's own uncertainty
SCRIPT = "#!/bin/sh\n"
PARTITIONS = 3  # that are tried


class Option(Struct, frozen=True, kw_only=True):
    change: str
    start: float | None  # by Slurm's trials; None where they cannot tell
    verb: str  # the action that makes the change, and its options; empty if it takes a new job
    options: dict[str, str] = {}


class Trials(NamedTuple):
    sooner: list[Option]  # soonest first
    in_vain: list[str]
    untried: list[str]  # a refused trial tells no start, as when the user may submit no more jobs


async def sooner(slurm: Slurm, facts: Facts, blocker: Blocker) -> Trials:
    if blocker is Blocker.HELD:
        can = facts.task.reason != "JobHeldAdmin"
        return Trials([Option(change="release it", start=None, verb="release")] if can else [], [], [])
    if blocker in (Blocker.DEPENDENCY, Blocker.THROTTLE, Blocker.OTHER):
        return Trials([], [], [])
    changes = [*_fitting_gpus(facts)] if blocker is Blocker.LIMIT else [*_changes(facts, blocker)]
    changes = [change for change in changes if not facts.limits.objections(change.applied_to(facts.task))]
    is_barred = blocker in (Blocker.LIMIT, Blocker.NEVER)
    unchanged = await _trial(slurm, facts, Change()) if changes and not is_barred else sbatch.Trial()
    found = []
    in_vain = []
    refused = defaultdict(list)
    for change in changes:
        trial = await _trial(slurm, facts, change)
        start = trial.start
        if trial.refusal and not trial.nodes_away:
            refused[trial.refusal].append(_option(facts, change, None).change)
        elif start and is_barred:  # a trial heeds no limit, so it tells only that Slurm would take the job
            found.append(_option(facts, change, None))
        elif start and (start := _if_sooner(start, unchanged.start or math.inf, change, facts)):
            found.append(_option(facts, change, start))
        else:
            in_vain.append(_option(facts, change, None).change)
    untried = [f"{listed(own, 6, ', or ')} ({refusal})" for refusal, own in refused.items()]
    return Trials(sorted(found, key=lambda option: (option.start or 0) // MINUTE), in_vain, untried)


def _if_sooner(start: float, unchanged: float, change: Change, facts: Facts) -> float | None:
    """Slurm puts off a trial by the work that is queued in its partition, and that includes the job itself."""
    task = facts.task
    if not change.partition:
        own = facts.limits.partitions.get(task.partition.partition(",")[0])
        delay = (task.time_limit or 0) * task.node_count / own.node_count if own and own.node_count else 0
        if start - delay >= facts.now - MINUTE:
            start -= delay
            unchanged -= delay
        if reservation := in_the_way(facts):
            unchanged = max(unchanged, reservation.end)
    return start if start <= min(unchanged, task.expected_start or math.inf) - GAIN else None


def _changes(facts: Facts, blocker: Blocker) -> Iterator[Change]:
    task = facts.task
    if (limit := _shorter_limit(facts, blocker)) and limit < (task.time_limit or math.inf):
        yield Change(time_limit=limit)
    known = facts.limits.partitions
    run = Demand(time_limit=task.time_limit, nodes=task.node_count, cpus=task.cpus, gpus=task.gpus, memory=task.memory)
    if usual := known.get(task.partition.partition(",")[0]):
        rooms = sorted(facts.capacity.rooms if facts.capacity else (), key=lambda room: (-room.free_gpus, room.pending))
        others = [room.partition for room in rooms if room.partition.name not in facts.partitions]
        yield from [Change(partition=each.name) for each in others if suits(each, run, usual)][:PARTITIONS]
    if blocker is not Blocker.RESERVATION:
        halves = dict.fromkeys((task.gpus // 2, task.gpus // 4))
        yield from (Change(gpus=gpus) for gpus in halves if gpus >= task.node_count)


def _shorter_limit(facts: Facts, blocker: Blocker) -> float:
    """In whole minutes, and with some to spare before a reservation."""
    if blocker is Blocker.NEVER:
        longest = facts.limits.longest_time(facts.shape)[0]
        return longest if math.isfinite(longest) else 0
    if reservation := in_the_way(facts):
        gap = reservation.start - facts.now
        unit = 10 * MINUTE if gap > HOUR else MINUTE
        return max(0, (gap - min(gap / 10 + MINUTE, 10 * MINUTE)) // unit * unit)
    return (facts.task.time_limit or 0) / 2 // MINUTE * MINUTE


def _fitting_gpus(facts: Facts) -> Iterator[Change]:
    limits = [each for each in binding(facts) if each.resource.startswith("gres/gpu") and each.measure == "at once"]
    left = int(min((each.limit - each.used for each in limits), default=0))
    if facts.task.node_count <= left < facts.task.gpus:
        yield Change(gpus=left - left % facts.task.node_count)


def _option(facts: Facts, change: Change, start: float | None) -> Option:
    if change.time_limit:
        words = f"a limit of {format_duration(change.time_limit)}"
        return Option(change=words, start=start, verb="update", options={"time": spell_time(change.time_limit)})
    if change.partition:
        # It keeps its place where it is, unless it could never start there.
        both = ",".join([*facts.limits.open_partitions(facts.shape), change.partition])
        return Option(change=f"partition {change.partition}", start=start, verb="update", options={"partition": both})
    gpus = change.gpus or 0
    verb = "update" if control.with_gpus(facts.task, gpus) else ""
    return Option(change=counted(gpus, "GPU"), start=start, verb=verb, options={"gpus": str(gpus)})


async def _trial(slurm: Slurm, facts: Facts, change: Change) -> sbatch.Trial:
    task = facts.task
    shape = change.applied_to(task)
    own = facts.own
    tasks = max(shape.nodes, own.tasks if own else 1)
    model = control.gpu_model(task)
    options = {
        "partition": shape.partition,
        "account": shape.account,
        "qos": shape.qos,
        "time": shape.time_limit and str(control.minutes(shape.time_limit)),
        "nodes": str(shape.nodes),
        "ntasks": str(tasks),
        "cpus-per-task": str(max(1, shape.cpus // tasks)),
        "mem": shape.memory and f"{control.megabytes(shape.memory / shape.nodes)}M",
        "gpus": shape.gpus and f"{model}:{shape.gpus}".lstrip(":"),
        "constraint": own and own.features,
        "reservation": own and own.reservation,
    }
    given = {name: str(value) for name, value in options.items() if value}
    home = (await slurm.link.host()).home
    trial = await sbatch.try_out(slurm, sbatch.Request(script=SCRIPT, directory=home, options=given))
    if trial.refusal and not change.partition and (await slurm.site()).filters_jobs:
        del given["partition"]  # the site may have chosen it, and refuse a job that names it
        return await sbatch.try_out(slurm, sbatch.Request(script=SCRIPT, directory=home, options=given))
    return trial
