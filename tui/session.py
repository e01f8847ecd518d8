"""The backend, on a thread of its own, so that no I/O or parsing ever holds up a key."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from svigil.backend.cluster import Cluster
from svigil.backend.link import Prompter
from svigil.backend.model.ids import JobRef
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.monitor.monitor import Monitor

if TYPE_CHECKING:
    from svigil.backend.watch.caretaker import Caretaker

T = TypeVar("T")


class Listener(NamedTuple):
    """How the session reaches the screen. Each is called on the backend's thread."""

    published: Callable[[], object]
    tell: Callable[[str], object]
    ask: Callable[[str, bool], Future[str | None]]


class Session:
    """One cluster under watch. It starts at once, so that the first poll overlaps with loading the screen."""

    def __init__(
        self,
        connect: Callable[[Prompter], Cluster],
        refs: Sequence[JobRef] = (),
        *,
        recover: bool = False,
        interval: float | None = None,
        simulation: Callable[[], Coroutine[Any, Any, None]] | None = None,
    ) -> None:
        self.cluster = connect(self._ask)
        self.refs = refs
        self.recover = recover
        self.simulated = simulation is not None
        self.monitor = Monitor(self.cluster, self.cluster.config.since, refs, interval)
        self.monitor.unhurried.clear()
        self.snapshot = self.monitor.snapshot()
        self._listener: Future[Listener] = Future()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="backend", daemon=True)
        self._thread.start()
        self.running = asyncio.run_coroutine_threadsafe(self._run(simulation), self._loop)

    def attach(self, listener: Listener) -> None:
        self._listener.set_result(listener)

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Await backend work from the screen's loop. Cancelling the caller cancels the work."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def painted(self) -> None:
        """The screen is up, so the rest of the work may compete with it."""
        self._loop.call_soon_threadsafe(self.monitor.unhurried.set)

    def refresh(self) -> None:
        """Poll now: after an action, or on request."""
        self._loop.call_soon_threadsafe(self.monitor.request_poll)

    def retry(self) -> None:
        """The user asks, so even a login that was refused is tried again."""
        self._loop.call_soon_threadsafe(self.cluster.link.retry)
        self.refresh()

    def touch(self) -> None:
        self._loop.call_soon_threadsafe(self.monitor.touch)

    def close(self) -> None:
        if self._thread.is_alive():
            self._listener = Future()
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop).result(5)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(2)

    async def _run(self, simulation: Callable[[], Coroutine[Any, Any, None]] | None) -> None:
        async with asyncio.TaskGroup() as group:
            if simulation:
                group.create_task(simulation())
            await self.monitor.run(self._publish, self._look_after_jobs)

    def _publish(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        if self._listener.done():
            self._listener.result().published()

    async def _look_after_jobs(self, snapshot: Snapshot) -> None:
        listener = await self._attached()
        for sentence in await self._caretaker.look_after(snapshot):
            listener.tell(sentence)

    @cached_property
    def _caretaker(self) -> "Caretaker":
        from svigil.backend.watch.caretaker import Caretaker

        return Caretaker(self.cluster, self.recover)

    async def _ask(self, question: str, secret: bool) -> str | None:
        return await asyncio.wrap_future((await self._attached()).ask(question, secret))

    async def _attached(self) -> Listener:
        return await asyncio.shield(asyncio.wrap_future(self._listener))

    async def _wind_down(self) -> None:
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=2)
        await self.cluster.close()
