"""Follows one job to its end, within the polling budget."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, repeat

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import SlurmError, SvigilError
from svigil.backend.history.lineage import read_origins
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.scope import Scope
from svigil.backend.model.single_tasks import spread
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.host import files
from svigil.backend.slurm.queue.ledger import Ledger

FIRST_PAUSES = (2, 5, 10, *[15] * 7)  # a job that fails does so mostly at once
PAUSE = MINUTE
LOST_AFTER = 5 * MINUTE
TIMED_OUT = 124  # as timeout(1) has it
TAIL_BYTES = 16 << 10

OnPoll = Callable[[list[Job], SvigilError | None], None]


async def wait_for(cluster: Cluster, job_id: str, report: OnPoll) -> list[Job]:
    """The job, or its components, once ended. An outage is reported and outlasted."""
    ref = JobRef(job_id)
    ledger = Ledger(cluster.slurm, Scope.only([ref]))
    pauses = chain(FIRST_PAUSES, repeat(PAUSE))
    max_age = 0.0
    known_at = clock.monotonic()
    doubted = False
    while True:
        queue = await ledger.poll_queue(max_age)
        if not any(job.active for job in queue.jobs):
            queue = await ledger.poll_accounting(max_age)
        jobs = list(queue.jobs)
        pause = next(pauses)
        report(jobs, queue.outage)
        tasks = [task for job in jobs for task in job.tasks]
        if queue.outage or any(task.active for task in tasks):
            known_at = clock.monotonic()
            doubted = False
        elif not tasks or any(task.phase is Phase.UNKNOWN for task in tasks):
            if clock.monotonic() - known_at > LOST_AFTER:
                why = str(queue.accounting_outage or "")
                raise SlurmError(f"Job {job_id} has left the queue, and Slurm does not say how it ended", why)
        elif doubted or not any(task.preempted or task.lost_node for task in tasks):
            return jobs
        else:  # those states show for a moment even when Slurm runs the job again
            doubted = True
            pause = 10
        max_age = max(pause, cluster.profile.poll_floor)
        await asyncio.sleep(max_age)


async def successors(cluster: Cluster, jobs: list[Job]) -> list[str]:
    """The jobs that svigil has made to carry on from this one, if they stand in for every task that did not succeed."""
    try:
        lineage = Lineage.of(await read_origins(cluster.store), jobs)
    except SvigilError:
        return []
    heirs = dict.fromkeys(lineage.taken_over_by(task) for task in spread(unsuccessful(jobs), {}))
    return [] if None in heirs else list(filter(None, heirs))


def unsuccessful(jobs: list[Job]) -> list[Task]:
    """Those that failed come before those that were cancelled."""
    tasks = (task for job in jobs for task in job.tasks if task.phase is not Phase.COMPLETED)
    return sorted(tasks, key=lambda task: task.phase is not Phase.FAILED)


def exit_status(jobs: list[Job]) -> int:
    """As a shell would give it, of the first task that did not succeed. Never 0 for one that did not."""
    for task in unsuccessful(jobs):
        if task.timed_out:
            return TIMED_OUT
        return task.exit_code or (128 + task.signal if task.signal and task.signal < 65 else 1)
    return 0


async def log_tail(cluster: Cluster, path: str, lines: int = 20) -> list[str] | None:
    """None if the log does not appear."""
    for pause in (0, 1, 2, 4):
        await asyncio.sleep(pause)
        with suppress(SvigilError):
            part = await cluster.link.remote(files.read)(path=path, start=-TAIL_BYTES, length=TAIL_BYTES)
            found = part["data"].decode("utf-8", "replace").rstrip().split("\n")
            whole = found[1:] if part["start"] and found[1:] else found
            return [line.rstrip("\r").rpartition("\r")[2] for line in whole[-lines:] if part["data"]]
    return None
