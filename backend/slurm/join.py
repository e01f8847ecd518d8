"""Joins all that squeue and sacct have said about one job id into a Job."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import structs

from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.slurm.logpaths import Naming, Patterns, step_with_logs, with_logs

_RANGE = "the pending range"  # its id changes with every task that starts
_ROW_ORDER = (Phase.RUNNING, Phase.PENDING, Phase.FAILED, Phase.UNKNOWN, Phase.CANCELLED, Phase.COMPLETED)
# What only one of the two commands prints.
_EITHER = (
    "reason",
    "restarts",
    "throttle",
    "command",
    "submit_line",
    "comment",
    "stdout_pattern",
    "stderr_pattern",
    "gpus",
)


class JobRecords:
    """The controller is right about what it still has; the latest record stands in for the rest."""

    def __init__(self) -> None:
        self.patterns: Patterns | None = None
        self.throttle: int | None = None
        self._live: list[Task] = []
        self._latest: dict[str, Task] = {}
        self._earlier: dict[tuple[str, float | None], Task] = {}
        self._job: Job | None = None

    def set_live(self, tasks: list[Task]) -> bool:
        """Take squeue's rows, and tell whether they differ from the last ones."""
        if tasks == self._live:
            return False
        self._live, self._job = tasks, None
        for task in tasks:
            self.note(structs.replace(task, queued=False))
        return True

    def set_patterns(self, patterns: Patterns) -> None:
        self.patterns, self._job = patterns, None

    def note(self, task: Task) -> None:
        key = _RANGE if task.count > 1 and task.active else task.id
        known = self._latest.get(key)
        if known and key != _RANGE:
            if (task.submitted or 0) < (known.submitted or 0):
                older = self._earlier.get((key, task.submitted))
                self._earlier[key, task.submitted] = _merged(older, task) if older else task
                self._job = None
                return
            if task.submitted == known.submitted:
                task = _merged(known, task)
            else:
                self._earlier[key, known.submitted] = known
        if task != known:
            self._latest[key], self._job = task, None
            self.throttle = task.throttle or self.throttle
            if task.stdout_pattern and task.step is None and not (self.patterns and known and known.started):
                self.patterns = Patterns(task.stdout_pattern, task.stderr_pattern, task.name)

    def job(self, naming: Naming, min_job_age: float) -> Job:
        if not self._job:
            self._forget_namesakes(min_job_age)
            self._job = self._join(naming)
        return self._job

    def _join(self, naming: Naming) -> Job:
        tasks = sorted(self._tasks(), key=lambda task: task.index or 0)
        current = {task.id: with_logs(task, self.patterns, naming) for task in tasks}
        steps = [
            step_with_logs(step if parent.active or not step.active else _lost(step), parent, naming)
            for step in self._latest.values()
            if step.step is not None
            and (parent := current.get(step.parent_id))
            and parent.started is not None
            and (step.started or 0) >= parent.started - 1
        ]
        superseded = (
            task
            for task in chain(self._earlier.values(), self._latest.values())
            if task.step is None
            and task.started
            and not (task.id in current and current[task.id].started == task.started)
        )
        attempts = [with_logs(task, self.patterns, naming) for task in sorted(superseded, key=lambda t: t.started or 0)]
        tally: Counter[Phase] = Counter()
        for task in tasks:
            tally[task.phase] += task.count
        lead = next(task for phase in _ROW_ORDER if tally[phase] for task in tasks if task.phase is phase)
        return Job(
            id=lead.job_id,
            name=lead.name,
            state=lead.state,
            phase=lead.phase,
            submitted=min(task.submitted or 0 for task in chain(tasks, attempts)),
            tasks=tuple(current.values()),
            steps=tuple(sorted(steps, key=lambda step: (step.index or 0, step.step))),
            attempts=tuple(attempts),
            tally=dict(tally),
            throttle=self.throttle,
        )

    def _tasks(self) -> Iterator[Task]:
        """Each task once: from the queue, else from its own record, else from a range that held it."""
        live = [self._with_submit_line(task) for task in self._live]
        records = [task for task in self._latest.values() if task.step is None]
        if not any(task.spans for task in chain(live, records)):
            yield live[0] if live else _lost(records[0]) if records[0].active else records[0]
            return
        # Once cancelled, an array's waiting tasks show in squeue as a plain job with the array's id.
        remainder = next((task for task in chain(live, records) if not task.spans and not task.active), None)
        records.sort(key=lambda task: (task.count > 1, task.active))
        covered: set[int] = set()
        for task in chain(live, records):
            if task.count > 1 and task.active and not task.queued:
                if remainder:
                    task = structs.replace(task, state=remainder.state, phase=remainder.phase, ended=remainder.ended)
                elif live:
                    continue  # tasks cancelled out of a range leave no record at all
            if fresh := [index for index in task.indices if index not in covered]:
                covered.update(fresh)
                task = task if len(fresh) == task.count else task.narrowed(fresh)
                yield _lost(task) if task.active and not task.queued else task

    def _with_submit_line(self, task: Task) -> Task:
        records = chain([self._latest.get(task.id)], self._latest.values())
        line = next((r.submit_line for r in records if r and r.submit_line and r.step is None), "")
        return structs.replace(task, submit_line=line)

    def _forget_namesakes(self, min_job_age: float) -> None:
        """Drop the records of older jobs that had this id.

        A later submit time is a requeue, unless the controller says otherwise or had forgotten the id by then.
        """
        records = [task for task in chain(self._latest.values(), self._earlier.values()) if task.step is None]
        born = max((t.submitted or 0 for t in self._live if not t.restarts and t.count == 1), default=0)
        remembered_until = 0.0
        for task in sorted(records, key=lambda task: task.submitted or 0):
            if min_job_age and (task.submitted or 0) > remembered_until and not task.restarts:
                born = max(born, task.submitted or 0)
            remembered_until = max(remembered_until, (task.ended or float("inf")) + min_job_age + 120)
        if stale := [task for task in records if (task.submitted or 0) < born and (task.ended or 0) <= born]:
            self._drop(stale)

    def _drop(self, stale: Iterable[Task]) -> None:
        queued = {(task.id, task.submitted) for task in self._live}
        gone = {(task.id, task.submitted) for task in stale} - queued
        self._latest = {key: task for key, task in self._latest.items() if (task.id, task.submitted) not in gone}
        self._earlier = {key: task for key, task in self._earlier.items() if key not in gone}


def _merged(known: Task, update: Task) -> Task:
    """Two records of one attempt. An end is final: accounting lags, and later rewrites a failure to REQUEUED."""
    main, other = (known, update) if not known.active and update.active else (update, known)
    gaps = {field: getattr(other, field) for field in _EITHER if not getattr(main, field)}
    if other.active:
        gaps.pop("reason", None)  # why it waited is not why it ended
    return structs.replace(
        main, **gaps, batch=known.batch and update.batch, requeueable=known.requeueable and update.requeueable
    )


def _lost(task: Task) -> Task:
    return structs.replace(task, state="UNKNOWN", phase=Phase.UNKNOWN, reason="", expected_start=None)
