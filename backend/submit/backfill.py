"""The partitions that a job can be offered to at once, so that it starts in the first gap."""

import math

from svigil.backend.cluster import Cluster
from svigil.backend.model.partitions import Partition
from svigil.backend.slurm import sbatch
from svigil.backend.slurm.demand import demand_of
from svigil.backend.slurm.options import read_directives
from svigil.backend.slurm.partitions import partitions
from svigil.backend.submit.situation import profile_options

MOST = 6


async def backfill_partitions(cluster: Cluster, script: str) -> list[str]:
    """The default first. Never one in which the job could be preempted, or would outrank other people's."""
    known = sorted((await partitions(cluster.slurm)).values(), key=lambda each: not each.default)
    own = read_directives(script)
    run = demand_of(own)

    def suits(each: Partition) -> bool:
        fits = any(k.cpus >= run.cpus and k.gpus >= run.gpus and k.memory >= (run.memory or 0) for k in each.node_kinds)
        wastes = not run.gpus and each.gpus_per_node and not each.default and not known[0].gpus_per_node
        ordinary = not each.hidden and not each.preemptible and each.priority_tier <= known[0].priority_tier
        long_enough = (run.time_limit or 0) <= (each.max_time or math.inf)
        return each.state == "UP" and fits and long_enough and ordinary and not wastes

    defaults = {name: value for name, value in profile_options(cluster.profile).items() if name not in own}
    home, names = (await cluster.link.host()).home, []
    for each in [*filter(suits, known)][:MOST]:
        request = sbatch.Request(script=script, directory=home, options=defaults | {"partition": each.name})
        if not (await sbatch.try_out(cluster.slurm, request)).refusal:
            names.append(each.name)
    return names
