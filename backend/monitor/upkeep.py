"""What is done after each poll, by the monitor and by `watch` alike."""

import asyncio
import math
from contextlib import suppress
from typing import Protocol

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, SvigilError
from svigil.backend.model.jobs import Job, Phase
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import HOUR
from svigil.backend.slurm.batch import environments
from svigil.backend.slurm.batch.lost_characters import exact_commands
from svigil.backend.slurm.batch.scripts import accounting_keeps_scripts, fetch_scripts, save_unchanged_files

SCRIPTS_PER_POLL = 2
PRUNE_AFTER = 5  # seconds; the start is busy enough


class Upkeep(Protocol):
    async def after_poll(self, snapshot: Snapshot) -> list[str]:
        """Called only if Slurm has answered. Gives what the user should know, in sentences."""


class RerunSaving:
    """Saves what a rerun will need while it is still to be had: a job's script, arguments and environment."""

    def __init__(self, cluster: Cluster) -> None:
        self._slurm = cluster.slurm
        self._seen: set[tuple[str, bool]] = set()  # each job, and whether any of it ran then
        self._sought: set[str] = set()  # of the controller

    async def after_poll(self, snapshot: Snapshot) -> list[str]:
        jobs = [job for job in snapshot.whole_jobs if any(task.queued for task in job.tasks)]
        await self._save_for_free(jobs)
        await self._ask_controller(jobs)
        return []

    async def _save_for_free(self, jobs: list[Job]) -> None:
        """Read the files and processes of the login host, which costs Slurm no request and the job no step."""
        present = {(job.id, bool(job.tally.get(Phase.RUNNING))): job for job in jobs}
        new = {key: job for key, job in present.items() if key not in self._seen}
        self._seen = set(present)
        with suppress(HostError):
            await save_unchanged_files(self._slurm, list(new.values()))
            running = [job for (_, runs), job in new.items() if runs]
            await environments.save(self._slurm.store, await environments.from_this_host(self._slurm, running))

    async def _ask_controller(self, jobs: list[Job]) -> None:
        """Failed jobs come first, since the controller will soon forget them."""
        self._sought &= {job.id for job in jobs}
        unsought = [job for job in jobs if job.id not in self._sought]
        chosen = [job for job in unsought if job.tally.get(Phase.FAILED)][:SCRIPTS_PER_POLL]
        if not chosen and not await accounting_keeps_scripts(self._slurm):  # it may fail with no svigil running
            chosen = sorted((job for job in unsought if job.active), key=lambda job: job.phase is Phase.PENDING)[:1]
        await fetch_scripts(self._slurm, chosen)
        await exact_commands(self._slurm, chosen)
        self._sought.update(job.id for job in chosen)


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
        if clock.monotonic() - self._begun_at > HOUR:
            self._begun_at = clock.monotonic()
            self._work = asyncio.create_task(self._prune())
        return []

    async def _prune(self) -> None:
        await asyncio.sleep(PRUNE_AFTER)
        with suppress(SvigilError):
            await self._store.prune()
