"""Shares what svigil sees of running tasks between the user's instances, and keeps it for after their end.

A log with no clock tells neither how long its pauses were, nor when its last line came before Slurm's notice.
"""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import structs

from svigil.backend.diagnosis.own_lines import last_own_line, last_own_offset, notice_in
from svigil.backend.diagnosis.rhythm import rhythm_of
from svigil.backend.logs.log import Log, main_log
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.observations import LastLine, Observed, Siblings
from svigil.backend.model.roles import Service
from svigil.backend.model.units import MINUTE
from svigil.backend.store import JobShelf, Store

OBSERVED = JobShelf("observed", dict[str, Observed])  # by task
MOST_LOGS = 4  # of one task. Slurm's own come first, and only those are touched by its notice.
TELLING_PAUSE = 20  # seconds; a shorter one changes no threshold
SHARE_EVERY = 30  # seconds
FEWEST_SIBLINGS = 2


class Observations:
    """`recall` and `save` raise HostError when the home is full or hung."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._jobs: Mapping[str, Job] = {}
        self._known: dict[str, dict[str, Observed]] = {}  # by job, and by task
        self._stored: dict[str, dict[str, Observed]] = {}
        self._unsaved: set[str] = set()  # job ids
        self._recalled_at: dict[str, float] = {}
        self._saved_at = 0.0
        self._siblings: dict[str, Siblings] = {}

    def set_jobs(self, whole_jobs: Sequence[Job]) -> None:
        self._jobs = {job.id: job for job in whole_jobs}
        self._siblings = {}
        for job_id in (self._known.keys() | self._recalled_at.keys()) - self._jobs.keys():
            for by_job in (self._known, self._stored, self._recalled_at):
                by_job.pop(job_id, None)

    def of(self, task: Task) -> Observed:
        known = self._known.get(task.job_id, {}).get(task.id)
        return known if known and known.started == task.started else Observed(started=task.started)

    def siblings_of(self, task: Task) -> Siblings:
        if not task.spans or task.step is not None or task.job_id not in self._jobs:
            return Siblings()
        if task.job_id not in self._siblings:
            runs = [each.elapsed(0) for each in self._jobs[task.job_id].tasks if each.phase is Phase.COMPLETED]
            seen = [each for task_id, each in self._known.get(task.job_id, {}).items() if "." not in task_id]
            self._siblings[task.job_id] = Siblings(
                longest_pause=max((each.longest_pause for each in seen), default=0),
                epoch_pause=max((each.epoch_pause for each in seen if each.epoch_pause is not None), default=None),
                longest_run=max(runs) if len(runs) >= FEWEST_SIBLINGS else None,
            )
        return self._siblings[task.job_id]

    def note(self, task: Task, logs: Sequence[Log], moved_at: float, now: float, *, is_idle: bool) -> None:
        """Take what a task's logs show now."""
        before = self.of(task)
        rhythm = rhythm_of(task, logs, task.elapsed(moved_at), before.longest_pause, Siblings())
        last_lines = dict(before.last_lines)
        for log in dict.fromkeys(filter(None, [*logs[:MOST_LOGS], main_log(logs)])) if task.active else ():
            seen = last_lines.get(log.path)
            offset = last_own_offset(log)
            # The queue lags, so the notice may be there already.
            if log.spoke_at and last_own_line(log) and not notice_in(log) and not (seen and seen.offset == offset):
                last_lines[log.path] = LastLine(offset, log.spoke_at)
        observed = Observed(
            started=task.started,
            longest_pause=rhythm.longest_pause if rhythm.gap else 0,  # until its loop moves, it is starting up
            epoch_pause=rhythm.epoch_pause if task.active else before.epoch_pause,
            last_lines=last_lines,
            was_idle=is_idle or (before.was_idle and last_lines == before.last_lines),
            service=before.service,
        )
        if last_lines or observed.longest_pause >= TELLING_PAUSE:
            self._known.setdefault(task.job_id, {})[task.id] = observed
            if _is_news(task, observed, self._stored.get(task.job_id, {}).get(task.id), now):
                self._unsaved.add(task.job_id)

    async def recall(self, tasks: Iterable[Task], now: float) -> None:
        """Learn what other instances have seen of these tasks' jobs, unless that was just done."""
        await self._read({t.job_id for t in tasks if now - self._recalled_at.get(t.job_id, 0) >= SHARE_EVERY}, now)

    async def save(self, now: float, *, at_once: bool) -> None:
        if not self._unsaved or not (at_once or now - self._saved_at >= SHARE_EVERY):
            return
        self._saved_at = now
        job_ids = self._unsaved
        self._unsaved = set()
        await self._read(job_ids, now)
        records = {job_id: dict(self._known[job_id]) for job_id in job_ids & self._known.keys() & self._jobs.keys()}
        await OBSERVED.write(self._store, [(self._jobs[job_id], record) for job_id, record in records.items()])
        self._stored |= records

    async def _read(self, job_ids: set[str], now: float) -> None:
        jobs = [self._jobs[job_id] for job_id in job_ids & self._jobs.keys()]
        self._recalled_at |= {job.id: now for job in jobs}
        for job_id, stored in (await OBSERVED.read(self._store, jobs) if jobs else {}).items():
            self._stored[job_id] = stored
            known = self._known.setdefault(job_id, {})
            known |= {task_id: _merged(known.get(task_id), theirs) for task_id, theirs in stored.items()}
        for job in jobs:
            self._siblings.pop(job.id, None)


async def share_service(store: Store, job: Job, task: Task, service: Service) -> None:
    """Tell every instance of the server that a look inside the task has found."""
    stored = (await OBSERVED.read(store, [job])).get(job.id, {})
    observed = _merged(stored.get(task.id), Observed(started=task.started, service=service))
    await OBSERVED.write(store, [(job, stored | {task.id: observed})])


def _merged(ours: Observed | None, theirs: Observed) -> Observed:
    if not ours or ours.started != theirs.started:
        return ours if ours and (ours.started or 0) > (theirs.started or 0) else theirs
    later = max(ours, theirs, key=lambda each: (each.wrote_at, each.was_idle))
    longest_pause = max(ours.longest_pause, theirs.longest_pause)
    return structs.replace(later, longest_pause=longest_pause, service=theirs.service or ours.service)


def _is_news(task: Task, observed: Observed, stored: Observed | None, now: float) -> bool:
    """Whether it could change a verdict. This keeps the writes down to about ten in the life of a healthy task."""
    stored = stored if stored and stored.started == observed.started else Observed(started=observed.started)
    if observed.longest_pause >= max(TELLING_PAUSE, 1.2 * stored.longest_pause):
        return True
    if task.elapsed(now) < MINUTE or observed == stored:
        return False
    if not task.active:
        return task.phase is not Phase.COMPLETED and observed.last_lines != stored.last_lines
    if task.spans and observed.epoch_pause is not None and stored.epoch_pause is None:
        return True
    if now - observed.wrote_at >= max(MINUTE, 2 * observed.longest_pause, task.elapsed(now) / 20):
        return (observed.last_lines, observed.was_idle) != (stored.last_lines, stored.was_idle)
    return observed.wrote_at - stored.wrote_at >= (task.time_limit or float("inf")) / 10
