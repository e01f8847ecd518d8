"""What became of a submission whose command was cut short."""

import asyncio
from typing import NamedTuple

from svigil.backend.cluster import Cluster
from svigil.backend.errors import SlurmError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase
from svigil.backend.model.scope import Scope
from svigil.backend.model.units import DAY
from svigil.backend.slurm.batch import sbatch
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.submit.waiting import successors

WHILE_STOPPING = (0, 2, 4, 8, 16)  # seconds before each look at a job that may just have been cancelled


class Fate(NamedTuple):
    job_id: str | None = None  # None: it made no job, or none that can be found
    is_active: bool = False  # the job, or one that carries its work on, waits or runs
    is_obsolete: bool = False  # nobody waits for its result: it made no job, or that was cancelled or ended long ago


async def fate_of(cluster: Cluster, request: sbatch.Request, ticket: str) -> Fate:
    """Never makes a job. Raises if Slurm cannot be asked."""
    try:
        job_id = await sbatch.earlier_job(cluster.slurm, request, ticket)
    except sbatch.UnconfirmedError as error:
        if error.looked:
            return Fate()
        raise SlurmError(error.message, "Run the same command again: it will not make a second job.") from None
    if not job_id:
        return Fate(is_obsolete=True)
    jobs = await _once_stopped(cluster, [job_id])
    while not any(job.active for job in jobs) and (heirs := await successors(cluster, jobs)):
        jobs = await _once_stopped(cluster, heirs)
    if not jobs:
        return Fate()
    if any(job.active for job in jobs):
        return Fate(job_id, is_active=True)
    ended = max(task.ended or cluster.link.now() for job in jobs for task in job.tasks)
    is_cancelled = any(job.tally.get(Phase.CANCELLED) for job in jobs)
    return Fate(job_id, is_obsolete=is_cancelled or cluster.link.now() - ended > DAY)


async def _once_stopped(cluster: Cluster, job_ids: list[str]) -> list[Job]:
    """Slurm tells how a job ended only once its processes have gone."""
    ledger = Ledger(cluster.slurm, Scope.only([JobRef(job_id) for job_id in job_ids]))
    for pause in WHILE_STOPPING:
        await asyncio.sleep(pause)
        queue = await ledger.poll(0)
        if queue.outage:
            raise queue.outage
        active = [task for job in queue.jobs for task in job.tasks if task.active]
        if not active or not all(task.stopping for task in active):
            break
    return list(queue.jobs)
