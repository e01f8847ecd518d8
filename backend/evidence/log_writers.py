"""Tells whether the lines in a log are one task's, where the log's name does not."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto

from svigil.backend.logs.log import Log
from svigil.backend.model.jobs import Job, Task, names_task
from svigil.backend.model.units import MINUTE

WRITTEN_WITHIN = MINUTE  # of a task's end, a site's epilogue and a file server's clock allowed for


class Ownership(Enum):
    OWN = auto()
    SHARED = auto()  # other tasks wrote to it too
    REPLACED = auto()  # none of it is this attempt's


class LogWriters:
    """Knows which tasks in view write to each log whose name holds no task's id."""

    def __init__(self) -> None:
        self._by_job: dict[str, tuple[Job, dict[str, list[Task]]]] = {}
        self._by_path: dict[str, list[Task]] = {}

    def update(self, jobs: Iterable[Job]) -> None:
        """Only a job that is a new object is looked into."""
        earlier = self._by_job
        self._by_job = {}
        self._by_path = defaultdict(list)
        for job in jobs:
            known = earlier.get(job.id)
            self._by_job[job.id] = known if known and known[0] is job else (job, _writers_of(job))
            for path, tasks in self._by_job[job.id][1].items():
                self._by_path[path] += tasks

    def ownership(self, task: Task, log: Log) -> Ownership:
        if not log.changed_at:
            return Ownership.OWN
        if task.restarts and task.started and log.changed_at < task.started - 5:
            return Ownership.REPLACED  # it is still the previous attempt's
        appends = task.setup.appends or log.path in task.setup.appended
        for other in self._by_path.get(log.path, ()):
            if other.id == task.parent_id or (other.started or 0) > log.changed_at + 1:
                continue
            is_later = (other.started or 0) >= (task.started or 0)
            if other.job_id == task.job_id or (is_later and (other.started or 0) < (task.ended or log.changed_at + 1)):
                return Ownership.SHARED
            if is_later:
                return Ownership.SHARED if appends else Ownership.REPLACED
            if (other.ended or log.changed_at) > (task.started or 0):
                return Ownership.SHARED
        is_late = task.ended and not task.shares_log and log.changed_at > task.ended + WRITTEN_WITHIN
        if is_late and not names_task(log.path, task):
            return Ownership.SHARED if appends else Ownership.REPLACED
        return Ownership.OWN


def _writers_of(job: Job) -> dict[str, list[Task]]:
    writers = defaultdict(list)
    # The tasks of an array follow one pattern, so the first and the last speak for all of them.
    started = [task for task in job.tasks if task.started and task.logs]
    ends = started[:1] + started[-1:]
    if any(not names_task(path, task) for task in ends for path in task.log_paths) or _have_a_log_in_common(ends):
        for task in started:
            for path in task.log_paths:
                writers[path].append(task)
    return writers


def _have_a_log_in_common(tasks: list[Task]) -> bool:
    return bool(tasks) and tasks[0] is not tasks[-1] and not set(tasks[0].log_paths).isdisjoint(tasks[-1].log_paths)
