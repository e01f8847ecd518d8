"""The logs that a look inside a task found open."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.locators.locator import Found
from svigil.backend.model.ids import job_of
from svigil.backend.model.jobs import Job, LogFile, Task
from svigil.backend.model.scope import Scope
from svigil.backend.store import Store

MOST_LOGS = 512  # of one task
_LOG = re.compile(r"(?i)(?:\.(?:log|out|err|txt)|/std(?:out|err))(?:[._-]\w+)?$|/log(?:[._-][^/]+)?$|/OSZICAR$")
_OF_A_TRACKER = re.compile(r"/wandb/")


class Opened(Struct, frozen=True):
    started: float | None  # tells the attempt
    logs: tuple[LogFile, ...]


async def remember_open_files(store: Store, task: Task, written: Iterable[tuple[str, int | None, bool]]) -> None:
    """Each file comes with its writer's rank, and whether it is that writer's stdout or stderr."""
    writers: dict[str, set[int | None]] = {}
    for path, rank, is_stream in written:
        if (is_stream or _LOG.search(path)) and not _OF_A_TRACKER.search(path) and not path.endswith(" (deleted)"):
            writers.setdefault(path, set()).add(rank)
    has_ranks = len({rank for ranks in writers.values() for rank in ranks} - {None}) > 1
    logs = [
        LogFile(
            path,
            None,
            posixpath.basename(path),
            found=True,
            rank=ranks.pop() if has_ranks and len(ranks) == 1 else None,
        )
        for path, ranks in writers.items()
    ]
    if any(log.path not in task.log_paths for log in logs):
        await store.write("open-files", {task.id: Opened(task.started, tuple(logs[:MOST_LOGS]))})


class OpenFileLocator:
    def __init__(self, cluster: Cluster, scope: Scope) -> None:
        self._store = cluster.store
        self._opened: dict[str, Opened] = {}  # by task id

    async def refresh(self, jobs: Sequence[Job]) -> None:
        with suppress(HostError):  # the monitor says so already if the state folder is out of order
            self._opened = await self._store.read("open-files", Opened) if jobs else {}

    def locate(self, job: Job) -> Found:
        found = {}
        for task in job.tasks if any(job_of(task_id) == job.id for task_id in self._opened) else ():
            if (opened := self._opened.get(task.id)) and opened.started == task.started:
                known = {path for each in (task, *job.steps) for path in each.log_paths}
                if more := tuple(log for log in opened.logs if log.path not in known):
                    found[task.id] = task.logs + more
        return found
