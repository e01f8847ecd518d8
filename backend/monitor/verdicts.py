"""Keeps every task's verdict current, by judging again only those whose evidence has changed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from svigil.backend.diagnosis.judge import NO_LINEAGE, Circumstances, Evidence, beside_its_job, judge
from svigil.backend.evidence.log_schedule import LogSchedule
from svigil.backend.model.ids import job_of
from svigil.backend.model.jobs import Task
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.reading import Reading
from svigil.backend.model.verdict import BY_RECORD, Outcome, Verdict


class Verdicts:
    """`by_task` and `recounts` are replaced and never changed, so another thread may hold them."""

    def __init__(self, schedule: LogSchedule, reading: Callable[[str], Reading]) -> None:
        self.by_task: Mapping[str, Verdict] = {}
        self.recounts: Mapping[str, Counter[Outcome]] = {}  # by job: what its verdicts add to Slurm's counts
        self.circumstances: Mapping[str, Circumstances] = {}  # by task
        self._schedule = schedule
        self._reading = reading
        self._lineage = NO_LINEAGE
        self._stale: set[str] = set()
        self._recounted: dict[str, Mapping[Outcome, int]] = {}  # by task: its part in those
        self._furthest: dict[str, float] = {}  # by array: the largest share of its loop that a task has done
        self._short: dict[str, set[str]] = defaultdict(set)  # by array: the tasks whose verdict depends on that

    def reconsider(self, task_id: str) -> None:
        """Note that a task's record or its reading has changed, or that it is gone."""
        self._stale.update((task_id, task_id.partition(".")[0]))

    def set_lineage(self, lineage: Lineage) -> None:
        if lineage != self._lineage:
            related = {*self._lineage.jobs, *lineage.jobs} & self._schedule.jobs.keys()
            self._stale.update(task.id for job_id in related for task in self._schedule.jobs[job_id].cells)
            self._lineage = lineage

    def set_circumstances(self, new: Mapping[str, Circumstances]) -> list[str]:
        """Return the tasks for which they have changed."""
        old = self.circumstances
        changed = [each for each in new.keys() | old.keys() if new.get(each) != old.get(each)]
        self._stale.update(each for each in changed if each in self._schedule.tasks)
        self.circumstances = new
        return changed

    def update(self) -> dict[str, Verdict | None]:
        """Return the verdicts that were given anew, with None for a task that is gone."""
        self._note_progress([*self._stale])
        tasks = {task_id: self._schedule.tasks.get(task_id) for task_id in self._stale}
        self._stale = set()
        jobs = [task for task in tasks.values() if task and task.step is None]
        steps = (step for task in jobs for step in self._schedule.steps_of(task) if step.id in self._schedule.tasks)
        tasks |= {step.id: step for step in steps}
        given = {task_id: self._judge(task) if task else None for task_id, task in tasks.items()}
        for step in (task for task in tasks.values() if task and task.step is not None):
            if (own := given[step.id]) and (of_job := given.get(step.parent_id)):
                given[step.id] = beside_its_job(step, own, of_job, self.circumstances.get(step.parent_id))
        kept = {
            task_id: verdict
            for task_id, verdict in given.items()
            if verdict and (task := tasks[task_id]) and verdict != BY_RECORD[task.phase]
        }
        if any(self.by_task.get(task_id) != kept.get(task_id) for task_id in given):
            by_task = {**self.by_task, **kept}
            for task_id in given.keys() - kept.keys():
                by_task.pop(task_id, None)
            self.by_task = by_task
        self._recount(tasks, given)
        return given

    def _judge(self, task: Task) -> Verdict:
        own_steps = self._schedule.steps_of(task) if task.step is None else ()
        steps = [(step, self._reading(step.id)) for step in own_steps]
        furthest = self._furthest.get(task.job_id, 0)
        evidence = Evidence(self._reading(task.id), steps, furthest, self.circumstances.get(task.id))
        return judge(task, evidence, self._lineage)

    def _note_progress(self, task_ids: Iterable[str]) -> None:
        for task_id in task_ids:
            reading = self._reading(task_id)
            job_id = job_of(task_id)
            if job_id not in self._schedule.jobs:
                self._furthest.pop(job_id, None)
                self._short.pop(job_id, None)
            elif reading.trace and self._schedule.jobs[job_id].is_array:
                if reading.shortfall:
                    self._short[job_id].add(task_id)
                if (share := reading.trace.latest.fraction or 0) > self._furthest.get(job_id, 0):
                    self._furthest[job_id] = share
                    self._stale |= self._short[job_id]

    def _recount(self, tasks: Mapping[str, Task | None], given: Mapping[str, Verdict | None]) -> None:
        jobs = self._schedule.jobs
        changes: dict[str, Counter[Outcome]] = defaultdict(Counter)
        for task_id, verdict in given.items():
            task = tasks[task_id]
            before = self._recounted.pop(task_id, None)
            now = None
            # A step is counted only where it is all that is followed of its job.
            if task and verdict and (task.step is None or jobs[task.job_id].tasks[0].step is not None):
                by_record = BY_RECORD[task.phase].outcome
                if verdict.outcome is not by_record:
                    now = self._recounted[task_id] = _recount(by_record, verdict.outcome, task.count)
            if before != now:
                changes[job_of(task_id)].subtract(before or {})
                changes[job_of(task_id)].update(now or {})
        if changes:
            recounts = {job_id: own for job_id, own in self.recounts.items() if job_id in jobs}
            for job_id in changes.keys() & jobs.keys():
                changes[job_id].update(recounts.get(job_id, {}))
                recounts[job_id] = changes[job_id]
            self.recounts = recounts


@cache  # so that a hundred thousand tasks share a few
def _recount(by_record: Outcome, outcome: Outcome, count: int) -> Mapping[Outcome, int]:
    return {by_record: -count, outcome: count}
