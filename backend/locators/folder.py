"""The logs in a folder that the user names with `--log-dir`."""

import posixpath
import re
from collections.abc import Sequence

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.locators.locator import Found
from svigil.backend.model.jobs import Job, LogFile, standard_logs
from svigil.backend.model.scope import LogFolder, Scope
from svigil.backend.probe.host import listing


class FolderLocator:
    def __init__(self, cluster: Cluster, scope: Scope) -> None:
        self._link = cluster.link
        self._folder = scope.log_folder
        self._files: list[str] = []

    async def refresh(self, jobs: Sequence[Job]) -> None:
        if self._folder:
            try:
                self._files = await self._link.remote(listing.matching)(self._folder.path, _pattern(self._folder))
            except HostError as problem:
                raise HostError(f"The log folder cannot be listed: {problem}", errno=problem.errno) from None

    def locate(self, job: Job) -> Found:
        return logs_in(self._folder, self._files, job) if self._folder else {}


def logs_in(folder: LogFolder, files: Sequence[str], job: Job) -> Found:
    """Where Slurm's records give the same name elsewhere, this folder wins."""
    present = set(files)

    def moved(log: LogFile) -> LogFile:
        name = posixpath.basename(log.path)
        return structs.replace(log, path=posixpath.join(folder.path, name)) if name in present else log

    writers = [task for task in job.tasks + job.steps if task.logs and not task.shares_log]
    found = {task.id: tuple(map(moved, task.logs)) for task in writers}
    known = {posixpath.basename(path) for task in writers for path in task.log_paths}
    for file in files:
        if file not in known and (task_id := _writer(folder, file, job)):
            path = posixpath.join(folder.path, file)
            errors = next((log.path for log in found.get(task_id, ()) if log.stream != "stdout"), path)
            found[task_id] = standard_logs(path, errors)
    return found


def _writer(folder: LogFolder, file: str, job: Job) -> str | None:
    if not (parts := re.fullmatch(_pattern(folder), file, re.DOTALL)):
        return None
    number, run = parts.groups()
    started = (task for task in job.tasks if task.started)
    if job.is_array and number == job.id and run and run.isdecimal():
        return next((task.id for task in started if task.id == f"{number}_{run}"), None)
    parent = next((task.id for task in started if task.raw_id == number), None)
    if not parent or not run:
        return parent
    steps = (step.id for step in reversed(job.steps) if (step.parent_id, step.name) == (parent, run))
    return next(steps, f"{parent}.{run}")


def _pattern(folder: LogFolder) -> str:
    name = ".*?" if folder.name is None else re.escape(folder.name)
    return rf"{name}-(\d+)(?:_(.+))?\.out"
