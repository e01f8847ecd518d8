"""The exceptions that submitit keeps in its result files. Under Hydra, no log and no exit code tells of them."""

from collections.abc import Iterable
from contextlib import suppress

from svigil.backend.errors import HostError
from svigil.backend.link import Link
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.launchers import submitit_prefix
from svigil.backend.model.text import plain
from svigil.backend.probe.logs import submitit

FILES_AT_ONCE = 100
MOST_RANKS = 64  # whose results are read, of one task


class Results:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._exceptions: dict[str, str] = {}  # by task id; empty for a success

    def exception(self, task: Task) -> str:
        return self._exceptions.get(task.id, "")

    def forget(self, task_id: str) -> None:
        self._exceptions.pop(task_id, None)

    async def refresh(self, tasks: Iterable[Task]) -> None:
        completed = (task for task in tasks if task.phase is Phase.COMPLETED and task.id not in self._exceptions)
        files = [(task, path) for task in completed for path in _result_files(task)]
        for first in range(0, len(files), FILES_AT_ONCE):
            batch = files[first : first + FILES_AT_ONCE]
            with suppress(HostError):
                told = await self._link.remote(submitit.exceptions)([(path, (t.started or 0) - 2) for t, path in batch])
                for (task, _), exception in zip(batch, told, strict=True):
                    if exception is not None and not self._exceptions.get(task.id):
                        self._exceptions[task.id] = plain(exception.partition("\n")[0])


def _result_files(task: Task) -> list[str]:
    prefix = submitit_prefix(task)
    ranks = sorted({0, *(log.rank or 0 for log in task.logs)})[:MOST_RANKS]
    return [f"{prefix}_{rank}_result.pkl" for rank in ranks] if prefix else []
