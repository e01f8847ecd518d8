"""The user's jobs, kept up to date with as few queries as will do."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from math import inf
from operator import is_

from svigil.backend.errors import SlurmError, SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Queue
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.features import Features
from svigil.backend.slurm.queue import squeue
from svigil.backend.slurm.queue.held_gpus import gpus_held
from svigil.backend.slurm.queue.join import PLAIN, JobRecords
from svigil.backend.slurm.queue.log_paths import Naming
from svigil.backend.slurm.queue.log_patterns import hostnames, settle_patterns
from svigil.backend.slurm.queue.row_cache import MOST_TASKS, RowCache, TooManyJobsError
from svigil.backend.slurm.queue.sacct_feed import LAG, SacctFeed
from svigil.backend.slurm.queue.site_rules import Graces, with_refusals

ATTENDED = 15  # seconds between polls, while a person is at the keys
UNATTENDED = 60
WAIT_FOR_ACCOUNTING = 600  # seconds after which an end that it has not recorded counts as lost
JUST_NOW = 1e-3  # as a `max_age`: a new answer, unless the profile's floor forbids it


class Ledger:
    def __init__(self, slurm: Slurm, scope: Scope) -> None:
        self.queue = Queue()
        self.asked_at = 0.0  # when any instance last tried squeue
        self._has_history = False
        self._slurm = slurm
        self.scope = scope
        self._named = {ref.leader for ref in scope.refs}
        self._asked_early: asyncio.Task[tuple[float, list[Task]]] | None = None
        self._records: dict[str, JobRecords] = {}
        self._rows = RowCache()
        self._graces = Graces(slurm)
        self._feed = SacctFeed(slurm, self._graces)
        self._controller_failed_at = 0.0
        self._early: list[Task] = []  # accounting's rows that are ahead of the last squeue
        self._just_started: set[tuple[str, float | None]] = set()  # runs that it showed, begun in its own second
        self._component_ids: set[str] = set()  # the raw ids of the het jobs that it showed
        self._naming = Naming("", Features(), {})
        self._min_job_age = 0
        self._joined: list[Job] = []  # the jobs of the queue, in the order of their records
        self._gpus_in_use = 0
        self._polled_at: float | None = None
        self._outage: SvigilError | None = None
        self._accounting_outage: SvigilError | None = None
        self._refusal: TooManyJobsError | None = None
        self._interrupted_at = 0.0  # when accounting last failed
        self._busy_at = 0.0  # when something last ran or changed

    async def poll(self, max_age: float) -> Queue:
        """Never raises: an outage is part of the result, beside the last good data."""
        if not self.asked_at:  # Accounting is the slower of the two, so it need not wait for squeue's answer.
            self._asked_early = asyncio.create_task(self._first_history())
        try:
            await self.poll_queue(max_age)
            return await self.poll_accounting(max_age)
        finally:
            if asking := self._asked_early:
                self._asked_early = None
                asking.cancel()
                await asyncio.gather(asking, return_exceptions=True)

    async def poll_queue(self, max_age: float) -> Queue:
        try:
            first = self._polled_at is None
            began = self._slurm.link.now()
            await self._read_queue(max_age)
            if first and self.asked_at < began and not self._outage and self._lacks_a_named_job():
                await self._read_queue(0)  # it may have been submitted after the shared poll
        except SvigilError as outage:
            self._outage = outage
            self.asked_at = self._slurm.link.now()
        return self._rebuild()

    async def poll_accounting(self, max_age: float) -> Queue:
        if self._polled_at is None:
            return self.queue
        if not (self._outage or self._asked_early):
            await self._notice_upgrade()
        try:
            await self._read_accounting(max_age)
            self._accounting_outage = None
        except SvigilError as outage:
            self._accounting_outage = outage
            self._interrupted_at = self._slurm.link.now()
            if self._feed.exist:
                self._feed.doubt()
            if isinstance(outage, TooManyJobsError) and not self._has_history:
                self._refusal = outage  # asking again would only repeat the load
        with suppress(SvigilError):
            jobs = sorted(
                self._rebuild().jobs, key=lambda job: (not self.scope.names(job.id), job.phase != Phase.FAILED)
            )
            await settle_patterns(self._slurm, [(job, self._records[job.id]) for job in jobs])
            await self._learn_hostnames()
        return self._rebuild()

    def reread_history(self) -> None:
        """Have the next poll read accounting in full."""
        self._has_history = False

    async def _read_queue(self, max_age: float) -> None:
        site = await self._slurm.site()
        host = await self._slurm.link.host()
        self._naming = Naming(host.user, site.features, self._naming.hostnames)
        self._min_job_age = site.min_job_age
        self._feed.exist = site.has_accounting
        answer = await self._slurm.shared(squeue.command(), max_age)
        if (now := answer.answered_at) and now != self._polled_at:
            rows, _ = self._rows.parse(answer.stdout, len(squeue.FIELDS), partial(squeue.parse, now=now))
            self._set_live(await with_refusals(self._slurm, await self._graces.applied(rows)), now)
        self.asked_at = answer.asked_at
        self._outage = answer.error
        if answer.error:
            self._controller_failed_at = answer.asked_at
        await self._learn_hostnames()

    def _set_live(self, rows: list[Task], now: float) -> None:
        live = self._by_job(rows)
        if (count := sum(row.count for some in live.values() for row in some)) > MOST_TASKS:
            raise TooManyJobsError(f"{count:,} tasks (the limit is {MOST_TASKS:,})")
        self._polled_at = now
        self._gpus_in_use = gpus_held(rows)
        self._just_started = {(row.id, row.started) for row in rows if (row.started or 0) >= int(now)}
        self._component_ids = {row.raw_id for row in rows if row.component is not None}
        for job_id in self._records.keys() | live.keys():
            some = live.get(job_id, [])
            if self._records_for(job_id, some).set_live(some, now) or any(row.phase is Phase.RUNNING for row in some):
                self._busy_at = now
        early = self._early
        self._early = []
        self._note(early)

    async def _read_accounting(self, max_age: float) -> None:
        if not self._feed.exist:
            raise SlurmError("Accounting is off on this cluster", "Steps and older jobs cannot be shown.")
        if self._refusal:
            raise self._refusal
        if not self._has_history or self._feed.is_far_behind:
            await self._read_history(max_age)
        elif self._feed.in_doubt or self._feed.whole_until < self._busy_at + LAG or self._owing():
            await self._read_news(max_age)
        else:
            self._feed.advance(self._polled_at or 0)  # nothing has happened that squeue could not tell

    async def _read_news(self, max_age: float) -> None:
        feed = self._feed
        self._note(await feed.news(max_age))
        jobs = self._rebuild().jobs
        owing = self._owing()
        if feed.take_recheck():
            recent = (job for job in jobs if job.active or self._records[job.id].last_seen > feed.whole_until - LAG)
            started = {job.id for job in recent if self._records[job.id].launched}
            self._note(await feed.of_jobs(sorted(started | owing.keys())))
        if not feed.in_doubt and min(owing.values(), default=inf) < feed.read_at - LAG:
            feed.doubt()
        if not owing or not any(job.tally.get(Phase.UNKNOWN) for job in jobs):
            feed.advance(feed.read_at)

    async def _notice_upgrade(self) -> None:
        with suppress(SvigilError):
            await self._slurm.notice_upgrade(self._controller_failed_at)

    async def _first_history(self) -> tuple[float, list[Task]]:
        await self._slurm.link.host()  # A login that fails must not be tried a second time.
        await self._notice_upgrade()
        return await self._history() if (await self._slurm.site()).has_accounting else (0, [])

    async def _history(self) -> tuple[float, list[Task]]:
        """Return when accounting was asked, and its rows for the scope's period, or else for the named jobs."""
        began = self._slurm.link.now()
        since = self.scope.since
        return began, await (self._feed.of_last(since) if since else self._feed.of_jobs(sorted(self._named)))

    async def _read_history(self, max_age: float) -> None:
        began, rows = await (self._asked_early or self._history())
        self._note(rows)
        more: list[Task] = []
        if since := self.scope.since:
            # An array that began before the window would have holes.
            start = began - min(since, self._feed.longest_period)
            cut = {job.id for job in self._rebuild().jobs if job.is_array and job.submitted < start}
            self._note(more := await self._feed.of_jobs(sorted(self._named | cut)))
        self._has_history = True
        self._feed.whole_until = began
        latest = max((row.ended or row.started or row.submitted or 0 for row in rows + more), default=0)
        if max_age and not self._outage and latest >= int(self._polled_at or 0):
            await self.poll_queue(JUST_NOW)  # the shared poll is young, but already overtaken

    def _note(self, rows: Iterable[Task]) -> None:
        """What happened after the last squeue waits for the next one, or a task that has just begun would seem lost."""
        polled_at = int(self._polled_at or 0)
        timely = []
        waiting = {row.id for row in self._early}
        for row in rows:
            if row.job_id in self._component_ids:
                continue  # until a het job starts, accounting may have each component as a plain job
            is_step_of_known_run = row.step is not None and row.parent_id not in waiting  # squeue shows no steps
            is_before_poll = (row.started or row.ended or row.submitted or 0) < polled_at
            if is_step_of_known_run or is_before_poll or (row.id, row.started) in self._just_started:
                timely.append(row)
            elif self.scope.covers(row.job_id):
                self._early.append(row)
                waiting.add(row.id)
        for job_id, some in self._by_job(timely).items():
            records = self._records_for(job_id, some)
            for row in some:
                records.note(row)

    def _by_job(self, rows: Iterable[Task]) -> dict[str, list[Task]]:
        by_job = defaultdict(list)
        for row in rows:
            by_job[row.job_id].append(row)
        return {job_id: some for job_id, some in by_job.items() if self.scope.covers(job_id)}

    def _records_for(self, job_id: str, rows: list[Task]) -> JobRecords:
        known = self._records.get(job_id) or JobRecords(self._min_job_age)
        self._records[job_id] = known.facing(rows, self._polled_at or 0)
        return self._records[job_id]

    def _owing(self) -> dict[str, float]:
        """The jobs with an end that accounting may yet record, and the time of the earliest."""
        owing = ((job_id, self._owed(records)) for job_id, records in self._records.items() if records.owed)
        return {job_id: min(owed.values()) for job_id, owed in owing if owed}

    def _owed(self, records: JobRecords) -> dict[int, float]:
        horizon = self._slurm.link.now() - WAIT_FOR_ACCOUNTING
        return {index: end for index, end in records.owed.items() if max(end, self._interrupted_at) > horizon}

    async def _learn_hostnames(self) -> None:
        if known := await hostnames(self._slurm, self._naming, self._records.values()):
            self._naming = Naming(self._naming.user, self._naming.features, known)

    def _rebuild(self) -> Queue:
        cutoff = self._slurm.link.now() - (self.scope.since or 0)
        jobs = []
        for job_id, records in list(self._records.items()):
            job = records.job(self._naming)
            if job and (job.active or records.last_seen >= cutoff or self.scope.names(job_id)):
                jobs.append(job)
            elif not records.rows:
                del self._records[job_id]
        unchanged = len(jobs) == len(self._joined) and all(map(is_, jobs, self._joined))
        self._joined = jobs
        self.queue = Queue(
            jobs=self.queue.jobs if unchanged else tuple(sorted(jobs, key=_id_order)),
            polled_at=self._polled_at,
            outage=self._outage,
            accounting_outage=self._accounting_outage,
            gpus_in_use=self._gpus_in_use,
            has_history=self._has_history,
            history_reach=self._feed.longest_period if self._feed.longest_period < (self.scope.since or 0) else None,
            expects_accounting=self._feed.exist,
            unrecorded={
                job_id: frozenset(None if index == PLAIN else index for index in owed)
                for job_id, records in self._records.items()
                if records.owed and (owed := self._owed(records))
            },
            unknown=self._unknown(jobs),
        )
        return self.queue

    def _unknown(self, jobs: list[Job]) -> tuple[JobRef, ...]:
        if not (self._has_history or self._accounting_outage):
            return ()
        return tuple(ref for ref in self.scope.refs if not any(job.select(ref) for job in jobs))

    def _lacks_a_named_job(self) -> bool:
        return not all(any(map(ref.names_job, self._records)) for ref in self.scope.refs)


def _id_order(job: Job) -> list[int]:
    return [int(part) for part in job.id.split("+")]
