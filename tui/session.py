"""The backend, on a thread of its own, so that no I/O or parsing ever holds up a key."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import LinkError
from svigil.backend.link import Prompter
from svigil.backend.model.events import Event
from svigil.backend.model.findings import Concern
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Queue, Snapshot
from svigil.backend.slurm.queue import colleagues
from svigil.backend.slurm.queue.colleagues import Colleagues
from svigil.backend.slurm.queue.ledger import ATTENDED, UNATTENDED, Ledger

if TYPE_CHECKING:
    from svigil.backend.forecast.expectations import Expectation
    from svigil.backend.logs.pager import Pager
    from svigil.backend.logs.rules import Rules
    from svigil.backend.monitor.monitor import Monitor
    from svigil.backend.news.items import News
    from svigil.backend.news.last_look import LastLook
    from svigil.backend.news.visits import Visits
    from svigil.backend.watch.event_feed import EventFeed

T = TypeVar("T")
NEWS_PATIENCE = 5  # seconds


class Listener(NamedTuple):
    """How the session reaches the screen. `call_later` is safe on any thread, and runs the others on the screen's."""

    call_later: Callable[..., object]
    published: Callable[[], object]
    tally_changed: Callable[[], object]
    announce: Callable[[list[Event]], object]
    tell: Callable[[str], object]
    hook_failed: Callable[[str], object]
    ask: Callable[[str, bool, Future[str | None]], object]  # The answer goes into the future.
    crashed: Callable[[BaseException], object]


