"""Keeps a Snapshot of one cluster current, within the polling budget."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count

from msgspec import structs

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.compare.campaigns import campaigns_of
from svigil.backend.diagnosis.judge import Circumstances
from svigil.backend.errors import LinkError, SvigilError
from svigil.backend.evidence.disk_space import DiskSpace
from svigil.backend.evidence.log_schedule import CROWD
from svigil.backend.history.lineage import read_origins
from svigil.backend.link import side_by_side
from svigil.backend.locators.registry import Locators
from svigil.backend.model.campaigns import Campaign
from svigil.backend.model.ids import JobRef, leader_of
from svigil.backend.model.jobs import Job
from svigil.backend.model.lineage import Lineage, Origin
from svigil.backend.model.scope import Scope, narrowed
from svigil.backend.model.snapshot import Queue, Snapshot
from svigil.backend.model.units import MINUTE
from svigil.backend.monitor.later_successes import later_successes
from svigil.backend.monitor.reader import Reader
from svigil.backend.monitor.successors import observed_origins
from svigil.backend.monitor.upkeep import Upkeep
from svigil.backend.monitor.workflows import Workflows
from svigil.backend.slurm.queue.ledger import ATTENDED, UNATTENDED, Ledger

IDLE_AFTER = 120
# Seconds between snapshots. What svigil costs is mostly how often it wakes.
QUICK_BEAT = 1  # while logs wait to be read, and just after a key or a change in the queue
BEAT = 2
IDLE_BEAT = 4
SETTLING = 4  # seconds; enough to read a new failure's logs and announce it
RECONNECT = 2  # the link has a backoff of its own, and trying it costs Slurm nothing
LEAST_PAUSE = 1  # even for a key that is held down

MOST_PASSES = 6  # in which a command reads the logs of ended tasks that were not named

Publish = Callable[[Snapshot], object]


class Monitor:
    """The one way to a snapshot. `interval` replaces the pace that a person's presence sets."""

    def __init__(
        self,
        cluster: Cluster,
        scope: Scope,
        upkeep: Sequence[Upkeep] = (),
        interval: float | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self.cluster = cluster
        self.reader = Reader(cluster)
        self.focus: str | None = None  # the task whose log is on screen
        self._scope = scope
        self._upkeep = upkeep
        self._ledger = ledger or Ledger(cluster.slurm, scope)
        self._locators = Locators(cluster, scope)
        self._workflows = Workflows(cluster, scope)
        self._disk_space = DiskSpace(cluster)
        self._polled = Queue()  # as Slurm gave it
        self._queue = Queue()
        self._successors: tuple[Job, ...] = ()  # that lie outside the scope
        self._whole_jobs: tuple[Job, ...] = ()
        self._fixed_interval = interval
        self._touched_at = clock.monotonic()
        self._wake = asyncio.Event()
        self._stirred = asyncio.Event()
        self._beat = asyncio.Event()
        self._hidden = False
        self._stirred_at = self._touched_at
        self._requested = False
        self._origins: dict[str, Origin] = {}
        self._origins_read_for: set[str] = set()
        self._lineage = Lineage()
        self._campaigns: tuple[Campaign, ...] = ()
        self._campaigns_basis: object = None

    @property
    def asked_at(self) -> float:
        """When any instance last tried squeue."""
        return self._ledger.asked_at

    @property
    def is_attended(self) -> bool:
        return clock.monotonic() - self._touched_at < IDLE_AFTER

    @property
    def is_seen(self) -> bool:
        """Keys count even in a hidden pane: whatever sends them reads the screen too."""
        return self.is_attended or not self._hidden

    @property
    def interval(self) -> float:
        usual = ATTENDED if self.is_attended else UNATTENDED
        return max(self.cluster.profile.poll_floor, self._fixed_interval or usual)

    @property
    def has_caught_up(self) -> bool:
        """Whether accounting has answered, and the logs of the ended tasks have been read."""
        queue = self._queue
        return bool(queue.outage or ((queue.has_history or queue.accounting_outage) and not self.reader.unchecked))

    def touch(self) -> None:
        """A person is at the keys."""
        if not self.is_attended:
            self._wake.set()
        self._touched_at = clock.monotonic()
        self._stir()

    def set_hidden(self, hidden: bool) -> None:
        if self._hidden and not hidden:
            self.touch()
        self._hidden = hidden

    def request_poll(self) -> None:
        """Ask Slurm now: after an action, or because the user said so."""
        self._requested = True
        self._wake.set()

    def reread_history(self) -> None:
        """Have the next poll read accounting in full, since a window of time can miss a late record."""
        self._ledger.reread_history()

    async def poll(self, max_age: float | None = None) -> Snapshot:
        """Slurm's answer, no older than `max_age` or the interval, with every log read to its end.

        An outage is part of the snapshot. Call `aclose` when done.
        """
        max_age = self.interval if max_age is None else max_age
        await self._ledger.poll(max_age)
        return await self.read(max_age)

    async def read(self, max_age: float) -> Snapshot:
        """Like `poll`, for a ledger that has just been polled."""
        self._adopt(self._ledger.queue)  # The reader has to know the tasks before it can say whose logs it wants.
        await self._follow_up(self._ledger.queue, max_age)
        try:
            await self._read_all()
            if self._workflows.has_new_head(self._whole_jobs, self.reader.readings):
                await self._follow_workflows(max_age)
        except LinkError as outage:
            return structs.replace(self.snapshot(), queue=structs.replace(self._queue, outage=outage))
        self._relate()  # a log may have named its job's next leg
        return await self._after_upkeep()

    async def run(self, publish: Publish) -> None:
        """Publish a snapshot at each beat and after each poll, until cancelled."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_polling(publish))
                group.create_task(self._keep_reading(publish))
        finally:
            await self.aclose()

    async def next_snapshot(self) -> Snapshot:
        """Wait for the next beat of `run`. Work that follows a job this way asks Slurm nothing of its own."""
        await self._beat.wait()
        return self.snapshot()

    async def aclose(self) -> None:
        await self.reader.close()

    async def _read_all(self) -> None:
        """Read every named task's logs, and a bounded number of the others'. Those that are left stay unchecked."""
        is_paced = bool(self._upkeep)  # only a lasting watch has upkeep
        named = self._named(self._queue)
        await self.reader.read_all(self._queue, paced=is_paced)
        unchecked: list[str] = []
        for passes in count(1):
            before, unchecked = unchecked, self.reader.unchecked
            is_owed = any(task_id.partition(".")[0] in named for task_id in unchecked)
            if not (is_owed or (self._scope.has_all_jobs and passes < MOST_PASSES)) or set(unchecked) == set(before):
                return
            await self._locate()
            await self.reader.read_all(self._queue, paced=is_paced, is_first_pass=False)

    async def _locate(self) -> None:
        """Look for the logs that Slurm does not name."""
        queue = self._polled
        with suppress(SvigilError):
            await self._locators.refresh(queue.jobs, self.reader.wanted)
        self._adopt(queue)

    def _named(self, queue: Queue) -> set[str]:
        return {task.parent_id for job in queue.jobs for ref in self._scope.refs for task in job.select(ref)}

    def _few_named(self, queue: Queue) -> set[str]:
        """Return the named tasks, unless they are too many to be read anew each time."""
        named = self._named(queue)
        return named if len(named) <= 2 * CROWD else set()

    def _stir(self) -> None:
        self._stirred_at = clock.monotonic()
        self._stirred.set()

    def snapshot(self) -> Snapshot:
        """Return what is known now, without asking anything."""
        notices = [*self._queue.notices, *self.reader.notices, *map(str, self._locators.problems)]
        if problem := self.cluster.slurm.sharing_problem:
            notices.append(f"Nothing can be remembered or shared: {problem}")
        if unreadable := list(self.cluster.store.unreadable.values()):
            others = f", and so are {len(unreadable) - 1:,} more" if unreadable[1:] else ""
            notices.append(f"A stored record is kept but not used{others}: {unreadable[0]}")
        return Snapshot(
            cluster=self.cluster.name,
            taken_at=self.cluster.link.now(),
            queue=self._queue,
            readings=self.reader.readings,
            verdicts=self.reader.verdicts.by_task,
            recounts=self.reader.verdicts.recounts,
            concerns=self.reader.concerns,
            lineage=self._lineage,
            campaigns=self._campaigns,
            gpu_cap=self.cluster.profile.max_gpus,
            notices=tuple(notices),
            whole_jobs=self._whole_jobs,
            may_lack_logs=self._locators.may_lack_logs,
        )

    async def _ask_slurm(self, max_age: float, publish: Publish) -> None:
        self._adopt(await self._ledger.poll_queue(max_age))
        if self._queue.jobs or self._queue.outage:
            publish(self.snapshot())  # accounting can be slow, and must not hold the queue back
        await self._follow_up(await self._ledger.poll_accounting(max_age), max_age)
        publish(self.snapshot())

    async def _follow_up(self, queue: Queue, max_age: float) -> None:
        """Learn what Slurm's answer leaves open: where the logs are, and how the jobs belong together."""
        with suppress(SvigilError):
            await side_by_side(
                self._locators.refresh(queue.jobs, self.reader.wanted | self._few_named(queue)),
                self._read_origins(queue, after_action=not max_age),
            )
            await self._ask_for_successors(queue, max_age)
        self._adopt(queue)
        await self._follow_workflows(max_age)
        with suppress(LinkError):
            await self._disk_space.refresh(self._whole_jobs)
        self._relate()

    async def _follow_workflows(self, max_age: float) -> None:
        with suppress(SvigilError):
            await self._workflows.refresh(self._whole_jobs, self.reader.readings, max_age)

    def _relate(self) -> None:
        workflows = self._workflows.current
        observed = observed_origins(self._whole_jobs, self.reader.readings, workflows)
        self._lineage = Lineage.of(observed | self._origins, (*self._successors, *self._whole_jobs))
        self.reader.set_lineage(self._lineage)
        self.reader.set_circumstances(self._circumstances())
        if (basis := (self._whole_jobs, self._lineage, workflows)) != self._campaigns_basis:
            self._campaigns_basis = basis
            if (campaigns := campaigns_of(*basis)) != self._campaigns:
                self._campaigns = campaigns

    def _circumstances(self) -> dict[str, Circumstances]:
        places = self._workflows.places()
        mended = later_successes(self._whole_jobs, self.snapshot().verdict)
        disks = self._disk_space.threats(self._whole_jobs, self.reader.readings)
        return {
            task_id: Circumstances(places.get(task_id), mended.get(task_id), disks.get(task_id))
            for task_id in (*places, *mended, *disks)
        }

    def _adopt(self, queue: Queue) -> None:
        self._polled = queue
        jobs = self._locators.apply(queue.jobs)
        if jobs != self._whole_jobs:
            self._stir()
        self._whole_jobs = jobs
        if ref := self._scope.part:
            jobs = tuple(part for job in jobs if (part := narrowed(job, ref)))
        self._queue = queue if jobs is queue.jobs else structs.replace(queue, jobs=jobs)
        self.reader.named = self._few_named(queue)
        self.reader.set_whole_jobs(self._whole_jobs, self._locators.located)
        self.reader.adopt(self._queue)

    async def _ask_for_successors(self, queue: Queue, max_age: float) -> None:
        """Learn whether a job outside the scope, which was made to take over from one within it, has been cancelled."""
        lineage = Lineage.of(self._origins, queue.jobs)
        missing = set(lineage.reruns_of(queue.jobs).values()) - {job.id for job in queue.jobs}
        if missing - {job.id for job in self._successors if not job.active}:
            scope = Scope.only(JobRef(leader_of(job_id)) for job_id in sorted(missing))
            is_new = not missing <= {job.id for job in self._successors}
            self._successors = (await Ledger(self.cluster.slurm, scope).poll(max_age if is_new else 5 * MINUTE)).jobs

    async def _read_origins(self, queue: Queue, after_action: bool) -> None:
        """A new origin comes with a new job, but that shows only where all the user's jobs do."""
        present = {job.id for job in queue.jobs}
        if present and (after_action or present - self._origins_read_for or not self._scope.has_all_jobs):
            self._origins = await read_origins(self.cluster.store)
            self._origins_read_for = present

    async def _after_upkeep(self) -> Snapshot:
        snapshot = self.snapshot()
        messages = []
        for duty in self._upkeep if self._queue.polled_at and not self._queue.outage else ():
            with suppress(SvigilError):  # the link or the home is out of order, and the next poll tries again
                messages += await duty.after_poll(snapshot)
        return structs.replace(self.snapshot(), messages=tuple(messages))

    async def _keep_polling(self, publish: Publish) -> None:
        while True:
            requested = self._requested
            self._requested = False
            await self._ask_slurm(0 if requested else self.interval, publish)
            if (snapshot := await self._after_upkeep()).messages:
                publish(snapshot)
            await asyncio.sleep(LEAST_PAUSE)
            while not self._requested and (wait := self._until_next_poll()) > 0:
                self._wake.clear()
                with suppress(TimeoutError):
                    # In short naps, because this clock stands still while a laptop sleeps.
                    await asyncio.wait_for(self._wake.wait(), min(wait, 5))

    def _until_next_poll(self) -> float:
        pause = RECONNECT if isinstance(self._queue.outage, LinkError) else self.interval
        return min(pause, self.asked_at + pause - self.cluster.link.now())

    async def _keep_reading(self, publish: Publish) -> None:
        counted = self.reader.verdicts.recounts
        while True:
            began = clock.monotonic()
            if self._queue.polled_at is None:
                await asyncio.sleep(0.05 if self._queue.outage is None else 1)
                continue
            try:
                await self.reader.tick(self._queue, self.focus if self.is_seen else None)
            except LinkError:
                if self._queue.outage is None:  # the poll finds out whether the link is back
                    self._adopt(await self._ledger.poll_queue(self.interval))
                    self._wake.set()
            if self.reader.verdicts.recounts is not counted:  # a task may have proved a success, which mends another
                self.reader.set_circumstances(self._circumstances())
                counted = self.reader.verdicts.recounts
            publish(self.snapshot())
            self._beat.set()
            self._beat.clear()
            await self._next_beat(began)

    async def _next_beat(self, last: float) -> None:
        if self.reader.is_behind or last - self._stirred_at < SETTLING:
            await asyncio.sleep(max(0.05, last + QUICK_BEAT - clock.monotonic()))
        else:
            self._stirred.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(last + (BEAT if self.is_attended else IDLE_BEAT) - clock.monotonic()):
                    await self._stirred.wait()
