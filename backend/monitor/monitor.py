"""Keeps a Snapshot of one cluster current, within the polling budget."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from svigil.backend.cluster import Cluster
from svigil.backend.errors import LinkError, SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import HOUR
from svigil.backend.slurm.batch.scripts import accounting_keeps_scripts, fetch_scripts
from svigil.backend.slurm.queue.ledger import Ledger

if TYPE_CHECKING:
    from svigil.backend.history.lineage import Relation
    from svigil.backend.monitor.reader import Reader

ATTENDED, UNATTENDED = 15, 60  # seconds between polls
IDLE_AFTER = 120
RECONNECT = 2  # the link has a backoff of its own, and trying it costs Slurm nothing
LEAST_PAUSE = 1  # even for a key that is held down
SCRIPTS_PER_POLL = 2

Publish = Callable[[Snapshot], object]
AfterPoll = Callable[[Snapshot], Awaitable[None]]


class Monitor:
    """`since` and `refs` choose the jobs, as in Ledger. `interval` replaces the pace set by a person's presence."""

    def __init__(
        self, cluster: Cluster, since: float, refs: Sequence[JobRef] = (), interval: float | None = None
    ) -> None:
        self.cluster = cluster
        self.ledger = Ledger(cluster.slurm, since, refs)
        self.unhurried = asyncio.Event()  # while clear, only the queue is read: a screen is waiting to show it
        self.unhurried.set()
        self._reader: Reader | None = None
        self.focus: str | None = None  # the task whose log is on screen
        self._name = cluster.label
        self._fixed_interval = interval
        self._touched_at = time.monotonic()
        self._wake = asyncio.Event()
        self._requested = False
        self._scripts_sought: set[str] = set()
        self._relations: dict[str, tuple[Relation, ...]] = {}
        self._lineage: dict[str, str] = {}
        self._linked: set[str] = set()  # the jobs that the lineage was read for

    @property
    def reader(self) -> "Reader":
        from svigil.backend.monitor.reader import Reader  # its rules and formats take a while to load

        self._reader = self._reader or Reader(self.cluster)
        return self._reader

    @property
    def interval(self) -> float:
        attended = time.monotonic() - self._touched_at < IDLE_AFTER
        return max(self.cluster.profile.poll_floor, self._fixed_interval or (ATTENDED if attended else UNATTENDED))

    def touch(self) -> None:
        """A person is at the keys."""
        was = self.interval
        self._touched_at = time.monotonic()
        if self.interval != was:
            self._wake.set()

    def request_poll(self) -> None:
        """Ask Slurm now: after an action, or because the user said so."""
        self._requested = True
        self._wake.set()

    def snapshot(self) -> Snapshot:
        reader = self._reader
        notices = list(reader.notices if reader else ())
        if problem := self.cluster.slurm.sharing_problem:
            notices.append(f"Nothing can be remembered or shared: {problem}")
        return Snapshot(
            cluster=self._name or "",
            taken_at=self.cluster.link.now(),
            queue=self.ledger.queue,
            readings=reader.readings if reader else {},
            concerns=reader.concerns if reader else (),
            lineage=self._lineage,
            gpu_cap=self.cluster.profile.max_gpus,
            notices=tuple(notices),
        )

    async def once(self, *, fresh: bool = False) -> Snapshot:
        """One poll, and every log read to its end. An outage is part of the snapshot."""
        await self._poll(0 if fresh else self.interval, lambda _: None)
        try:
            with suppress(LinkError):
                await self.reader.read_all(self.ledger.queue)
        finally:
            await self.reader.close()
        return self.snapshot()

    async def run(self, publish: Publish, after_poll: AfterPoll | None = None) -> None:
        """Publish a snapshot each second and after each poll, until cancelled."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_polling(publish, after_poll))
                group.create_task(self._keep_reading(publish))
                group.create_task(self._keep_tidy())
        finally:
            await self.reader.close()

    async def _poll(self, max_age: float, publish: Publish) -> None:
        queue = await self.ledger.poll_queue(max_age)
        if queue.polled_at:
            self._name = self._name or (await self.cluster.slurm.site()).name
        if queue.jobs or queue.outage:
            publish(self.snapshot())  # accounting can be slow, and must not hold the queue back
        await self.unhurried.wait()
        await self.ledger.poll_accounting(max_age)
        with suppress(SvigilError):
            await self._link_reruns(after_action=not max_age)
        publish(self.snapshot())

    async def _keep_polling(self, publish: Publish, after_poll: AfterPoll | None) -> None:
        while True:
            requested, self._requested = self._requested, False
            await self._poll(0 if requested else self.interval, publish)
            if not self.ledger.queue.outage:
                with suppress(SvigilError):
                    await self._save_scripts()
            if after_poll:
                await after_poll(self.snapshot())
            await asyncio.sleep(LEAST_PAUSE)
            while not self._requested and (wait := self._until_next_poll()) > 0:
                self._wake.clear()
                with suppress(TimeoutError):
                    # In short naps, because this clock stands still while a laptop sleeps.
                    await asyncio.wait_for(self._wake.wait(), min(wait, 5))

    def _until_next_poll(self) -> float:
        pause = RECONNECT if isinstance(self.ledger.queue.outage, LinkError) else self.interval
        return min(pause, self.ledger.asked_at + pause - self.cluster.link.now())

    async def _keep_reading(self, publish: Publish) -> None:
        await self.unhurried.wait()
        while True:
            due = time.monotonic() + 1
            if self.ledger.queue.polled_at is None:
                await asyncio.sleep(0.05 if self.ledger.queue.outage is None else 1)
                continue
            try:
                await self.reader.tick(self.ledger.queue, self.focus)
            except LinkError:
                if self.ledger.queue.outage is None:  # the poll finds out whether the link is back
                    await self.ledger.poll_queue(self.interval)
                    self._wake.set()
            publish(self.snapshot())
            await asyncio.sleep(max(0.05, due - time.monotonic()))

    async def _keep_tidy(self) -> None:
        await asyncio.sleep(5)  # the start is busy enough
        while True:
            if not self.ledger.queue.outage:
                with suppress(SvigilError):
                    await self.cluster.store.prune()
            await asyncio.sleep(HOUR)

    async def _link_reruns(self, after_action: bool) -> None:
        from svigil.backend.history.lineage import handed_over, lineage

        jobs = self.ledger.queue.jobs
        if (present := {job.id for job in jobs}) - self._linked or (after_action and jobs):
            self._relations, self._linked = await lineage(self.cluster.store, jobs), present
            self._lineage = {job: ", ".join(link.words for link in links) for job, links in self._relations.items()}
        self.reader.set_handed_over(*handed_over(jobs, self._relations))

    async def _save_scripts(self) -> None:
        """While the controller has them, since a rerun will need them. Failed jobs come first."""
        known = (job for job in self.ledger.queue.jobs if job.id not in self._scripts_sought)
        failed = [job for job in known if job.tally.get(Phase.FAILED) and any(task.queued for task in job.tasks)]
        chosen = failed[:SCRIPTS_PER_POLL]
        if not chosen and not await accounting_keeps_scripts(self.cluster.slurm):  # it may fail with no svigil running
            running = (job for job in self.ledger.queue.jobs if job.phase is Phase.RUNNING)
            chosen = [job for job in running if job.id not in self._scripts_sought][:1]
        await fetch_scripts(self.cluster.slurm, chosen)
        self._scripts_sought.update(job.id for job in chosen)
