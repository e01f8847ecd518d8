"""Reads the logs of a queue's tasks, and says what they mean."""

from collections.abc import Mapping

from svigil.backend.cluster import Cluster
from svigil.backend.model.findings import Concern
from svigil.backend.model.reading import Reading
from svigil.backend.model.snapshot import Queue


class Reader:
    def __init__(self, cluster: Cluster) -> None:
        self.readings: Mapping[str, Reading] = {}
        self.concerns: tuple[Concern, ...] = ()
        self.notices: tuple[str, ...] = ()
        self._cluster = cluster

    async def tick(self, queue: Queue, focus: str | None) -> None:
        """One second's share of the work: the task in focus, and the others in turn."""

    async def read_all(self, queue: Queue) -> None:
        """Every log that matters, to its end."""

    async def dismiss(self, concern: Concern) -> None:
        """Hide a concern until another task joins it."""

    async def close(self) -> None:
        """End any helper process."""
