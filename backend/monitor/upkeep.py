"""What is done after each poll, by the monitor and by `watch` alike."""

import asyncio
import math
import time
from contextlib import suppress
from typing import Protocol

from svigil.backend.cluster import Cluster
from svigil.backend.errors import SvigilError
from svigil.backend.model.jobs import Phase
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import HOUR
from svigil.backend.slurm.batch.lost_characters import exact_commands
from svigil.backend.slurm.batch.scripts import accounting_keeps_scripts, fetch_scripts

SCRIPTS_PER_POLL = 2
PRUNE_AFTER = 5  # seconds; the start is busy enough


class Upkeep(Protocol):
    async def after_poll(self, snapshot: Snapshot) -> list[str]:
        """Called only if Slurm has answered. Gives what the user should know, in sentences."""


class ScriptSaving:
    """Saves scripts while the controller has them, since a rerun will need them. Failed jobs come first."""

    def __init__(self, cluster: Cluster) -> None:
        self._slurm = cluster.slurm
        self._sought: set[str] = set()

    async def after_poll(self, snapshot: Snapshot) -> list[str]:
        unsought = [job for job in snapshot.whole_jobs if job.id not in self._sought]
        failed = [job for job in unsought if job.tally.get(Phase.FAILED) and any(task.queued for task in job.tasks)]
        chosen = failed[:SCRIPTS_PER_POLL]
        if not chosen and not await accounting_keeps_scripts(self._slurm):  # it may fail with no svigil running
            chosen = [job for job in unsought if job.phase is Phase.RUNNING][:1]
        await fetch_scripts(self._slurm, chosen)
        await exact_commands(self._slurm, chosen)
        self._sought.update(job.id for job in chosen)
        return []


class FederationCheck:
    """Makes later polls cheaper. The first does not wait for it."""

    def __init__(self, cluster: Cluster) -> None:
        self._slurm = cluster.slurm

    async def after_poll(self, snapshot: Snapshot) -> list[str]:
        await self._slurm.learn_of_federation()
        return []


class Pruning:
    """Removes old records, in the background: on a slow home that can take longer than a poll may wait."""

    def __init__(self, cluster: Cluster) -> None:
        self._store = cluster.store
        self._begun_at = -math.inf
        self._work: asyncio.Task[None] | None = None

    async def after_poll(self, snapshot: Snapshot) -> list[str]:
        if time.monotonic() - self._begun_at > HOUR:
            self._begun_at = time.monotonic()
            self._work = asyncio.create_task(self._prune())
        return []

    async def _prune(self) -> None:
        await asyncio.sleep(PRUNE_AFTER)
        with suppress(SvigilError):
            await self._store.prune()
