"""The other partitions that a job could be offered to, so that it starts in the first gap."""

import math
from typing import NamedTuple

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.model.partitions import Partition, Room
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm.batch import sbatch
from svigil.backend.slurm.batch.demand import Demand, demand_of
from svigil.backend.slurm.batch.options import read_directives
from svigil.backend.slurm.resources.capacity import capacity
from svigil.backend.slurm.resources.limits import read_limits
from svigil.backend.submit.build.job_shape import JobShapes
from svigil.backend.submit.defaults import profile_options

MOST_TRIED = 6
LONG_WAIT = 10 * MINUTE


class Opening(NamedTuple):
    room: Room
    start: float  # as Slurm expects it there


async def backfill_partitions(cluster: Cluster, script: str) -> list[str]:
    """The default first."""
    site = await read_limits(cluster.slurm)
    known = sorted(site.partitions.values(), key=lambda each: not each.default)
    own = read_directives(script)
    home = (await cluster.link.host()).home
    defaults = {name: value for name, value in profile_options(cluster.profile).items() if name not in own}
    request = sbatch.Request(script=script, directory=home, options=defaults)
    run = demand_of(own)
    limits = JobShapes.of(cluster.profile, site, defaults | own)
    suited = [each for each in known if suits(each, run, usual=known[0]) and limits.admit(each, run)][:MOST_TRIED]
    return [each.name for each in suited if not (await _trial_in(cluster, request, each)).refusal]


async def earlier_opening(
    cluster: Cluster, request: sbatch.Request, run: Demand, limits: JobShapes, start: float
) -> Opening | None:
    """A partition that has room now, and in which Slurm would start the job well before `start`."""
    if start - cluster.link.now() < LONG_WAIT:  # which spares most checks a look at every node
        return None
    chosen = limits.partitions
    known = (each for each in limits.site.partitions.values() if each not in chosen and limits.admit(each, run))
    if not (others := {each.name for each in known if suits(each, run, usual=chosen[0])}):
        return None
    rooms = [
        room
        for room in (await capacity(cluster.slurm)).rooms
        if room.partition.name in others and room.free_gpus >= run.gpus and room.free_cpus >= run.cpus
    ]
    for room in sorted(rooms, key=lambda room: (room.pending, -room.free_gpus, -room.free_cpus))[:MOST_TRIED]:
        there = (await _trial_in(cluster, request, room.partition)).start
        if there and there <= start - LONG_WAIT:
            return Opening(room, there)
    return None


def suits(partition: Partition, run: Demand, usual: Partition) -> bool:
    """Never one in which the job could be preempted, would outrank other people's, or would keep GPUs idle."""
    fitting = sum(
        kind.count
        for kind in partition.node_kinds
        if run.nodes * kind.cpus >= run.cpus
        and run.nodes * kind.gpus >= run.gpus
        and run.nodes * kind.memory >= (run.memory or 0)
    )
    fits = run.nodes <= min(fitting, partition.max_nodes or fitting)
    wastes = not run.gpus and partition.gpus_per_node and not usual.gpus_per_node
    ordinary = not partition.hidden and not partition.preemptible and partition.priority_tier <= usual.priority_tier
    long_enough = (run.time_limit or 0) <= (partition.max_time or math.inf)
    return partition.state == "UP" and fits and long_enough and ordinary and not wastes


async def _trial_in(cluster: Cluster, request: sbatch.Request, partition: Partition) -> sbatch.Trial:
    options = request.options | {"partition": partition.name}
    return await sbatch.try_out(cluster.slurm, structs.replace(request, options=options))
