"""Follows when the user of a monitor comes and goes, and keeps a summary of what they have missed."""

import math

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import MINUTE
from svigil.backend.news.items import News, items_in, news_of
from svigil.backend.news.last_look import LastLook, read_last_look, save_look

ABSENCE = 10 * MINUTE  # without a key
EVERY = MINUTE  # between reads or writes of the last look


class Visits:
    """Only a key shows that somebody looks, so a monitor in a forgotten pane uses up no news."""

    def __init__(self, cluster: Cluster) -> None:
        self.last_look: LastLook | None = None  # before the present visit, or during an absence the latest
        self.missed: News | None = None  # until the user has read or waved away the line that tells of it
        self._cluster = cluster
        self._came_at: float | None = None
        self._pressed_at = -math.inf
        self._read_at = -math.inf
        self._saved_at = -math.inf
        self._seen: Snapshot | None = None  # at the latest key, unless that has been saved
        self._latest: Snapshot | None = None
        self._is_read = False

    def note_key(self) -> None:
        self._pressed_at = clock.monotonic()
        self._came_at = self._came_at or self._pressed_at
        self._seen = self._latest

    def mark_as_read(self) -> None:
        self._is_read = True
        self.missed = None

    async def read(self) -> LastLook:
        """The user turns to the news. Return the look that it begins with."""
        self.mark_as_read()
        self.last_look = self.last_look or await read_last_look(self._cluster)
        return self.last_look

    async def follow(self, snapshot: Snapshot) -> None:
        """Take the monitor's next snapshot."""
        queue = snapshot.queue
        if queue.outage or not (queue.has_history or queue.accounting_outage):
            return
        now = clock.monotonic()
        if now - self._saved_at >= EVERY:
            await self.save()
        if self._came_at and now - self._pressed_at >= ABSENCE:
            self._came_at = None
            self._is_read = False
        before = self.last_look, self._latest and (self._latest.jobs, self._latest.concerns, self._latest.recounts)
        if not self.last_look or (not self._came_at and now - self._read_at >= EVERY):
            self.last_look = await read_last_look(self._cluster)  # the user may have looked elsewhere
            self._read_at = now
        self._latest = snapshot
        if self._is_read or (self._came_at and now - self._came_at >= ABSENCE):
            self.mark_as_read()
        elif before != (self.last_look, (snapshot.jobs, snapshot.concerns, snapshot.recounts)):
            items = items_in(snapshot, self.last_look)
            # What happens while the user is here needs no line of its own.
            is_due = self.missed or not self._came_at or not before[0]
            self.missed = news_of(self.last_look.at, items) if items and is_due else None

    async def save(self) -> None:
        if seen := self._seen:
            self._seen = None
            self._saved_at = clock.monotonic()
            await save_look(self._cluster, seen)
