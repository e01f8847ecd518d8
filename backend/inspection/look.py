"""Looks inside a running task, in one short step on each of its components."""

import asyncio
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import aclosing, suppress
from typing import Any, TypedDict

import msgspec
from msgspec import Struct, structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, SlurmError
from svigil.backend.evidence.observations import share_service
from svigil.backend.inspection.last_look import keep_look, last_looks
from svigil.backend.inspection.native import with_native_stack
from svigil.backend.inspection.processes import Process
from svigil.backend.inspection.ranks import Group, groups_of
from svigil.backend.inspection.servers import server_among
from svigil.backend.inspection.summary import summary_of
from svigil.backend.locators.opened import remember_open_files
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.roles import Service
from svigil.backend.model.text import listed
from svigil.backend.probe.node import inspection
from svigil.backend.probe.node.stacks import NativeFrame
from svigil.backend.probe.secrets import mask_words
from svigil.backend.slurm.srun.on_nodes import on_nodes
from svigil.backend.slurm.values import hosts

PATIENCE = 45  # seconds; a node that is stuck never answers


class Inspection(Struct, frozen=True):
    groups: tuple[Group, ...]
    processes: tuple[Process, ...]
    notes: tuple[str, ...] = ()  # what could not be seen, and what the look did to the job
    kept_from: float | None = None  # when it was taken, if the task has since stopped running

    @property
    def suspects(self) -> list[int]:
        return sorted({rank for group in self.groups if group.is_suspect for rank in group.ranks})

    @property
    def service(self) -> Service | None:
        return server_among(self.processes)

    @property
    def summary(self) -> str:
        return summary_of(self.groups)

    @property
    def headline(self) -> str:
        """The summary, with the line at which the odd rank or the only one stands."""
        alone = self.groups[0] if len(self.groups) == 1 else None
        odd = next((group for group in self.groups if group.is_suspect and group.members), None)
        told = odd or alone
        if not told or told.call:  # the summary names a call with its line
            return self.summary
        return (
            self.summary + (f": {odd.state}" if odd else "") + (f" in {told.own_frame.place}" if told.own_frame else "")
        )


def py_spy_folders(cluster: Cluster) -> list[str]:
    """Where `svigil[stacks]` has put it, if the nodes can see that."""
    return [] if cluster.link.transport.remote else [os.path.dirname(sys.executable), os.path.dirname(sys.argv[0])]


def require_leave_to_enter(cluster: Cluster) -> None:
    """Raise unless the user lets svigil start a step in a job."""
    if cluster.config.look_inside == "never":
        raise InputError('The config has `look_inside = "never"`', "Change that to let svigil start a step in a job.")
    if cluster.config.read_only:
        raise InputError("svigil is read-only, so it starts no step in a job", "Start it without --read-only.")


def task_to_enter(cluster: Cluster, jobs: Sequence[Job], task: Task) -> Task:
    """The task itself, or a step's. Raises unless svigil may start a step in it."""
    require_leave_to_enter(cluster)
    task = _whole_task(jobs, task)
    if not task.executing or task.elsewhere:
        raise InputError(f"{task.id} is not running here", "Only a running job has processes to look at.")
    return task


async def kept_looks(cluster: Cluster, jobs: Sequence[Job], tasks: Sequence[Task]) -> dict[str, Inspection]:
    """Return, by task id, the last look inside each of these tasks, or inside an earlier attempt of one that waits."""
    waiting = {task.id for task in tasks if task.started is None}
    attempts = [*tasks, *(attempt for job in jobs for attempt in job.attempts if attempt.id in waiting)]
    with suppress(HostError):
        return {
            task_id: Inspection(look.groups, tuple(each for g in look.groups for each in g.members), (), look.taken_at)
            for task_id, look in (await last_looks(cluster.store, attempts)).items()
        }
    return {}


async def look_or_recall(cluster: Cluster, jobs: Sequence[Job], task: Task, *, native: bool = False) -> Inspection:
    """Look inside a task that runs. Of one that does not, return the last look if there was any."""
    whole = _whole_task(jobs, task)
    kept = None if whole.executing else (await kept_looks(cluster, jobs, [whole])).get(whole.id)
    return kept or await look_inside(cluster, jobs, task, native=native)


