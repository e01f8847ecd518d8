"""Where submitit, and Hydra through it, keep a task's logs."""

import posixpath
from collections.abc import Sequence

from svigil.backend.link import Link
from svigil.backend.model.jobs import Task
from svigil.backend.model.launchers import submitit_prefix
from svigil.backend.model.setup import ANY, RANK, LogPattern
from svigil.backend.probe.logs import hydra


class SubmititLogs:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._runs: dict[str, dict[str, str]] = {}  # by sweep folder and task id

    def forget_others(self, tasks: Sequence[Task]) -> None:
        sweeps = set(map(_sweep, tasks)) if self._runs else set()
        self._runs = {sweep: runs for sweep, runs in self._runs.items() if sweep in sweeps}

    async def refresh(self, tasks: Sequence[Task]) -> None:
        unplaced = (task for task in tasks if task.id not in self._runs.get(_sweep(task), ()))
        for sweep in set(filter(None, map(_sweep, unplaced))):
            runs = self._runs.setdefault(sweep, {})
            runs |= await self._link.remote(hydra.run_folders)(sweep, list(runs.values()))

    def patterns(self, task: Task) -> list[LogPattern]:
        if not (prefix := submitit_prefix(task)):
            return []
        patterns = [
            LogPattern(f"{prefix}_{RANK}_log.out", stream="stdout"),
            LogPattern(f"{prefix}_{RANK}_log.err", stream="stderr"),
        ]
        if run := self._runs.get(_sweep(task), {}).get(task.id):
            patterns.append(LogPattern(posixpath.join(run, f"{ANY}.log"), "Hydra"))
        return patterns


def _sweep(task: Task) -> str:
    sweep, is_hydras, _ = submitit_prefix(task).partition("/.submitit/")
    return sweep if is_hydras else ""
