"""Stores what was learnt from the logs of ended tasks, so that each is read once, and is known after it is gone."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from svigil.backend.cluster import Cluster
from svigil.backend.logs.catalog import RULES
from svigil.backend.model.jobs import Task
from svigil.backend.model.reading import Reading
from svigil.backend.roles.table import programs

EDITION = 5  # raise it when the same logs would now give another reading
TASKS_PER_RECORD = 100


class Known(Struct, frozen=True, omit_defaults=True):
    """A reading, with what it rests on."""

    started: float | None  # tells the attempt, and a later job with the same id
    state: str
    reading: Reading
    logs: int = 0
    steps: int = 0
    had_script: bool = False
    is_settled: bool = False  # it was read so long after the end that no late file can have been missed

    def is_about(self, task: Task) -> bool:
        return (self.started, self.state) == (task.started, task.state)

    def is_current(self, task: Task, steps: Sequence[Task]) -> bool:
        """Whether reading the logs again could tell nothing new."""
        lacked_script = task.setup.flow.is_known and not self.had_script
        return self.is_settled and not lacked_script and len(task.logs) <= self.logs and len(steps) == self.steps


class Record(Struct, frozen=True):
    rules: int  # a digest of the rules that the logs were read by
    tasks: dict[str, Known]


class KnownReadings:
    """Every method that awaits raises HostError when the home is full or hung."""

    def __init__(self, cluster: Cluster) -> None:
        self._store = cluster.store
        self._rules = zlib.crc32(ascii((EDITION, RULES, programs(), cluster.config.logs)).encode())
        self._unsaved: dict[str, dict[str, Known]] = defaultdict(dict)  # by record, and by task

    async def recall(self, tasks: Sequence[Task]) -> dict[str, Known]:
        """Return what is known of these very attempts, by task id."""
        records = await self._read({_key(task) for task in tasks})
        found = ((task, records.get(_key(task), {}).get(task.id)) for task in tasks)
        return {task.id: known for task, known in found if known and known.is_about(task)}

    def note(self, task: Task, steps: Sequence[Task], reading: Reading, *, is_settled: bool) -> None:
        had_script = task.setup.flow.is_known
        known = Known(task.started, task.state, reading, len(task.logs), len(steps), had_script, is_settled)
        self._unsaved[_key(task)][task.id] = known

    async def save(self) -> None:
        unsaved = self._unsaved
        self._unsaved = defaultdict(dict)
        stored = await self._read(unsaved)
        changed = {key: tasks for key, tasks in unsaved.items() if stored.get(key, {}) | tasks != stored.get(key)}
        records = {key: Record(self._rules, stored.get(key, {}) | tasks) for key, tasks in changed.items()}
        await self._store.write("readings", records)

    async def _read(self, keys: Iterable[str]) -> dict[str, dict[str, Known]]:
        records = await self._store.read("readings", Record, keys)
        return {key: record.tasks for key, record in records.items() if record.rules == self._rules}


def _key(task: Task) -> str:
    return f"{task.job_id}-{(task.index or 0) // TASKS_PER_RECORD}"
