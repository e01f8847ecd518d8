"""Waits until there is something to say about one JOB."""

import asyncio
from collections import ChainMap
from collections.abc import Callable
from typing import Any

from msgspec import Struct, structs

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import LinkError, NoSlurmError
from svigil.backend.events.detect import summarise, take_events, take_warnings
from svigil.backend.model.events import Event, Kind
from svigil.backend.model.ids import JobRef, is_step
from svigil.backend.model.scope import LogFolder, Scope
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import HOUR
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.watch import status
from svigil.backend.watch.checkin import check_in, positions
from svigil.backend.watch.job_state import JobState
from svigil.backend.watch.memory import MemoryFile
from svigil.backend.watch.report import Exit, WatchReport
from svigil.backend.watch.upkeep import full_upkeep
from svigil.backend.watch.vanished import expected, with_vanished

MOMENT = 2  # seconds before a second look
GRACE = 15  # for a link that has worked to come back, before that counts as an outage
REMIND_AFTER = 6 * HOUR
STRIKES = 3


class Request(Struct, frozen=True, kw_only=True):
    refs: tuple[JobRef, ...]  # several only if they are whole jobs
    label: str  # as a command takes them
    interval: float
    check_in: float  # 0: never
    log_folder: LogFolder | None = None
    recover: bool = False


