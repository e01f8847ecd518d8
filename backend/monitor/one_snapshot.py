"""A single snapshot, for a command. Slurm is asked first, and the code that reads logs is loaded while it answers."""

import asyncio
import importlib
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from svigil.backend.cluster import Cluster
from svigil.backend.errors import SvigilError
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.probe.runtime import session
from svigil.backend.slurm.queue.lag import CATCHING_UP, lacks_submit_line, young_jobs
from svigil.backend.slurm.queue.ledger import ATTENDED, Ledger

if TYPE_CHECKING:
    from svigil.backend.monitor.monitor import Monitor

MODULES = ("svigil.backend.monitor.monitor", "svigil.backend.script.setup")
PROBE_MODULES = ["logs.scan", "logs.search", "trackers.run_folders", "trackers.wandb_files"]


async def one_snapshot(cluster: Cluster, scope: Scope, max_age: float = ATTENDED) -> Snapshot:
    """Raises if Slurm cannot be asked."""
    return await snapshot_from(cluster, Ledger(cluster.slurm, scope), max_age)


async def snapshot_from(cluster: Cluster, ledger: Ledger, max_age: float) -> Snapshot:
    """Like `one_snapshot`, with a new ledger that the caller can go on using."""
    _, monitor, _ = await asyncio.gather(ledger.poll(max_age), _monitor(cluster, ledger), _load_in_probe(cluster))
    async with aclosing(monitor):
        snapshot = await monitor.read(max_age)
    if snapshot.queue.outage:
        raise snapshot.queue.outage
    return snapshot


async def snapshot_with_parameters(cluster: Cluster, scope: Scope) -> Snapshot:
    """A command has one look, so it waits for the command lines of jobs that were only just submitted."""
    for pause in (0, *CATCHING_UP):
        await asyncio.sleep(pause)
        snapshot = await one_snapshot(cluster, scope, 0)
        site = await cluster.slurm.site()
        if not any(lacks_submit_line(job, site) for job in young_jobs(snapshot.queue, cluster.link.now())):
            break
    return snapshot


async def _monitor(cluster: Cluster, ledger: Ledger) -> "Monitor":
    for module in MODULES:
        await asyncio.to_thread(importlib.import_module, module)
    from svigil.backend.monitor.monitor import Monitor

    return Monitor(cluster, ledger.scope, ledger=ledger)


async def _load_in_probe(cluster: Cluster) -> None:
    with suppress(SvigilError):  # The poll meets the same trouble, and reports it.
        await cluster.link.remote(session.load)(PROBE_MODULES)
