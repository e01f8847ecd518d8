"""The backend, on a thread of its own, so that no I/O or parsing ever holds up a key."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from svigil.backend.cluster import Cluster
from svigil.backend.link import Prompter
from svigil.backend.model.ids import JobRef
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.monitor.monitor import Monitor

T = TypeVar("T")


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
        self.snapshot = self.monitor.snapshot()
        self._on_snapshot: Callable[[], object] = lambda: None
        self._prompter: Future[Callable[[str, bool], Future[str | None]]] = Future()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="backend", daemon=True)
        self._thread.start()
        self.running = asyncio.run_coroutine_threadsafe(self._run(simulation), self._loop)

    def attach(self, on_snapshot: Callable[[], object], ask: Callable[[str, bool], Future[str | None]]) -> None:
        """Both are called on the backend's thread."""
        self._on_snapshot = on_snapshot
        self._prompter.set_result(ask)

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Await backend work from the screen's loop. Cancelling the caller cancels the work."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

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
            self._on_snapshot = lambda: None
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop).result(5)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(2)

    async def _run(self, simulation: Callable[[], Coroutine[Any, Any, None]] | None) -> None:
        async with asyncio.TaskGroup() as group:
            if simulation:
                group.create_task(simulation())
            await self.monitor.run(self._publish)

    def _publish(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._on_snapshot()

    async def _ask(self, question: str, secret: bool) -> str | None:
        ask = await asyncio.shield(asyncio.wrap_future(self._prompter))
        return await asyncio.wrap_future(ask(question, secret))

    async def _wind_down(self) -> None:
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=2)
        await self.cluster.close()
