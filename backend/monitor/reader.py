"""Reads the logs of a queue's tasks, and says what they mean."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.diagnosis.environment import with_environment_advice
from svigil.backend.diagnosis.root_cause import diagnose
from svigil.backend.errors import HostError
from svigil.backend.evidence.cpu_time import Activities
from svigil.backend.evidence.idle_allocations import Allocations
from svigil.backend.evidence.log_ends import LogEnds
from svigil.backend.evidence.log_schedule import (
    CROWD,
    ENDED_PER_TICK,
    FEW_LOGS,
    FILES_PER_TASK,
    FILES_PER_TICK,
    REST,
    UNWATCHED_SKIM,
    Followed,
    LogSchedule,
    Turn,
)
from svigil.backend.evidence.other_logs import Leads
from svigil.backend.evidence.submitit_results import Results
from svigil.backend.forecast.estimates import Estimates
from svigil.backend.logs.log import Log
from svigil.backend.logs.scanner import Scanner, Visit
from svigil.backend.model.findings import Concern
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.progress import Estimate
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.snapshot import Queue
from svigil.backend.monitor.gpu_spin import Spins
from svigil.backend.monitor.needs_you.concerns import Concerns
from svigil.backend.monitor.needs_you.troubles import trouble_of
from svigil.backend.monitor.reading import HINT_WORDS, LATE_FILE, Surroundings, abridged, reading_of
from svigil.backend.trackers.tracker import RunTracker

TICK_PATIENCE = 0.8  # seconds; work that takes longer goes on in the background
SEARCH_PATIENCE = 60  # seconds that `read_all` gives to the middles of large logs
SHARED_BUDGET = 3 << 19  # bytes of text for one round's logs, from which progress is read
LEAST_BUDGET = 24 << 10
FULL_BUDGET = 256 << 10


class Reader:
    """`readings` and `concerns` are replaced and never changed, so another thread may hold them."""

    def __init__(self, cluster: Cluster) -> None:
        self.readings: Mapping[str, Reading] = {}
        self.concerns: tuple[Concern, ...] = ()
        self.estimates = Estimates(cluster)
        self._allocations = Allocations(cluster.slurm)
        self._activities = Activities(cluster.slurm)
        self._spins = Spins(cluster)
        self._results = Results(cluster.link)
        self._leads = Leads(cluster)
        self._furthest: dict[str, float] = {}  # by array: the largest share of its run that a task has reached
        self._runs = RunTracker(cluster)
        self._cluster = cluster
        self._schedule = LogSchedule(cluster.config.logs)
        self._log_ends = LogEnds(cluster)
        self._scanner = Scanner(cluster.link, cluster.config.logs, (*self._runs.log_words, *HINT_WORDS))
        self._concerns = Concerns(cluster.store)
        self._queue = Queue()
        self._lineage = Lineage()
        self._changed: dict[str, Reading | None] = {}
        self._kept_whole: set[str] = set()  # ended tasks whose readings are not abridged
        self._focus: str | None = None
        self._round: asyncio.Task[None] | None = None
        self._search: asyncio.Task[None] | None = None
        self._recalled = (0, -math.inf)
        self._estimated_at = -math.inf
        self._had_no_room = False

    @property
    def is_behind(self) -> bool:
        """Whether the next tick has work that the last one left."""
        return bool(self._had_no_room or self._round or self._search)

    @property
    def notices(self) -> tuple[str, ...]:
        return (*self._scanner.notices, *self.estimates.notices)

    async def tick(self, queue: Queue, focus: str | None) -> None:
        """One second's share of the work: the task in focus, and the others in turn."""
        self._adopt(queue)
        self._look_at(focus)
        self._round = self._round or asyncio.create_task(self._read_in_turn())
        await asyncio.wait([self._round], timeout=TICK_PATIENCE)
        self._publish()
        if self._search and self._search.done():
            search = self._search
            self._search = None
            search.result()
        if self._round and self._round.done():
            round_ = self._round
            self._round = None
            round_.result()
            if not self._search and self._next_backlog():
                self._search = asyncio.create_task(self._search_backlogs())

    async def read_all(self, queue: Queue, *, paced: bool = False) -> None:
        """Every log that matters, to its end. If `paced`, at no more files a second than `tick` reads."""
        await self._stop_work()
        self._adopt(queue)
        try:
            turns = self._schedule.everything(time.monotonic())
            await self._read(turns, FILES_PER_TICK if paced else None)
            with suppress(TimeoutError):
                async with asyncio.timeout(SEARCH_PATIENCE):
                    await self._search_backlogs()
            await self._consult([turn.followed for turn in turns], thorough=True)
        finally:
            self._publish()

    async def dismiss(self, concern: Concern) -> None:
        """Hide a concern's tasks. It comes back for any other task, or a later attempt, that has the same trouble."""
        try:
            await self._concerns.dismiss(concern)
        finally:
            self._publish()

    def set_lineage(self, lineage: Lineage) -> None:
        self._concerns.set_handed_over(lineage.handed_over)
        newly_known = lineage.guessed_environments.keys() - self._lineage.guessed_environments.keys()
        self._lineage = lineage
        for job_id in newly_known & self._schedule.jobs.keys():
            for task in self._schedule.jobs[job_id].cells:
                self._put(task, self._reading(task.id))

    async def close(self) -> None:
        """End any helper process."""
        await self._stop_work()
        await self._runs.close()

    async def _stop_work(self) -> None:
        work = [task for task in (self._round, self._search) if task]
        self._round = self._search = None
        for task in work:
            task.cancel()
        await asyncio.gather(*work, return_exceptions=True)

    def _adopt(self, queue: Queue) -> None:
        """What Slurm's record says of a task stands until its logs have been read."""
        before = self._queue
        self._queue = queue
        if queue.jobs is before.jobs and queue.gpus_in_use == before.gpus_in_use:
            return
        changes = self._schedule.update(queue.jobs, self._cluster.link.now())
        for task_id in changes.gone:
            self._changed[task_id] = None
            self._kept_whole.discard(task_id)
            self._concerns.put(task_id, None)
            self._activities.forget(task_id)
            self._results.forget(task_id)
            self._leads.forget(task_id)
        self._furthest = {job_id: share for job_id, share in self._furthest.items() if job_id in self._schedule.jobs}
        self._concerns.set_queue(self._schedule.jobs, queue.gpus_in_use, self._cluster.profile.max_gpus)
        for task in changes.updated:
            if followed := self._schedule.followed.get(task.id):
                self._update_reading(followed)
            elif task.phase is not Phase.COMPLETED:
                diagnosis = None if task.active else diagnose(task)
                self._put(task, Reading(diagnosis=diagnosis) if diagnosis else UNREAD)

    def _look_at(self, focus: str | None) -> None:
        """An ended task that was passed over, or kept only in brief, is read in full when the user turns to it."""
        task = self._schedule.tasks.get(focus or "")
        if task and task.started and not task.active and task.logs and task.id not in self._kept_whole:
            self._schedule.follow(task.id)
        self._focus = focus

    async def _read_in_turn(self) -> None:
        due = self._schedule.due(time.monotonic(), self._focus)
        self._had_no_room = len(due) >= ENDED_PER_TICK or sum(len(turn.logs) for turn in due) >= FILES_PER_TASK
        await self._read(due, may_skim=True)
        await self._consult([turn.followed for turn in due], thorough=False)

    async def _read(
        self, turns: Sequence[Turn], files_per_second: int | None = None, *, may_skim: bool = False
    ) -> None:
        turns = await self._after_earlier_attempts(turns)
        count = sum(len(turn.logs) for turn in turns)
        share = min(FULL_BUDGET, SHARED_BUDGET // max(1, min(count, files_per_second or count)))
        asked_at = self._cluster.link.now()
        is_unwatched = len(self._schedule.followed) > CROWD or self._focus is None
        visits = {}
        for followed, logs in turns:
            is_shown = followed.task.id == self._focus and len(followed.logs) <= FEW_LOGS
            rest = self._rest(followed) if may_skim else 0
            skim = rest if asked_at - (followed.read_as_of or 0) < (UNWATCHED_SKIM if is_unwatched else rest) else 0
            for file in logs:
                if skim and file in visits:
                    continue  # a step and its job share it, and the other may need it read
                budget = _budget(file, FULL_BUDGET if is_shown else share)
                visits[file] = Visit(file, budget, not followed.task.active, skim)
        waiting = [*visits.values()]
        size = files_per_second or len(waiting) or 1
        for first in range(0, len(waiting), size):
            await asyncio.sleep(1 if first else 0)
            await self._scanner.read(waiting[first : first + size])
        for followed, _ in turns:
            followed.round_began = followed.round_began or asked_at
            if not followed.unread and not followed.was_only_skimmed:
                followed.read_as_of = followed.round_began
                followed.size_read = followed.size
                self._update_reading(followed)
                quiet_for = asked_at - max((file.changed_at or asked_at for file in followed.logs), default=asked_at)
                followed.rests_until = followed.looked_at + min(self._rest(followed), quiet_for / 2)

    async def _after_earlier_attempts(self, turns: Sequence[Turn]) -> Sequence[Turn]:
        """The same turns, with each appended log set to begin where the present attempt does."""
        with suppress(HostError):
            recalled = await self._log_ends.recall(self._schedule.jobs, [turn.followed.task for turn in turns])
            for task_id, ends in recalled.items():
                self._schedule.begin_after(task_id, ends)
            return [Turn(each, each.logs if each.task.parent_id in recalled else logs) for each, logs in turns]
        return turns

    def _rest(self, followed: Followed) -> float:
        """Seconds for which its reading may wait. None for a task that is on screen, over, or suspected of a stall."""
        task = followed.task
        if task.id == self._focus or not task.executing or self._reading(task.id).quiet_since:
            return 0
        return min(REST, task.elapsed(self._cluster.link.now()) / 2, (self._cluster.config.stall_after or math.inf) / 4)

    async def _consult(self, read: Sequence[Followed], *, thorough: bool) -> None:
        """Refresh runs, CPU time, estimates and dismissals. Then stop following the tasks that are over."""
        followed = self._schedule.followed.values()
        hints = {each.task.id: [line for file in each.logs for line in file.hints] for each in followed}
        await self._runs.refresh((each.task for each in followed), hints, wait=thorough)
        measured = await self._allocations.refresh((each.task for each in followed), self._cluster.link.now())
        await self._results.refresh(each.task for each in read)
        with suppress(HostError):
            await self._log_ends.save_read(self._schedule.jobs, read)
            await self._log_ends.save_waiting(self._schedule.jobs)
        if not self._queue.outage:  # sstat would wait for the controller, and hold up the logs
            await self._measure_the_quiet(thorough)
        now = time.monotonic()
        if thorough or now - self._estimated_at >= (4 if len(self.readings) <= CROWD else 15):
            self._estimated_at = now
            await self.estimates.refresh(self._queue.jobs, self._current())
        for each in read:
            if each.was_only_skimmed:
                continue
            if measured or each.task.phase is Phase.COMPLETED or self._is_outdated(each):
                self._update_reading(each)
        for task in await self._leads.refresh(self._schedule.jobs, thorough=thorough):
            if self._schedule.tasks.get(task.id) == task:
                self._put(task, self._reading(task.id))
        if self._concerns.troubled > self._recalled[0] or thorough or now - self._recalled[1] >= 30:
            with suppress(HostError):
                await self._concerns.recall()
            self._recalled = self._concerns.troubled, now
        for each in read:
            self._retire_if_over(each)

    async def _measure_the_quiet(self, thorough: bool) -> None:
        followed = [each for each in self._schedule.followed.values() if each.task.executing]
        quiet = [(each, since) for each in followed if (since := self._reading(each.task.id).quiet_since)]
        silences = [(each.task, since) for each, since in quiet]
        if any([await self._activities.refresh(silences, wait=thorough), await self._spins.refresh(silences)]):
            for each, _ in quiet:
                self._update_reading(each)

    def _is_outdated(self, followed: Followed) -> bool:
        task = followed.task
        reading = self._reading(followed.task.id)
        used = reading.run, reading.forecast.estimate if reading.forecast else None
        return self._is_followed(followed) and used != (self._runs.runs.get(task.id), self._estimate(task))

    def _next_backlog(self) -> tuple[Followed, Log] | None:
        waiting = [(each, file) for each in self._schedule.followed.values() for file in _backlogs(each, self._focus)]
        return min(waiting, key=lambda pair: (pair[0].task.id != self._focus, pair[0].task.active), default=None)

    async def _search_backlogs(self) -> None:
        while found := self._next_backlog():
            followed, file = found
            await self._scanner.search(file)
            self._update_reading(followed)

    def _update_reading(self, followed: Followed) -> None:
        if not self._is_followed(followed):
            return
        task = followed.task
        schedule = self._schedule
        job = schedule.jobs[task.job_id]
        now = followed.read_as_of or self._cluster.link.now()
        reading = reading_of(
            job,
            task,
            followed.logs,
            now=now,
            run=self._runs.runs.get(task.id),
            estimate=self._estimate(task),
            stall_after=self._cluster.config.stall_after,
            around=Surroundings(
                steps=schedule.steps_of(task),
                allocation=schedule.tasks.get(task.parent_id) if task.step is not None else None,
                stirred_at=max(schedule.stirred_at(followed, now) or 0, self._activities.grew_at.get(task.id, 0)),
                sole_writer=schedule.is_sole_writer(task),
                exception=self._results.exception(task),
                furthest_sibling=self._furthest.get(task.job_id, 0),
                activity=self._activities.of,
                spinning=self._spins.evidence.get(task.id, ""),
            ),
        )
        if job.is_array and reading.progress and reading.progress.fraction:
            self._furthest[job.id] = max(reading.progress.fraction, self._furthest.get(job.id, 0))
        self._put(task, reading)

    def _retire_if_over(self, followed: Followed) -> None:
        task = followed.task
        age = (followed.read_as_of or 0) - (followed.task.ended or 0)
        unread = any(file.problem and not file.errno for file in followed.logs) or _backlogs(followed, self._focus)
        if task.active or age < LATE_FILE or unread or followed.unread or not self._is_followed(followed):
            return
        if self._runs.awaits(task):
            return
        self._schedule.retire(followed)
        if task.id == self._focus or len(self._kept_whole) < 2 * CROWD:
            self._kept_whole.add(task.id)
        else:
            self._put(task, abridged(self._reading(task.id)))

    def _put(self, task: Task, reading: Reading) -> None:
        if reading.diagnosis and reading.moved_at:
            reading = structs.replace(reading, diagnosis=self._leads.followed(task, reading.diagnosis))
        if reading.diagnosis and (parent := self._lineage.guessed_environments.get(task.job_id)):
            diagnosis = with_environment_advice(reading.diagnosis, task.job_id, parent)
            reading = structs.replace(reading, diagnosis=diagnosis)
        if reading != self._reading(task.id):
            self._changed[task.id] = None if reading is UNREAD else reading
        now = self._cluster.link.now()
        steps = self._schedule.jobs[task.job_id].steps
        steps_are_known = not (self._queue.outage or self._queue.accounting_outage)
        idle = self._allocations.idle_for(task, steps, now) if steps_are_known else 0
        self._concerns.put(task.id, trouble_of(task, reading, now, idle))

    def _publish(self) -> None:
        self._current()
        if (concerns := self._concerns.concerns()) != self.concerns:
            self.concerns = concerns

    def _current(self) -> Mapping[str, Reading]:
        if self._changed:
            readings = dict(self.readings)
            for task_id, reading in self._changed.items():
                if reading:
                    readings[task_id] = reading
                else:
                    readings.pop(task_id, None)
            self.readings = readings
            self._changed = {}
        return self.readings

    def _reading(self, task_id: str) -> Reading:
        return self._changed.get(task_id, self.readings.get(task_id)) or UNREAD

    def _estimate(self, task: Task) -> Estimate | None:
        return self.estimates.for_task(self._schedule.jobs[task.job_id], task)

    def _is_followed(self, followed: Followed) -> bool:
        """The queue can change while a read is under way."""
        return self._schedule.followed.get(followed.task.id) is followed


def _budget(file: Log, share: int) -> int:
    return max(LEAST_BUDGET, share) if file.fresh else LEAST_BUDGET


def _backlogs(followed: Followed, focus: str | None) -> list[Log]:
    """The middle of a large log is not searched if its task completed, unless the user looks at it."""
    if followed.task.phase is Phase.COMPLETED and followed.task.id != focus:
        return []
    return [file for file in followed.logs if file.backlog and not file.problem]
