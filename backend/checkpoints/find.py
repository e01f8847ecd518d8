"""Finds the best and the latest checkpoint of some tasks, in one request to the probe."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from svigil.backend.checkpoints.choice import Mention, Saved, choose
from svigil.backend.checkpoints.owners import Writer, folder_of, owners
from svigil.backend.link import Link
from svigil.backend.model.checkpoints import Checkpoints
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.reading import Reading
from svigil.backend.probe.checkpoints import search
from svigil.backend.trackers.files.ties import SLACK

NAMES = 20_000  # that one search may list
NAMES_PER_TASK = 100  # and so many more
MOST_LOGS = 3  # of one task
MOST_RIVALS_READ = 200
_OF_A_TRACKER = re.compile(r"(?:/(?:tb|tensorboard|tb_logs|logs?|events|train|validation|val|eval|checkpoint-\d+))+$")
_SAVES_TO = re.compile(r"(?i)checkpoint|ckpt")
_LOADS_FROM = re.compile(r"(?i)load|resume|restore|pretrained|init|from")


async def find_checkpoints(
    link: Link,
    tasks: Sequence[Task],
    *,
    others: Iterable[Task] = (),
    run_folders: Mapping[str, str] | None = None,
    since: Mapping[str, float] | None = None,
) -> dict[str, Checkpoints]:
    """Return the checkpoints by task id, for the tasks that have any. Raises HostError.

    `others` are tasks that may write to the same folders, such as the rest of a sweep. `run_folders` has the folder of
    a task's tracked run, and `since` the start of its first attempt, both by task id.
    """
    run_folders = run_folders or {}
    wanted = {task.id: task for task in tasks if task.started and task.work_dir}
    if not wanted:
        return {}
    rivals = [task for task in others if task.started and task.id not in wanted]
    starts = {task.id: (since or {}).get(task.id) or task.started or 0 for task in (*wanted.values(), *rivals)}
    earliest = min(starts[task_id] for task_id in wanted) - SLACK
    rivals.sort(key=lambda task: abs(starts[task.id] - earliest))
    everyone = [*wanted.values(), *rivals]
    read = everyone[: len(wanted) + MOST_RIVALS_READ]
    named = {task.id: _named_folders(task, run_folders.get(task.id, "")) for task in everyone}
    roots = [*(path for task_id in wanted for path in named[task_id]), *map(folder_of, wanted.values())]
    found = await link.remote(search.find, within=30)(
        [{"logs": task.log_paths[:MOST_LOGS], "folder": folder_of(task)} for task in read],
        list(dict.fromkeys(roots)),
        earliest,
        NAMES + NAMES_PER_TASK * len(wanted),
    )
    said = dict(zip((task.id for task in read), msgspec.convert(found["mentions"], list[list[Mention]]), strict=True))
    writers = [
        Writer(task, starts[task.id], frozenset([*named[task.id], *(each.path for each in said.get(task.id, ()))]))
        for task in everyone
    ]
    owned = owners(writers, msgspec.convert(found["checkpoints"], list[Saved]))
    return {
        task_id: choose(own.likely, said[task_id], is_guess=not own.sure)
        for task_id, own in owned.items()
        if task_id in wanted and own.likely
    }


def run_folders_of(readings: Mapping[str, Reading]) -> dict[str, str]:
    """Return, by task id, the folder in which its tracker keeps its run. W&B's holds no checkpoints."""
    runs = ((task_id, each.run) for task_id, each in readings.items() if each.run and not each.wandb)
    return {task_id: posixpath.dirname(run.location) for task_id, run in runs if run.location.startswith("/")}


def first_starts(jobs: Iterable[Job]) -> dict[str, float]:
    """Return, by the id of each task that was requeued, when its first attempt started."""
    return {each.id: each.started for job in jobs for each in reversed(job.attempts) if each.started}


def _named_folders(task: Task, run_folder: str) -> list[str]:
    """Return where its run, its arguments and its launcher say that its outputs go."""
    folders = [_OF_A_TRACKER.sub("", run_folder)] if run_folder else []
    folders += task.setup.folders
    for name, value in task.setup.parameters:
        if isinstance(value, str) and _SAVES_TO.search(name) and not _LOADS_FROM.search(name):
            folders.append(posixpath.normpath(posixpath.join(folder_of(task), value)))
    return folders + [posixpath.dirname(log.path) for log in task.logs if log.label == "Hydra"]
