"""Reads the logs of a queue's tasks, and says what they mean."""

import asyncio
import math
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from itertools import islice

from msgspec import structs

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.diagnosis.hangs import may_have_hung
from svigil.backend.diagnosis.judge import Circumstances
from svigil.backend.diagnosis.silence import SOONEST_OVERDUE
from svigil.backend.errors import HostError
from svigil.backend.evidence.cpu_time import Activities
from svigil.backend.evidence.idle_allocations import Allocations, may_be_idle
from svigil.backend.evidence.known_readings import KnownReadings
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
from svigil.backend.evidence.log_writers import LogWriters
from svigil.backend.evidence.observations import Observations
from svigil.backend.evidence.other_logs import OtherLogs
from svigil.backend.evidence.reading import (
    HINT_WORDS,
    LATE_FILE,
    Surroundings,
    abridged,
    needs_whole_search,
    reading_of,
)
from svigil.backend.evidence.saved_work import SavedWork
from svigil.backend.evidence.spent_cpu import SpentCpu
from svigil.backend.evidence.submitit_results import Results
from svigil.backend.forecast.estimates import Estimates
from svigil.backend.logs.log import Log
from svigil.backend.logs.scanner import Scanner, Visit
from svigil.backend.model.findings import Concern
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.progress import Estimate
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.roles import Role
from svigil.backend.model.snapshot import Queue
from svigil.backend.model.verdict import Outcome
from svigil.backend.model.workflows import Head
from svigil.backend.monitor.gpu_spin import Spins
from svigil.backend.monitor.needs_you.concerns import Concerns
from svigil.backend.monitor.verdicts import Verdicts
from svigil.backend.trackers.tracker import RunTracker

TICK_PATIENCE = 0.8  # seconds; work that takes longer goes on in the background
SEARCH_PATIENCE = 60  # seconds that `read_all` gives to the middles of large logs
SHARED_BUDGET = 3 << 19  # bytes of text for one round's logs, from which progress is read
LEAST_BUDGET = 24 << 10
FULL_BUDGET = 256 << 10
AT_ONCE = 1000  # ended tasks that are found and read together
SAVE_EVERY = 30  # seconds
NOTHING_TO_TELL = Reading(is_final=True)