class Session:
    """One cluster under watch. It starts at once, so that the first poll overlaps with loading the screen."""

    def __init__(
        self,
        connect: Callable[[Prompter], Cluster],
        refs: Sequence[JobRef] = (),
        *,
        recover: bool = False,
        interval: float | None = None,
        whose: Colleagues | None = None,
        simulation: Callable[[], Coroutine[Any, Any, None]] | None = None,
    ) -> None:
        self.cluster = connect(self._ask)
        self.refs = refs
        self.simulated = simulation is not None
        self.snapshot = Snapshot(cluster=self.cluster.name, taken_at=self.cluster.link.now())
        self.colleagues = self.snapshot  # their jobs, kept apart from all that acts, stores or raises a concern
        self.whose = whose or Colleagues()
        self.place = ""  # the cluster's name, where it is one of several
        self._first_polled_at: float | None = None  # unless it began in an outage
        self._drawn_poll: float | None = None
        self._colleagues_due = asyncio.Event()
        self._scope = Scope.recent(self.cluster.config.since, refs)
        self._recover = recover
        self._interval = interval
        self._focus: str | None = None
        self._hidden = False
        self._painted = asyncio.Event()
        self._monitor: Monitor | None = None  # until the screen is up
        self._feed: EventFeed | None = None  # likewise
        self._visits: Visits | None = None  # likewise
        self._has_monitor = asyncio.Event()
        self._listener: Future[Listener] = Future()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="backend", daemon=True)
        self._thread.start()
        self._running = asyncio.run_coroutine_threadsafe(self._run(simulation), self._loop)

    def attach(self, listener: Listener) -> None:
        def stopped(running: Future[None]) -> None:
            if not running.cancelled() and (error := running.exception()):
                self.to_screen(listener.crashed, error)  # It is a bug, so stop loudly rather than show a frozen queue.

        self._listener.set_result(listener)
        self._running.add_done_callback(stopped)

    def to_screen(self, callback: Callable[..., object], *arguments: object) -> None:
        """Have the screen's thread run the callback. Nothing happens if there is no screen."""
        if (listener := self._listener).done():
            with suppress(RuntimeError):  # The screen's loop has closed.
                listener.result().call_later(callback, *arguments)

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Await backend work from the screen's loop. Cancelling the caller cancels the work."""
        return await asyncio.wrap_future(self.start(work))

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """For a caller that cannot await, since the screen's loop stands still while the terminal is lent out."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def pager(self, path: str) -> "Pager":
        """Return a window onto a log. Use it through `call`, so that the backend's thread compiles the log rules."""
        from svigil.backend.logs.pager import Pager

        return Pager(self.cluster.link, path, lambda line: self._log_rules.is_error(line))

    def painted(self) -> None:
        """The screen is up, so the rest of the work may compete with it."""
        self._loop.call_soon_threadsafe(self._painted.set)

    def refresh(self) -> None:
        """Poll now: after an action, or on request."""
        if self._monitor:
            self._loop.call_soon_threadsafe(self._monitor.request_poll)

    def retry(self) -> None:
        """The user asks, so even a login that was refused is tried again."""
        self._loop.call_soon_threadsafe(self.cluster.link.retry)
        self._loop.call_soon_threadsafe(self._colleagues_due.set)
        self.refresh()

    def show_colleagues(self, whose: Colleagues) -> None:
        self.whose = whose
        self._loop.call_soon_threadsafe(self._colleagues_due.set)

    @property
    def is_attended(self) -> bool:
        return not self._monitor or self._monitor.is_attended

    @property
    def is_seen(self) -> bool:
        return not self._monitor or self._monitor.is_seen

    def set_hidden(self, hidden: bool) -> None:
        """From any thread."""
        self._hidden = hidden
        if self._monitor:
            self._loop.call_soon_threadsafe(self._monitor.set_hidden, hidden)

    def touch(self) -> None:
        self.painted()  # the key may lend the terminal out, which stops the screen's timers
        if self._monitor:
            self._loop.call_soon_threadsafe(self._monitor.touch)
        if self._visits:
            self._loop.call_soon_threadsafe(self._visits.note_key)

    @property
    def missed(self) -> "News | None":
        """What has happened in the user's absence, until they have read it."""
        return self._visits.missed if self._visits else None

    def wave_news_away(self) -> None:
        if self._visits:
            self._visits.mark_as_read()

    async def read_news(self) -> "tuple[LastLook, Snapshot]":
        """Return the look before this visit, and a snapshot that has the logs read. For the backend's thread."""
        monitor = await self.monitor()
        with suppress(TimeoutError):
            async with asyncio.timeout(NEWS_PATIENCE):
                while not monitor.has_caught_up:
                    await monitor.next_snapshot()
        assert self._visits
        return await self._visits.read(), monitor.snapshot()

    def focus(self, task_id: str | None) -> None:
        """The task whose log is on screen."""
        self._focus = task_id
        if self._monitor:
            self._monitor.focus = task_id

    async def dismiss(self, concern: Concern) -> None:
        if self._monitor:
            await self.call(self._monitor.reader.dismiss(concern))

    def expected(self, job: Job, task_id: str) -> "Expectation | None":
        return self._monitor.reader.estimates.expected(job, task_id) if self._monitor else None

    async def expect(self, job: Job, task_id: str, expectation: "Expectation | None") -> None:
        if self._monitor:
            await self.call(self._monitor.reader.estimates.expect(job, task_id, expectation))

    async def monitor(self) -> "Monitor":
        """Return the running monitor. Only work on the backend's thread may call this, or use what it returns."""
        await self._has_monitor.wait()
        assert self._monitor
        return self._monitor

    def close(self) -> None:
        if self._thread.is_alive():
            self._listener = Future()
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop).result(5)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(2)

    @cached_property
    def _log_rules(self) -> "Rules":
        from svigil.backend.logs.rules import Rules

        return Rules(self.cluster.config.logs)

    async def _run(self, simulation: Callable[[], Coroutine[Any, Any, None]] | None) -> None:
        async with asyncio.TaskGroup() as group:
            if simulation:
                group.create_task(simulation())
            await self._show_queue()
            await self._painted.wait()
            group.create_task(self._follow_colleagues())
            # Not before now: the log rules and the actions would double the time that the start takes.
            from svigil.backend.monitor.monitor import Monitor
            from svigil.backend.news.visits import Visits
            from svigil.backend.watch.upkeep import full_upkeep

            self._monitor = Monitor(self.cluster, self._scope, full_upkeep(self.cluster, self._recover), self._interval)
            self._monitor.focus = self._focus
            self._monitor.set_hidden(self._hidden)
            self._visits = Visits(self.cluster)
            self._has_monitor.set()
            group.create_task(self._follow_visits(self._monitor, self._visits))
            await self._monitor.run(self._publish)

    async def _follow_visits(self, monitor: "Monitor", visits: "Visits") -> None:
        while True:
            snapshot = await monitor.next_snapshot()
            with suppress(LinkError):
                await visits.follow(snapshot)

    async def _show_queue(self) -> None:
        """The monitor's first poll finds this answer shared, and so costs Slurm nothing."""
        cluster = self.cluster
        queue = await Ledger(cluster.slurm, self._scope).poll_queue(self._interval or ATTENDED)
        self._first_polled_at = None if queue.outage else queue.polled_at
        if queue.jobs or queue.outage:
            self._publish(
                Snapshot(
                    cluster=cluster.name, taken_at=cluster.link.now(), queue=queue, gpu_cap=cluster.profile.max_gpus
                )
            )

    async def _follow_colleagues(self) -> None:
        cluster = self.cluster
        shown = Colleagues()
        while True:
            self._colleagues_due.clear()
            whose = self.whose
            if whose != shown:
                self._publish_colleagues(Queue(), ())
            if shown := whose:
                queue = await colleagues.read_queue(cluster.slurm, whose, with_own=False, last=self.colleagues.queue)
                self._publish_colleagues(queue, colleagues.notices(cluster.slurm))
                await asyncio.sleep(1)  # even for a key that is held down
            pause = max(cluster.profile.poll_floor, self._interval or UNATTENDED)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._colleagues_due.wait(), pause if whose else None)

    def _publish_colleagues(self, queue: Queue, notices: tuple[str, ...]) -> None:
        now = self.cluster.link.now()
        self.colleagues = Snapshot(cluster=self.cluster.name, taken_at=now, queue=queue, notices=notices)
        if self._listener.done():
            self._show(self._listener.result())

    def _publish(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        if self.colleagues.jobs:  # their clocks run too
            self.colleagues = structs.replace(self.colleagues, taken_at=snapshot.taken_at)
        if self._listener.done():
            listener = self._listener.result()
            self._show(listener)
            if self._painted.is_set():
                self._announce(listener, snapshot)
            for message in snapshot.messages:
                self.to_screen(listener.tell, message)

    def _show(self, listener: Listener) -> None:
        """A screen that nobody sees is drawn only once for each poll, for whatever captures a hidden pane."""
        polled_at = self.snapshot.queue.polled_at
        if self.is_seen or polled_at != self._drawn_poll:
            self._drawn_poll = polled_at
            self.to_screen(listener.published)

    def _announce(self, listener: Listener, snapshot: Snapshot) -> None:
        if not self._feed:
            from svigil.backend.watch.event_feed import EventFeed

            hook_failed = partial(self.to_screen, listener.hook_failed)
            self._feed = EventFeed(self.cluster, self._first_polled_at, hook_failed, simulated=self.simulated)
        if events := self._feed.take_events(snapshot):
            self.to_screen(listener.announce, events)
        if self._feed.update_status(snapshot):
            self.to_screen(listener.tally_changed)

    async def _ask(self, question: str, secret: bool) -> str | None:
        answer: Future[str | None] = Future()
        self.to_screen((await self._attached()).ask, question, secret, answer)
        return await asyncio.wrap_future(answer)

    async def _attached(self) -> Listener:
        return await asyncio.shield(asyncio.wrap_future(self._listener))

    async def _wind_down(self) -> None:
        if self._visits:
            with suppress(TimeoutError, LinkError):
                await asyncio.wait_for(self._visits.save(), 1)
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=2)
        await self.cluster.close()
