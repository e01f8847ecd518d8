"""Tells which runs of a sweep began after their program was edited, unlike the first ones."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from svigil.backend.cluster import Cluster
from svigil.backend.locators.file_versions import FileVersions, Version
from svigil.backend.locators.search_schedule import has_a_script
from svigil.backend.model.jobs import Task


class ProgramChanges:
    def __init__(self, cluster: Cluster) -> None:
        self._versions = FileVersions(cluster, "programs", with_text=False)

    async def ran_other_code(self, tasks: Sequence[Task]) -> set[str]:
        """Return the ids of those among the tasks, which must have their setups. Only a new start costs a request."""
        starts: dict[str, dict[str, float]] = defaultdict(dict)  # by program and task
        for task in tasks:
            if task.setup.program and has_a_script(task):
                starts[task.setup.program][task.id] = task.started or 0
        shared = {path: own for path, own in starts.items() if len(own) > 1}
        await self._versions.look([p for p, own in shared.items() if self._versions.seen_at(p) < max(own.values()) + 1])
        marked: set[str] = set()
        for path, own in shared.items():
            if edit := _first_edit(self._versions.of(path), min(own.values())):
                marked |= {task_id for task_id, start in own.items() if edit.was_there_at(start)}
        return marked


def _first_edit(versions: Sequence[Version], start: float) -> Version | None:
    """Return the first version with other code that came after the start.

    With no earlier version to compare, only the date of writing tells an edit from a `chmod`.
    """
    for before, version in pairwise([None, *(each for each in versions if not each.problem)]):
        if version and not version.was_there_at(start):
            is_edit = before.checksum != version.checksum if before else version.written_at >= start + 1
            if is_edit:
                return version
    return None
