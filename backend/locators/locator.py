"""What a way of finding logs has to offer."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from svigil.backend.model.jobs import Job, LogFile

Found = Mapping[str, tuple[LogFile, ...]]
"""All the logs of each task whose list is to change, by id. An id like `812.NAME` adds a step that Slurm lacks."""


class Locator(Protocol):
    async def refresh(self, jobs: Sequence[Job]) -> None:
        """All its I/O, once for each poll. Raises HostError for what the user should be told."""

    def locate(self, job: Job) -> Found:
        """The job has the logs that Slurm's patterns and the locators before this one gave it."""
