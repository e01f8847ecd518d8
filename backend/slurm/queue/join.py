"""Joins all that squeue and sacct have said about one job id into a Job. Only what changed is worked out again."""

import re
from bisect import insort
from collections import Counter, defaultdict
from itertools import chain
from operator import attrgetter
from typing import TypeVar

from msgspec import structs

from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.slurm.queue.log_paths import Naming, Patterns, step_with_logs, with_logs
from svigil.backend.slurm.queue.ranges import Ranges
from svigil.backend.slurm.queue.reused_ids import ReusedIds
from svigil.backend.slurm.queue.task_records import TaskRecords

T = TypeVar("T")
PLAIN = -1  # the index of a job that is no array
_RANGES = -2  # stands for the index of all that has none of its own
_NODE = re.compile(r"%\d*N")
_ROW_ORDER = (Phase.RUNNING, Phase.PENDING, Phase.FAILED, Phase.UNKNOWN, Phase.CANCELLED, Phase.COMPLETED)


class JobRecords:
    def __init__(self, min_job_age: float, reused_ids: ReusedIds | None = None) -> None:
        self.patterns: Patterns | None = None
        self.patterns_sought = False
        self.names_nodes = False  # a pattern has %N
        self.rows: list[Task] = []  # squeue's
        self.last_seen = 0.0  # when it ended or, where that is unknown, the latest that it can have ended
        self.owed: dict[int, float] = {}  # by index, the ends that accounting has yet to record
        self.launched = False
        self._min_job_age = min_job_age or float("inf")
        self._polled_at = 0.0  # the last poll, until one that found it gone
        self._noted_at = 0.0  # when it was first heard of
        self._accounted_until = 0.0
        self._ranges_lost_at: dict[str, float] = {}
        self._naming: Naming | None = None
        self._submit_line = ""
        self._throttle: int | None = None
        self._runs: dict[int, TaskRecords] = defaultdict(TaskRecords)
        self._ranges = Ranges()
        self._reused_ids = reused_ids or ReusedIds(min_job_age)
        # What the Job is made of, by index, and the indices for which that is out of date.
        self._tasks: dict[int, Task] = {}
        self._steps: dict[int, list[Task]] = {}
        self._attempts: dict[int, list[Task]] = {}
        self._earlier_failed_steps: dict[int, list[Task]] = {}
        self._stale: set[int] = set()
        self._job: Job | None = None

    def facing(self, rows: list[Task], now: float) -> "JobRecords":
        """The records that these rows belong in: these, or new ones if the id has passed to another job."""
        self._noted_at = self._noted_at or now
        if rows == self.rows:
            return self
        self._reused_ids.consider(self.rows, self._polled_at)
        return JobRecords(self._min_job_age, self._reused_ids) if self._reused_ids.consider(rows, now) else self

    def set_live(self, rows: list[Task], now: float) -> bool:
        """Take squeue's rows, and tell whether they differ from the last ones."""
        watched = bool(rows) and now - self._polled_at < self._min_job_age
        if rows or self.rows:
            self._polled_at = now
        if rows == self.rows:
            return False
        earlier = {index_of(row): row for row in self.rows if row.count == 1}
        singles = {index_of(row): row for row in rows if row.count == 1}
        for index in earlier.keys() - singles.keys():
            self._runs[index].live = None
            self._stale.add(index)
        for index, row in singles.items():
            if row != earlier.get(index):
                runs = self._runs[index]
                self._learn(row)
                runs.live = row
                runs.note(row)
                self._stale.add(index)
        ranges = [row for row in rows if row.count > 1]
        for row in ranges:
            self._learn(row)
        self._stale |= self._ranges.set_live(ranges, singles, now if watched else None) & self._runs.keys()
        self.rows = rows
        self._job = None
        return True

    def note(self, record: Task) -> None:
        """Take a row of accounting's."""
        if (record.submitted or 0) < self._reused_ids.born:
            return
        if record.step is None:
            self._learn(record)
            self._accounted_until = max(self._accounted_until, record.ended or 0)
        else:
            self.names_nodes |= bool(_NODE.search(record.stdout_pattern + record.submit_line))
        if record.count > 1:
            if self._ranges.note(record):
                self._job = None
        elif self._runs[index_of(record)].note(record):
            self._stale.add(index_of(record))
            self._owe_ranges(list(self._ranges_lost_at))

    def set_patterns(self, patterns: Patterns) -> None:
        if self.patterns and self.patterns.name == patterns.name:
            latest = max(self.patterns.last_named_start, patterns.last_named_start)
            patterns = structs.replace(patterns, last_named_start=latest)
        if patterns != self.patterns:
            self.patterns = patterns
            self.names_nodes |= bool(_NODE.search(patterns.stdout + patterns.stderr))
            self._redo()

    def job(self, naming: Naming) -> Job | None:
        """The same object for as long as nothing changes. None while only steps are known."""
        if naming != self._naming:
            self._naming = naming
            self._redo()
        while self._stale:
            self._refresh(self._stale.pop(), naming)
        self._job = self._job or self._join(naming)
        return self._job

    def _learn(self, row: Task) -> None:
        """What one row tells of the whole job."""
        self._throttle = (row.throttle if row.queued else self._throttle or row.throttle) or self._throttle
        if row.submit_line and not self._submit_line:
            self._submit_line = row.submit_line
            self._redo()
        if row.stdout_pattern and not (self.patterns and self.launched):
            name = self.patterns.name if self.patterns else row.name
            self.set_patterns(Patterns(row.stdout_pattern, row.stderr_pattern, name))
        if self.patterns and row.name == self.patterns.name and (row.started or 0) > self.patterns.last_named_start:
            self.patterns = structs.replace(self.patterns, last_named_start=row.started)  # no other task's log moves
        self.launched |= row.started is not None

    def _redo(self) -> None:
        self._stale.update(self._runs)
        self._job = None

    def _refresh(self, index: int, naming: Naming) -> None:
        runs = self._runs[index]
        if index in self._ranges.waiting and not runs.live:
            runs.fold()
        task = runs.current
        steps = []
        attempts = [with_logs(attempt, self.patterns, naming) for attempt in runs.attempts(task)]
        if task:
            task = with_logs(self._with_submit_line(task), self.patterns, naming)
            steps = [step_with_logs(step, task, naming) for step in runs.steps_of(task)]
        owed = task and not task.active and not task.elsewhere and (task.started or task.phase is Phase.UNKNOWN)
        if task and owed and (runs.accounted != task.submitted or any(s.phase is Phase.UNKNOWN for s in steps)):
            self.owed.setdefault(index, task.ended or self._polled_at or self._noted_at)
        else:
            self.owed.pop(index, None)
        changes = _put(self._tasks, index, task), _put(self._steps, index, steps), _put(self._attempts, index, attempts)
        failed_steps = [
            step_with_logs(step, attempt, naming) for attempt in attempts for step in runs.failed_steps_of(attempt)
        ]
        if any((*changes, _put(self._earlier_failed_steps, index, failed_steps))):
            self._job = None

    def _owe_ranges(self, lost: list[str]) -> None:
        """Accounting gets ends in their order. Once it has a later one, nothing more will come for these."""
        now = self._polled_at or self._noted_at
        self._ranges_lost_at = {task_id: self._ranges_lost_at.get(task_id, now) for task_id in lost}
        self.owed.pop(_RANGES, None)
        if (latest := max(self._ranges_lost_at.values(), default=0)) > self._accounted_until:
            self.owed[_RANGES] = latest

    def _with_submit_line(self, task: Task) -> Task:
        return task if task.submit_line else structs.replace(task, submit_line=self._submit_line)

    def _join(self, naming: Naming) -> Job | None:
        indices = sorted(self._tasks)
        remainder = None
        unknown = list[str]()
        if indices[:1] == [PLAIN] and (len(indices) > 1 or self._ranges):
            remainder = self._tasks[indices.pop(0)]
        tasks = list(map(self._tasks.__getitem__, indices))
        tally = Counter(map(attrgetter("phase"), tasks))
        for task in self._ranges.tasks(self._tasks, remainder, queued=bool(self.rows)):
            task = structs.replace(task, submitted=self._reused_ids.submitted)  # not that of a requeued task in it
            insort(tasks, with_logs(self._with_submit_line(task), self.patterns, naming), key=index_of)
            tally[task.phase] += task.count
            if task.phase is Phase.UNKNOWN:
                unknown.append(task.id)
        self._owe_ranges(unknown)
        if not tasks:
            return None
        phase = next(phase for phase in _ROW_ORDER if tally[phase])
        lead = next(task for task in tasks if task.phase is phase)
        if not lead.active:
            self.last_seen = max(filter(None, map(attrgetter("ended"), tasks)), default=0)
            if tally[Phase.UNKNOWN]:
                lost = (task for task in tasks if task.phase is Phase.UNKNOWN)
                bound = max((task.started or task.submitted or 0) + (task.time_limit or 0) for task in lost)
                self.last_seen = max(self.last_seen, self._polled_at or bound)
        return Job(
            id=lead.job_id,
            name=lead.name,
            state=lead.state,
            phase=phase,
            submitted=self._reused_ids.submitted,
            tasks=tuple(tasks),
            steps=tuple(chain.from_iterable(map(self._steps.__getitem__, sorted(self._steps)))),
            attempts=tuple(sorted(chain.from_iterable(self._attempts.values()), key=attrgetter("started"))),
            earlier_failed_steps=tuple(chain.from_iterable(self._earlier_failed_steps.values())),
            tally=dict(tally),
            throttle=self._throttle,
        )


def _put(parts: dict[int, T], index: int, part: T | None) -> bool:
    """Whether that changed anything. An equal part is left in place, so that it keeps its identity."""
    if not part:
        return parts.pop(index, None) is not None
    if changed := part != parts.get(index):
        parts[index] = part
    return changed


def index_of(task: Task) -> int:
    return task.spans[0][0] if task.spans else PLAIN
