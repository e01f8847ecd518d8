"""Decides which events the monitor announces, and when. Many tasks failing alike make one announcement."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator
from math import inf

from msgspec import structs

from svigil.backend.events.detect import event_of, finished, merged, summarise, take_events, take_lines
from svigil.backend.model.events import Event, Incident, Kind
from svigil.backend.model.ids import job_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome

GATHER = 3  # seconds for a failure's siblings to follow, and for their logs to be read
WARM_UP = 20  # warnings that appear this soon after the start are about the past
LOOK_BACK = 900  # an end that is older has been told, unless an outage held it up
WARNINGS = ("stalled", "will_time_out", "never_starts", "held", "idle", "ending")
Likeness = tuple[str, Kind, str | None]


class Announcer:
    def __init__(self, quiet_for: float, since: float | None = None) -> None:
        """Ends are news from `since` on, or else from the first snapshot."""
        self._quiet_for = quiet_for
        self._since = since
        self._began: float | None = None
        self._horizon = self._cut_at = self._considered_at = 0.0
        self._jobs: dict[str, tuple[Job, Job]] = {}  # each as it came, and cut down to what may be news
        self._followed: tuple[Job, ...] = ()
        self._lively: list[tuple[Job, Job]] = []  # those of them of which something is left
        self._marks: dict[str, dict[str, int]] = defaultdict(dict)
        self._noticed_at: dict[str, float] = {}
        self._told_at: dict[Likeness, float] = {}
        self._held: dict[Likeness, list[Event]] = defaultdict(list)

    def consider(self, snapshot: Snapshot) -> list[Event]:
        queue = snapshot.queue
        now = snapshot.taken_at
        if queue.polled_at is None:
            return []
        if self._began is None:
            self._began = int(now)
            self._horizon = int(self._since or now)
        if not queue.outage and not queue.accounting_outage:
            stride = 2 * min(max(1, now - self._considered_at), 5)  # after an outage it catches up only slowly
            self._horizon = max(self._horizon, min(self._horizon + stride, now - LOOK_BACK))
        self._considered_at = now
        self._follow(snapshot.jobs)
        events = [event for whole, recent in self._lively for event in self._ripe(snapshot, whole, recent)]
        for event in (*events, *self._warnings(snapshot)):
            self._held[event.job, event.kind, event.cause].append(event)
        return list(self._released(now))

    def _follow(self, jobs: tuple[Job, ...]) -> None:
        earlier = self._jobs if self._horizon < self._cut_at + 60 else {}
        if earlier and jobs is self._followed:
            return
        self._followed = jobs
        self._jobs = {}
        self._cut_at = self._cut_at if earlier else self._horizon
        for job in jobs:
            if (known := earlier.get(job.id)) and known[0] is job:
                self._jobs[job.id] = known
            else:
                tasks, steps, attempts = map(self._recent, (job.tasks, job.steps, job.attempts))
                recent = structs.replace(job, tasks=tasks, steps=steps, attempts=attempts)
                failed_steps = self._recent(job.earlier_failed_steps)
                self._jobs[job.id] = job, structs.replace(recent, earlier_failed_steps=failed_steps)
        for job_id in self._marks.keys() - self._jobs.keys():
            del self._marks[job_id]
            self._noticed_at.pop(job_id, None)
        self._lively = [(whole, recent) for whole, recent in self._jobs.values() if recent.tasks or recent.attempts]

    def _recent(self, tasks: tuple[Task, ...]) -> tuple[Task, ...]:
        horizon = self._horizon
        return tuple([task for task in tasks if (task.ended or 0) >= horizon or task.phase is Phase.RUNNING])

    def _ripe(self, snapshot: Snapshot, whole: Job, recent: Job) -> list[Event]:
        self._pass_over_old_lines(snapshot, recent)
        queue = snapshot.queue
        marks = ChainMap[str, int]({}, self._marks[whole.id])
        events = take_events(snapshot, recent, marks)
        if not whole.active and not queue.outage:
            end = f"finished {max(task.ended or 0 for task in recent.tasks + recent.attempts):.0f}"
            if end not in marks and queue.is_settled(whole) and not snapshot.tally(whole)[Outcome.UNCHECKED]:
                marks[end] = 1
                summary = summarise(snapshot, whole)
                # Where nothing completed, the failures have said it all.
                events += [finished(whole, summary)] if summary.succeeded or summary.doubtful else []
        if events:
            noticed_at = self._noticed_at.setdefault(whole.id, snapshot.taken_at)
            # An error line is often a task's last act, which only the next poll can tell.
            needs_poll = all(event.kind is Kind.ERRORS for event in events) and not queue.outage
            if snapshot.taken_at < noticed_at + GATHER or (needs_poll and (queue.polled_at or 0) < noticed_at):
                return []
        self._noticed_at.pop(whole.id, None)
        self._marks[whole.id].update(marks.maps[0])
        return events

    def _pass_over_old_lines(self, snapshot: Snapshot, job: Job) -> None:
        """What the first read of a running task's log finds was there before the monitor, if the task was."""
        marks = self._marks[job.id]
        parents = {task.id: task for task in job.tasks}
        for task in job.tasks + job.steps:
            is_old = task.active and (task.started or inf) < (self._began or 0)
            if is_old and f"read {task.id}" not in marks and snapshot.reading(task).moved_at:
                marks[f"read {task.id}"] = 1
                take_lines(task, parents, snapshot.reading(task), marks)

    def _warnings(self, snapshot: Snapshot) -> Iterator[Event]:
        for concern in snapshot.concerns:
            for task_id in concern.task_ids if concern.kind in WARNINGS else ():
                job_id = job_of(task_id)
                key = f"{concern.kind} {task_id}"
                if job_id in self._jobs and key not in self._marks[job_id]:
                    self._marks[job_id][key] = 1
                    job = self._jobs[job_id][0]
                    began = self._began or 0
                    if job.submitted >= began or snapshot.taken_at > began + WARM_UP:
                        name = next((step.name for step in job.steps if step.id == task_id), job.name)
                        incident = Incident(id=task_id, name=name)
                        yield event_of(Kind.WARNING, job, concern.title, incident, concern.kind, concern.note)

    def _released(self, now: float) -> Iterator[Event]:
        self._told_at = {key: at for key, at in self._told_at.items() if now < at + self._quiet_for}
        for key in list(self._held):
            job, kind, cause = key
            if kind is Kind.ERRORS and cause and (job, Kind.FAILED, cause) in self._told_at:
                del self._held[key]  # these tasks are about to fail like their siblings
            elif key not in self._told_at or kind is Kind.FINISHED:
                events = self._held.pop(key)
                self._told_at[key] = now
                yield from merged(structs.replace(event, title=events[0].title) for event in events)