class Reader:
    """`readings` and `concerns` are replaced and never changed, so another thread may hold them."""

    def __init__(self, cluster: Cluster) -> None:
        self.readings: Mapping[str, Reading] = {}
        self.concerns: tuple[Concern, ...] = ()
        self.estimates = Estimates(cluster)
        self._allocations = Allocations(cluster.slurm)
        self._activities = Activities(cluster.slurm, cluster.store)
        self._observations = Observations(cluster.store)
        self._spent_cpu = SpentCpu(cluster.slurm)
        self._spins = Spins(cluster)
        self._results = Results(cluster.link)
        self._other_logs = OtherLogs(cluster)
        self._saved_work = SavedWork(cluster.link)
        self._known = KnownReadings(cluster)
        self._writers = LogWriters()
        self._runs = RunTracker(cluster)
        self._cluster = cluster
        self._schedule = LogSchedule(cluster.config.logs)
        self._log_ends = LogEnds(cluster)
        self._scanner = Scanner(cluster.link, cluster.config.logs, (*self._runs.log_words, *HINT_WORDS))
        self._concerns = Concerns(cluster.store)
        self._queue = Queue()
        self.verdicts = Verdicts(self._schedule, self._reading)
        self.named: Set[str] = frozenset()  # tasks whose logs are read even if what they show is known
        self._saved_at = -math.inf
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
        self.adopt(queue)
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

    async def read_all(self, queue: Queue, *, paced: bool = False, is_first_pass: bool = True) -> None:
        """Read the logs of the running tasks and of the next ended ones. If `paced`, no faster than `tick` does."""
        await self._stop_work()
        self.adopt(queue)
        try:
            await self._recall()
            for task_id in self.named & set(self._schedule.unchecked()):
                self._schedule.follow(task_id)
            turns = self._schedule.everything(clock.monotonic(), AT_ONCE, is_first_pass=is_first_pass)
            # An ended task's logs are read only once, so only those that are read at every poll have to be spread out.
            recurring = sum(len(turn.logs) for turn in turns if turn.followed.task.active)
            await self._read(turns, FILES_PER_TICK if paced and recurring > FILES_PER_TICK else None)
            with suppress(TimeoutError):
                async with asyncio.timeout(SEARCH_PATIENCE):
                    await self._search_backlogs()
            await self._consult([turn.followed for turn in turns], thorough=True)
        finally:
            self._publish()

    @property
    def unchecked(self) -> list[str]:
        """The next of the ended tasks whose logs have yet to be read to their end."""
        return [*islice(self._schedule.unchecked(), AT_ONCE)]

    @property
    def wanted(self) -> set[str]:
        """The tasks whose logs have to be found, however old they are."""
        verdicts = self.verdicts.by_task.items()
        accused = (task_id for task_id, each in verdicts if each.problem and each.outcome is not Outcome.CANCELLED)
        task_ids = (
            *self.unchecked,
            *islice(accused, AT_ONCE),
            *self.named,
            *self._schedule.followed,
            self._focus or "",
        )
        return {task_id.partition(".")[0] for task_id in task_ids if task_id in self._schedule.tasks}

    def hints_of(self, task: Task) -> list[str]:
        """Return the telling lines of a running task and all its steps. Unlike a reading, they may hold secrets."""
        followed = self._schedule.followed.get(task.parent_id)
        logs = (*followed.logs, *self._schedule.logs_of_steps(followed.task)) if followed else ()
        return [line for log in logs for line in log.hints]

    def set_whole_jobs(self, jobs: Sequence[Job], located: Set[str] | None) -> None:
        """`located` are the ended tasks whose logs have been looked for since their end, or None for all."""
        self._writers.update(jobs)
        self._observations.set_jobs(jobs)
        self._spent_cpu.forget_others({job.id for job in jobs})
        self._schedule.set_located(located)

    async def dismiss(self, concern: Concern) -> None:
        """Hide a concern's tasks. It comes back for any other task, or a later attempt, that has the same trouble."""
        try:
            await self._concerns.dismiss(concern)
        finally:
            self._publish()

    def set_lineage(self, lineage: Lineage) -> None:
        self.verdicts.set_lineage(lineage)
        self._publish()

    def set_circumstances(self, circumstances: Mapping[str, Circumstances]) -> None:
        for task_id in self.verdicts.set_circumstances(circumstances):
            if self._as_a_head(task_id) and (followed := self._schedule.followed.get(task_id)):
                self._update_reading(followed)
        self._publish()

    def _as_a_head(self, task_id: str) -> Head | None:
        around = self.verdicts.circumstances.get(task_id)
        return around.place if around and isinstance(around.place, Head) else None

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

    def adopt(self, queue: Queue) -> None:
        """What Slurm's record says of a task stands until its logs have been read."""
        before = self._queue
        self._queue = queue
        if queue.jobs is before.jobs and queue.gpus_in_use == before.gpus_in_use:
            return
        changes = self._schedule.update(queue.jobs, self._cluster.link.now())
        for task_id in changes.gone:
            self._changed[task_id] = None
            self._kept_whole.discard(task_id)
            self.verdicts.reconsider(task_id)
            self._activities.forget(task_id)
            self._results.forget(task_id)
            self._other_logs.forget(task_id)
            self._saved_work.forget(task_id)
        if changes.gone:
            self._log_ends.forget_others(self._schedule.jobs)
        self._concerns.set_queue(self._schedule.jobs, queue.gpus_in_use, self._cluster.profile.max_gpus)
        for task in changes.updated:
            self.verdicts.reconsider(task.id)
            if task.id in changes.restated:
                self._put(task, UNREAD)
            if followed := self._schedule.followed.get(task.id):
                self._update_reading(followed)
        self._publish()

    async def _recall(self) -> None:
        """Take what is stored of the tasks that wait for a first read, and read only those that could tell more."""
        tasks = self._schedule.take_new_ends()
        with suppress(HostError):
            stored = await self._known.recall(tasks)
            for task in tasks:
                known = stored.get(task.id)
                if known and self._schedule.tasks.get(task.id) == task:
                    if known.is_current(task, self._schedule.steps_of(task)) and task.id not in self.named:
                        self._schedule.skip(task.id)
                    if not self._reading(task.id).is_final:
                        self._set(task, self._to_keep(task, known.reading))

    def _look_at(self, focus: str | None) -> None:
        """An ended task that was passed over, or kept only in brief, is read in full when the user turns to it."""
        task = self._schedule.tasks.get(focus or "")
        if task and task.started and not task.active and task.logs and task.id not in self._kept_whole:
            self._schedule.follow(task.id)
        self._focus = focus

    async def _read_in_turn(self) -> None:
        await self._recall()
        due = self._schedule.due(clock.monotonic(), self._focus)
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
        await self._learn_of_silences([followed for followed, _ in turns], asked_at)
        for followed, _ in turns:
            followed.round_began = followed.round_began or asked_at
            if not followed.unread and not followed.was_only_skimmed:
                followed.read_as_of = followed.round_began
                followed.size_read = followed.size
                self._update_reading(followed)
                followed.rests_until = followed.looked_at + min(self._rest(followed), followed.quiet_for(asked_at) / 2)

    async def _learn_of_silences(self, read: Sequence[Followed], now: float) -> None:
        """Get what other instances and accounting know of the tasks that are silent, or may have been at their end."""
        stopped = [each.task for each in read if may_have_hung(each.task, each.logs)]
        quiet = [each.task for each in read if each.task.executing and each.quiet_for(now) >= SOONEST_OVERDUE]
        # A look inside may have found a server in these too.
        others = [each.task for each in read if each.task.timed_out or not each.task.batch]
        with suppress(HostError):
            await self._observations.recall([*stopped, *quiet, *others], now)
        if not self._queue.accounting_outage:
            await self._spent_cpu.refresh([self._schedule.tasks.get(task.parent_id, task) for task in stopped])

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
        at = self._cluster.link.now()
        held = (each.task for each in followed if may_be_idle(each.task, self._reading(each.task.id), at))
        measured = await self._allocations.refresh(held, at)
        await self._results.refresh(each.task for each in read)
        with suppress(HostError):
            await self._log_ends.save_read(self._schedule.jobs, read)
            await self._log_ends.save_waiting(self._schedule.jobs)
        if not self._queue.outage:  # sstat would wait for the controller, and hold up the logs
            await self._measure_the_quiet(thorough)
        now = clock.monotonic()
        if thorough or now - self._estimated_at >= (4 if len(self.readings) <= CROWD else 15):
            self._estimated_at = now
            await self.estimates.refresh(self._queue.jobs, self._current())
        for each in read:
            if each.was_only_skimmed:
                continue
            each.is_read_to_end = each.is_last_round and not each.unread
            if measured or not each.task.active or self._is_outdated(each):
                self._update_reading(each)
        told = await self._other_logs.refresh(self._schedule.jobs, thorough=thorough)
        for task in (*told, *await self._saved_work.refresh(self._schedule.jobs, self._current())):
            if self._schedule.tasks.get(task.id) == task:
                self._put(task, self._reading(task.id))
        self._publish()
        if self._concerns.troubled > self._recalled[0] or thorough or now - self._recalled[1] >= 30:
            with suppress(HostError):
                await self._concerns.recall()
            self._recalled = self._concerns.troubled, now
        for each in read:
            self._retire_if_over(each)
        with suppress(HostError):
            await self._observations.save(self._cluster.link.now(), at_once=thorough)
        if thorough or now - self._saved_at >= SAVE_EVERY:
            self._saved_at = now
            with suppress(HostError):
                await self._known.save()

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
                logs_of_steps=schedule.logs_of_steps(task),
                allocation=schedule.tasks.get(task.parent_id) if task.step is not None else None,
                stirred_at=max(schedule.stirred_at(followed, now) or 0, self._activities.grew_at.get(task.id, 0)),
                sole_writer=schedule.is_sole_writer(task),
                exception=self._results.exception(task),
                writers=self._writers,
                is_read_to_end=followed.is_read_to_end,
                was_watched=followed.was_running,
                activity=self._activities.of,
                spinning=self._spins.evidence.get(task.id, ""),
                observed=self._observations.of(task),
                head=self._as_a_head(task.parent_id),
                siblings=self._observations.siblings_of(task),
                cpu_time=self._spent_cpu.of(schedule.tasks.get(task.parent_id, task)),
            ),
        )
        if reading.moved_at and not task.shares_log and not reading.problem:
            activity = self._activities.of(task, reading.quiet_since) if reading.quiet_since else None
            is_idle = bool(activity and activity.is_idle)
            self._observations.note(task, followed.logs, reading.moved_at, now, is_idle=is_idle)
        steps_are_known = not (self._queue.outage or self._queue.accounting_outage)
        if steps_are_known and may_be_idle(task, reading, now):
            idle_for = self._allocations.idle_for(task, job.steps, self._cluster.link.now())
            reading = structs.replace(reading, idle_for=max(idle_for, reading.idle_for))
        # What was learnt of an ended task stands while it is read again, and when its log has since been lost.
        earlier = self._reading(task.id)
        has_lost_log = reading.problem and not earlier.problem
        if not earlier.is_final or (reading.is_final and not has_lost_log):
            self._put(task, reading)

    def _retire_if_over(self, followed: Followed) -> None:
        """Store what an ended task's logs showed, and stop following it once no late file can appear."""
        task = followed.task
        reading = self._reading(task.id)
        if not (followed.is_read_to_end and reading.is_final and self._is_followed(followed)):
            return
        age = (followed.read_as_of or 0) - (task.ended or 0)
        unread = any(file.problem and not file.errno for file in followed.logs) or _backlogs(followed, self._focus)
        is_over = age >= LATE_FILE and not unread and not self._runs.awaits(task)
        kept = self._to_keep(task, abridged(reading))
        if task.logs and not reading.lacks_log:  # a log that could not be read may be there the next time
            self._known.note(task, self._schedule.steps_of(task), kept, is_settled=is_over)
        if not is_over:
            return
        self._schedule.retire(followed)
        if task.id == self._focus or task.id in self.named or len(self._kept_whole) < 2 * CROWD:
            self._kept_whole.add(task.id)
        else:
            self._set(task, kept)

    def _to_keep(self, task: Task, reading: Reading) -> Reading:
        """Return the reading, unless it is one of many old ones and has nothing to tell."""
        has_news = reading.diagnosis or reading.shortfall or reading.problem or reading.successor or reading.gpu_unused
        is_recent = (task.ended or 0) >= self._schedule.recent_since
        return reading if has_news or is_recent or reading.role is not Role.RUN else NOTHING_TO_TELL

    def _put(self, task: Task, reading: Reading) -> None:
        if reading.diagnosis and reading.moved_at:
            reading = structs.replace(reading, diagnosis=self._other_logs.followed(task, reading.diagnosis))
        self._set(task, self._saved_work.added_to(task, reading))

    def _set(self, task: Task, reading: Reading) -> None:
        if reading != self._reading(task.id):
            self._changed[task.id] = None if reading is UNREAD else reading
            self.verdicts.reconsider(task.id)

    def _publish(self) -> None:
        self._current()
        for task_id, verdict in self.verdicts.update().items():
            self._concerns.put(task_id, self._schedule.tasks.get(task_id), self._reading(task_id), verdict)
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
    """The middle of a large log is searched where that could change the verdict, or the user looks at it."""
    if not needs_whole_search(followed.task) and followed.task.id != focus:
        return []
    return [file for file in followed.logs if file.backlog and not file.problem]