async def look_inside(cluster: Cluster, jobs: Sequence[Job], task: Task, *, native: bool = False) -> Inspection:
    """`jobs` holds the task's own, and the other components if that is heterogeneous.

    A `native` look also takes the stacks of compiled code. It pauses each rank, so only the user may ask for one.
    """
    task = task_to_enter(cluster, jobs, task)
    parts = [task]
    if task.component is not None:
        parts = [own.tasks[0] for own in jobs if own.leader_id == task.leader_id and own.tasks[0].executing]
    answers: dict[str, Any] = {}
    said: list[str] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE):
            await asyncio.gather(*(_ask(cluster, part, native, answers, said) for part in parts))
    if not answers:
        raise SlurmError(f"No node of {task.id} answered: {said[0] if said else f'not within {PATIENCE} s'}")
    processes = [process for node, answer in sorted(answers.items()) for process in _processes(node, answer)]
    silent = [node for part in parts for node in hosts(part.nodes) if node not in answers]
    notes = [f"{listed(silent)} did not answer{f': {said[0]}' if said else ''}."] if silent else []
    notes += [f"Stacks are missing: {why}." for why in sorted({a["no_stacks"] for a in answers.values()} - {""})]
    notes += _native_notes(answers, processes)
    groups = groups_of(processes, is_whole=not silent)
    if service := server_among(processes):
        notes.append(f"It listens: {service}.")
    with suppress(HostError):
        await keep_look(cluster.store, task, groups, cluster.link.now())
        written = ((path, each.rank, path in each.streams) for each in processes for path in each.written)
        await remember_open_files(cluster.store, task, written)
        if service:
            await share_service(cluster.store, next(job for job in jobs if job.id == task.job_id), task, service)
    return Inspection(tuple(groups), tuple(processes), tuple(notes))


class AlikeJson(TypedDict):
    ranks: Sequence[int]
    state: str
    call: str | None
    stack: list[str] | None


class ProcessJson(TypedDict):
    node: str
    pid: int
    rank: int | None
    command: str
    state: str
    cpu: float | None
    files: Sequence[str]
    ports: Sequence[int]


class InspectionJson(TypedDict):
    suspects: Sequence[int]
    groups: list[AlikeJson]
    processes: list[ProcessJson]
    notes: Sequence[str]
    kept_from: float | None  # when the look was taken, if the task no longer runs


def inspection_json(found: Inspection) -> InspectionJson:
    return {
        "suspects": found.suspects,
        "groups": [
            {
                "ranks": group.ranks,
                "state": group.state,
                "call": group.call or None,
                "stack": list(map(str, group.stack)) or None,
            }
            for group in found.groups
        ],
        "processes": [
            {
                "node": process.node,
                "pid": process.pid,
                "rank": process.rank,
                "command": shlex.join(process.command),
                "state": process.state,
                "cpu": process.cpu,
                "files": process.files,
                "ports": process.ports,
            }
            for process in found.processes
        ],
        "notes": found.notes,
        "kept_from": found.kept_from,
    }


def _whole_task(jobs: Sequence[Job], task: Task) -> Task:
    return next((own for job in jobs if job.id == task.job_id for own in job.tasks if own.id == task.parent_id), task)


def _processes(node: str, answer: dict[str, Any]) -> Iterator[Process]:
    native_stacks = msgspec.convert(answer.get("native_stacks", {}), dict[str, list[NativeFrame]])
    for process in msgspec.convert(answer["processes"], list[Process]):
        named = structs.replace(process, node=node, command=tuple(mask_words(process.command)))
        yield with_native_stack(named, native_stacks.get(str(process.pid), ()))


def _native_notes(answers: dict[str, Any], processes: Sequence[Process]) -> Iterator[str]:
    if any(answer.get("has_paused") for answer in answers.values()):
        yield "Each rank was paused for a moment to read its native stack."
    for why in sorted({why for answer in answers.values() for why in answer.get("no_native_stacks", ())}):
        yield f"Native stacks are missing: {why}."
    own = [frame for process in processes for frame in process.compiled if frame.is_own]
    if own and not any(frame.line for frame in own):
        yield "The program has no line numbers. Build it with -g to get them."


async def _ask(cluster: Cluster, task: Task, native: bool, answers: dict[str, Any], said: list[str]) -> None:
    memory = (task.memory or 0) / task.node_count
    step = on_nodes(cluster.slurm, task, inspection.look, py_spy_folders(cluster), memory, native)
    async with aclosing(step) as output:
        async for results in output:
            if isinstance(results, str):
                said.append(results)
            else:
                answers.update(results)
