"""Gives each task its script's tables as it found them, and never as they were edited later."""

import math
import posixpath
from collections.abc import Iterable, Mapping

from svigil.backend.cluster import Cluster
from svigil.backend.locators.file_versions import FileVersions
from svigil.backend.locators.search_schedule import SETTING_UP
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.setup import Table

LOOK_EVERY = 5  # seconds, while a task has yet to read the table


class ParameterTables:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._versions = FileVersions(cluster, "tables", with_text=True)

    async def refresh(self, readers: Iterable[tuple[Task, Iterable[str]]]) -> None:
        """Look again at each table that one of its tasks may have read since the last look."""
        now = self._cluster.link.now()
        due = set()
        for task, paths in readers:
            for path in paths:
                seen_at = self._versions.seen_at(path)
                is_news = seen_at < _start(task) <= now or seen_at < _read_by(task) <= now
                if is_news or seen_at < min(_read_by(task), now - LOOK_EVERY):
                    due.add(path)
        await self._versions.look(sorted(due))

    def forget_all_but(self, paths: Iterable[str]) -> None:
        self._versions.forget_all_but(paths)

    def for_task(self, task: Task, paths: Iterable[str]) -> Mapping[str, Table]:
        return {path: self._table(task, path) for path in paths if self._versions.of(path)}

    def _table(self, task: Task, path: str) -> Table:
        versions = self._versions.of(path)
        name = posixpath.basename(path)
        own = next((each for each in reversed(versions) if each.was_there_at(_start(task)) and not each.problem), None)
        if own and own.text is not None and (own is versions[-1] or own.seen_at >= _read_by(task)):
            return Table(own.text)
        return Table(problem=f"{name} {versions[-1].problem or 'was changed after this task began'}.")


def _start(task: Task) -> float:
    """A task that waits will read the table as it is now."""
    return math.inf if task.started is None or task.phase is Phase.PENDING else task.started


def _read_by(task: Task) -> float:
    """Return the time by which the script has surely read its tables. It may first load modules for a while."""
    return min(_start(task) + SETTING_UP, math.inf if task.active or task.ended is None else task.ended + 1)
