"""Adds the user's jobs to the cluster's nodes, and marks those on which too many have failed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import structs

from svigil.backend.diagnosis.judge import Evidence, as_it_ended, judge
from svigil.backend.model.chance import chance_of
from svigil.backend.model.findings import Blame, Cause
from svigil.backend.model.jobs import Task
from svigil.backend.model.nodes import Nodes
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import MINUTE
from svigil.backend.model.verdict import Verdict
from svigil.backend.slurm.values import hosts

CHANCE = 0.05  # that any node of a sound cluster is marked


def with_own_jobs(found: Nodes, snapshot: Snapshot) -> Nodes:
    running = defaultdict(list)
    for task in (task for job in snapshot.jobs if job.active for task in job.tasks if task.executing):
        for name in hosts(task.nodes):
            running[name].append(task.id)
    ended = list(_ended(snapshot))
    runs = Counter(chain.from_iterable(hosts(task.nodes) for task, _ in ended))
    faults: dict[str, list[tuple[Task, Verdict]]] = defaultdict(list)
    for task, verdict in (each for each in ended if _is_the_clusters_fault(each[1])):
        named = [verdict.culprit.node] if verdict.culprit and verdict.culprit.node in hosts(task.nodes) else []
        for name in filter(None, named or hosts(task.nodes)):
            faults[name].append((task, verdict))
    suspects = sorted(name for name in faults if _is_beyond_chance(name, faults, runs, len(ended)))
    nodes = (
        structs.replace(
            node,
            jobs=tuple(running.get(node.name, ())),
            runs=runs[node.name],
            faults=tuple(task.id for task, _ in faults.get(node.name, ())),
            is_suspect=node.name in suspects,
        )
        for node in found.nodes
    )
    rerun = (task.id for name in suspects for task, _ in faults[name] if snapshot.verdict(task).trouble)
    return structs.replace(
        found,
        nodes=tuple(sorted(nodes, key=lambda node: (not node.is_suspect, not node.jobs))),
        exclude=",".join(suspects) or None,
        rerun=tuple(dict.fromkeys(rerun)),
    )


def _ended(snapshot: Snapshot) -> Iterator[tuple[Task, Verdict]]:
    for job in snapshot.jobs:
        yield from ((task, snapshot.verdict(task)) for task in job.tasks if task.started and not task.active)
        yield from ((run, judge(as_it_ended(run), Evidence())) for run in job.attempts if run.started)


def _is_the_clusters_fault(verdict: Verdict) -> bool:
    problem = verdict.problem
    return bool(problem and problem.blame is Blame.CLUSTER and problem.cause is not Cause.PREEMPTED)


def _is_beyond_chance(name: str, faults: dict[str, list[tuple[Task, Verdict]]], runs: Counter[str], total: int) -> bool:
    own = faults[name]
    events = _events(own)
    elsewhere = {(task.id, task.started) for each in faults.values() for task, _ in each}
    elsewhere -= {(task.id, task.started) for task, _ in own}
    repeats = len(own) - events
    chance = chance_of(events, runs[name] - repeats, events + len(elsewhere), total - repeats)
    return events > 1 and chance * len(runs) < CHANCE


def _events(faults: Sequence[tuple[Task, Verdict]]) -> int:
    """A node that goes down takes all its tasks with it, which is one event."""
    return len(
        {(task.ended or 0) // MINUTE if task.state == "NODE_FAIL" else (task.id, task.started) for task, _ in faults}
    )
