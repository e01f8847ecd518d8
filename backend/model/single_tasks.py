"""The tasks of a pending range, one by one. Each is made when it is asked for, since there can be 100,000."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from msgspec import structs

from svigil.backend.model.jobs import Phase, Task

K = TypeVar("K")


class _OnDemand(Mapping[K, Task]):
    def __init__(self, rows: dict[K, Task], single: Callable[[Task, K], Task]) -> None:
        self._rows = rows
        self._single = single

    def __getitem__(self, key: K) -> Task:
        return self._single(self._rows[key], key)

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[K]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


def spread(tasks: Iterable[Task], queued: Mapping[str, Task]) -> Iterator[Task]:
    """Yield each task on its own. A range hides what differs between its tasks, so `queued` has the last word."""
    return (_single(task, index, queued) for task in tasks for index in _indices(task))


def each_by_index(tasks: Iterable[Task], queued: Mapping[str, Task]) -> Mapping[int | None, Task]:
    """Like `spread`, for the tasks of one job."""
    rows = {index: task for task in tasks for index in _indices(task)}
    return _OnDemand(rows, lambda task, index: _single(task, index, queued))


def each_by_id(tasks: Iterable[Task]) -> Mapping[str, Task]:
    rows = {
        f"{task.job_id}_{index}" if _is_range(task) else task.id: task for task in tasks for index in _indices(task)
    }
    return _OnDemand(
        rows, lambda task, task_id: _single(task, int(task_id.partition("_")[2]), {}) if _is_range(task) else task
    )


def _is_range(task: Task) -> bool:
    return bool(task.spans) and task.step is None and (task.count > 1 or task.phase is Phase.PENDING)


def _indices(task: Task) -> Iterable[int | None]:
    return task.indices if _is_range(task) else [task.index]


def _single(task: Task, index: int | None, queued: Mapping[str, Task]) -> Task:
    if index is None or not _is_range(task):
        return task
    task_id = f"{task.job_id}_{index}"
    if own := queued.get(task_id):
        return structs.replace(own, submit_line=task.submit_line)
    return structs.replace(task, id=task_id, spans=(range(index, index + 1),))