class Watcher:
    """Call `wait`, deliver its report, and only then `commit`. Dying in between repeats a report and loses none."""

    def __init__(self, cluster: Cluster, request: Request, say: Callable[[str], object]) -> None:
        """`say` gets what a person may want to know meanwhile."""
        profile = cluster.profile
        self._cluster = cluster
        self._request = request
        self._say = say
        self._pace = max(request.interval, profile.poll_floor)
        scope = Scope.exactly(request.refs, request.log_folder)
        self._monitor = Monitor(cluster, scope, full_upkeep(cluster, request.recover))
        self._job_state = JobState(request.refs[0])
        self._file = MemoryFile(profile.host or "", request.label)
        self._memory = self._file.load()
        self._told = self._memory  # as it will be once the report is delivered
        self._said: set[str] = set()
        self._recovered: list[str] = []
        self._began: float | None = None  # the first look that got through, or the last rerun; on the cluster's clock
        self._strikes = 0
        self._awaiting = False

    async def wait(self) -> WatchReport:
        self._file.prune()
        pause = self._pace
        lost_at = None
        try:
            while True:
                self._mention(self._file.problem)
                try:
                    snapshot = await self._look(pause)
                    if report := await self._report_if_due(snapshot):
                        return report
                except LinkError as error:
                    lost_at = lost_at or clock.monotonic()
                    if report := self._unreachable(error, clock.monotonic() - lost_at):
                        return report
                    await asyncio.sleep(MOMENT)  # the link has a backoff of its own
                    continue
                pause = self._pause_after(snapshot, pause)
                lost_at = None
                await self._rest(pause)
        finally:
            await self._monitor.aclose()

    def commit(self) -> None:
        self._memory = self._told
        self._file.save(self._memory)
        self._mention(self._file.problem)

    async def _report_if_due(self, snapshot: Snapshot) -> WatchReport | None:
        events = self._news(snapshot)
        if events and not any(_is_an_end(event) for event in events):
            # An error line or a failed step is often a task's last act, and then one report should tell it all.
            await asyncio.sleep(MOMENT)
            events = self._news(snapshot := await self._look(MOMENT))
        if not events and self._job_state.is_over(snapshot):
            # A poll from before this watcher began may predate a requeue, and a window may miss a late record.
            stale = (snapshot.queue.polled_at or 0) < (self._began or 0)
            self._monitor.reread_history()
            events = self._news(snapshot := await self._look(0 if stale else self._pace))
            if not events and not snapshot.messages and self._job_state.is_over(snapshot):
                return self._report(Exit.FINISHED, snapshot)
        if events:
            failed = any(event.kind in (Kind.FAILED, Kind.CANCELLED) for event in events)
            return self._report(Exit.FAILED if failed else Exit.ERRORS, snapshot, events=tuple(events))
        problem = self._job_state.problem(snapshot)
        self._strikes = self._strikes + 1 if problem else 0
        if problem and not snapshot.jobs:
            self._monitor.reread_history()  # so that accounting is asked for it by its id again
        if self._strikes >= STRIKES:
            return self._report(Exit.NO_ACCOUNTING, structs.replace(snapshot, notices=()), problem=problem)
        if snapshot.whole_jobs and self._until_check_in() <= 0:
            standing = check_in(snapshot, self._memory.checked_in_at or 0, self._memory.positions)
            self._told = structs.replace(self._memory, checked_in_at=snapshot.taken_at, positions=standing.positions)
            return self._report(Exit.CHECK_IN, snapshot, check_in=standing)
        return None

    async def _look(self, max_age: float) -> Snapshot:
        await self._cluster.link.host()
        self._began = self._began or self._cluster.link.now()
        snapshot = await self._monitor.poll(max_age)
        outages = [outage for outage in (snapshot.queue.outage, snapshot.queue.accounting_outage) if outage]
        for outage in outages:
            if isinstance(outage, LinkError | NoSlurmError):
                raise outage
        snapshot = structs.replace(snapshot, notices=(*snapshot.notices, *map(str, outages)))
        self._job_state.note(snapshot)
        for message in snapshot.messages:
            self._recovered.append(message)
            self._mention(message)
            self._began = self._cluster.link.now()
        memory = self._memory
        self._memory = structs.replace(memory, unreachable_at=None, indices=expected(snapshot, memory.indices))
        if memory.checked_in_at is None and snapshot.jobs:
            self._memory.checked_in_at = snapshot.taken_at
            self._memory.positions = positions(snapshot)
        if self._memory != memory:
            self._file.save(self._memory)
        for notice in snapshot.notices:
            self._mention(notice)
        for concern in (concern for concern in snapshot.concerns if concern.kind == "ending"):
            self._mention(f"{concern.title}: {concern.subject} ({concern.note})")
        status.store(snapshot, self._cluster.label, only_job=self._request.label)
        site = self._cluster.slurm.known_site
        certain = site is not None and self._job_state.has_all_records(snapshot, site.min_job_age)
        return with_vanished(snapshot, self._request.refs[0], self._memory, certain)

    def _news(self, snapshot: Snapshot) -> list[Event]:
        marks = ChainMap[str, int]({}, self._memory.marks)
        events = [event for job in snapshot.jobs for event in take_events(snapshot, job, marks)]
        events += [event for job in snapshot.jobs for event in take_warnings(snapshot, job, marks)]
        self._told = (
            structs.replace(self._memory, marks=self._memory.marks | dict(marks.maps[0])) if events else self._memory
        )
        return events

    def _unreachable(self, error: LinkError, lasted: float) -> WatchReport | None:
        self._mention(f"Waiting for the cluster: {error}" if self._memory.unreachable_at else "")
        patience = 0 if self._cluster.link.refused else GRACE if self._began else MOMENT
        if lasted < patience or abs(clock.now() - (self._memory.unreachable_at or 0)) < REMIND_AFTER:
            return None
        self._told = structs.replace(self._memory, unreachable_at=clock.now())
        return WatchReport(exit_code=Exit.UNREACHABLE, job=self._request.label, problem=str(error))

    def _report(self, code: Exit, snapshot: Snapshot, **details: Any) -> WatchReport:
        return WatchReport(
            exit_code=code,
            job=self._request.label,
            name=snapshot.jobs[0].name if snapshot.jobs else None,
            summary=summarise(snapshot, *snapshot.jobs) if snapshot.jobs else None,
            recovered=tuple(self._recovered),
            notices=snapshot.notices,
            rerun_as=snapshot.lineage.reruns_of(snapshot.jobs),
            **details,
        )

    def _until_check_in(self) -> float:
        if not self._request.check_in or self._memory.checked_in_at is None:
            return float("inf")
        return self._memory.checked_in_at + self._request.check_in - self._cluster.link.now()

    def _pause_after(self, snapshot: Snapshot, last: float) -> float:
        """When only accounting's last word is missing, it is asked for soon, and then ever more rarely."""
        queue = snapshot.queue
        was_awaiting = self._awaiting
        self._awaiting = not (queue.outage or queue.accounting_outage or self._job_state.is_active(snapshot))
        soon = max(last * 1.5 if was_awaiting else MOMENT, self._cluster.profile.poll_floor)
        return min(soon, self._pace) if self._awaiting else self._pace

    async def _rest(self, pause: float) -> None:
        link = self._cluster.link
        # Counted from the last poll, whoever made it, so that all of a user's instances fall into step.
        wait = min(pause, self._monitor.asked_at + pause - link.now())
        until = link.now() + max(0.5, min(wait, self._until_check_in() if self._until_check_in() > 0 else wait))
        while True:  # in naps, because the loop's clock stands still while a laptop sleeps
            await asyncio.sleep(min(until - link.now(), 5))
            if link.now() >= until:
                return

    def _mention(self, notice: str) -> None:
        if notice and notice not in self._said and len(self._said) < 100:
            self._said.add(notice)
            self._say(notice)


def _is_an_end(event: Event) -> bool:
    return event.kind in (Kind.FAILED, Kind.CANCELLED) and any(not is_step(task.id) for task in event.tasks)
