"""What a monitor does with a snapshot besides drawing it: find events, run the user's command, store the status."""

import asyncio
from collections.abc import Callable

from svigil.backend.cluster import Cluster
from svigil.backend.errors import SvigilError
from svigil.backend.events.announcer import Announcer
from svigil.backend.model.events import Event
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.watch import status
from svigil.backend.watch.hook import run_hook


class EventFeed:
    """It runs on the backend's loop, which goes on while the terminal is lent out."""

    def __init__(
        self, cluster: Cluster, since: float | None, hook_failed: Callable[[str], object], *, simulated: bool
    ) -> None:
        self._label = cluster.label
        self._settings = cluster.config.notify
        self._announcer = Announcer(self._settings.quiet_for, since)
        self._hook_failed = hook_failed
        self._simulated = simulated
        self._summary: object = None
        self._polled_at: float | None = None
        self._hooks = asyncio.Lock()
        self._running_hooks: set[asyncio.Task[None]] = set()

    def take_events(self, snapshot: Snapshot) -> list[Event]:
        """Return the new events that the user wants to hear of, and start the user's command for each."""
        events = [event for event in self._announcer.consider(snapshot) if event.kind in self._settings.events]
        if events and self._settings.command and not self._simulated:
            hook = asyncio.create_task(self._run_command(self._settings.command, events, snapshot.cluster))
            self._running_hooks.add(hook)
            hook.add_done_callback(self._running_hooks.discard)
        return events

    def update_status(self, snapshot: Snapshot) -> bool:
        """Store the line that `svigil status` prints, and return whether its words have changed."""
        if snapshot.queue.polled_at is None:
            return False
        summary = status.summary_of(snapshot)
        has_changed = summary != self._summary
        if (has_changed or snapshot.queue.polled_at != self._polled_at) and not self._simulated:
            status.store_aside(snapshot, self._label)
        self._summary = summary
        self._polled_at = snapshot.queue.polled_at
        return has_changed

    async def _run_command(self, command: str | tuple[str, ...], events: list[Event], cluster: str) -> None:
        problem = None
        async with self._hooks:
            for event in events:
                try:
                    await run_hook(command, event, cluster)
                except SvigilError as error:
                    problem = error
        if problem:
            self._hook_failed(str(problem))
