"""Reads the inputs that tasks give to LAMMPS, for the runs that they plan and the logs that they open."""

import asyncio
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.locators.search_schedule import SETTING_UP
from svigil.backend.model.jobs import Task
from svigil.backend.model.setup import LogPattern, Setup, is_known
from svigil.backend.probe.host import files
from svigil.backend.probe.logs import search
from svigil.backend.script.lammps_input import LammpsInput, follow_input
from svigil.backend.script.logs import MOST_PATTERNS, can_be_sought
from svigil.backend.script.simulations import LAMMPS_LOG

LARGEST = 1 << 16  # bytes; a larger file is a force field, or a system's atoms
MOST_FILES = 16  # for one task in one round
ROUNDS = 3  # since a file may name another


async def with_inputs(cluster: Cluster, tasks: Sequence[tuple[Task, Setup]]) -> list[Setup]:
    """Return each task's setup with what its inputs tell. The tasks of an array read a file only once."""
    texts: dict[str, dict[str, str]] = defaultdict(dict)  # by job and path
    asked: set[str] = set()
    inputs: dict[str, list[LammpsInput]] = {}
    for round_ in range(ROUNDS + 1):
        wanted: dict[str, tuple[str, float]] = {}
        for task, setup in sorted(tasks, key=lambda pair: pair[0].started or 0):
            await asyncio.sleep(0)
            inputs[task.id] = [follow_input(call, texts[task.job_id]) for call in setup.lammps_calls]
            paths = {path for each in inputs[task.id] for path in each.files if path and is_known(path)}
            for path in sorted(paths - texts[task.job_id].keys())[:MOST_FILES]:
                if (key := f"{task.job_id} {path}") not in asked:
                    asked.add(key)
                    wanted[key] = path, (task.started or 0) + SETTING_UP
        if not wanted or round_ == ROUNDS:
            break
        for key, text in (await cluster.link.remote(files.read_unchanged)(wanted=wanted, limit=LARGEST)).items():
            job_id, _, path = key.partition(" ")
            texts[job_id][path] = text
    unread = sorted(
        {call.path for task, setup in tasks for call in setup.lammps_calls if call.path not in texts[task.job_id]}
    )
    changed_at = dict(zip(unread, await cluster.link.remote(search.changed_at)(unread), strict=True)) if unread else {}
    return [_with(task, setup, inputs[task.id], changed_at) for task, setup in tasks]


def _with(task: Task, setup: Setup, inputs: Sequence[LammpsInput], changed_at: Mapping[str, float | None]) -> Setup:
    paths = [path for each in inputs for path in each.logs]
    # All the jobs of one folder write to the same log.lammps, so it is followed only where the screen and the input
    # do not tell enough. An input that has been edited since is the sign of such another job.
    for call, each in zip(setup.lammps_calls, inputs, strict=True):
        is_edited = (changed_at.get(call.path) or 0) > (task.started or 0) + SETTING_UP
        if not (call.names_log or is_edited or (each.is_whole and len(inputs) == 1)):
            paths.append(posixpath.join(call.folder, LAMMPS_LOG))
    patterns = dict.fromkeys((*setup.patterns, *map(LogPattern, filter(can_be_sought, paths))))
    return structs.replace(setup, patterns=tuple(patterns)[:MOST_PATTERNS], plans=tuple(each.runs for each in inputs))
