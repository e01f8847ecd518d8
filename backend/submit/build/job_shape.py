"""What a cluster allows a job, and what follows from that for the shape of a sweep."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct, structs

from svigil.backend.config import Profile
from svigil.backend.forecast.forecast import SLACK, enough_limit
from svigil.backend.model.limits import Limits, Objection, Shape
from svigil.backend.model.partitions import Partition
from svigil.backend.model.text import counted
from svigil.backend.model.units import HOUR, format_duration
from svigil.backend.slurm.batch.demand import Demand, demand_of

SHORT = 1.5 * HOUR  # a run under this spends too much of its life in the queue
MANY = 4
USUAL_GPUS_PER_NODE = 4
USUAL_THROTTLE = 8


class Packing(NamedTuple):
    """How a sweep's runs fit on whole nodes, as the steps of one job."""

    nodes: int
    per_node: int
    waves: int

    @property
    def at_once(self) -> int:
        return self.nodes * self.per_node


class JobShapes(Struct, frozen=True):
    profile: Profile
    partitions: tuple[Partition, ...] = ()  # those that the job may run in; none where Slurm could not be asked
    site: Limits = Limits()
    shape: Shape = Shape()  # what the options ask for

    @classmethod
    def of(cls, profile: Profile, site: Limits, options: Mapping[str, str]) -> "JobShapes":
        asked = options.get("partition")
        names = asked.split(",") if asked else [name for name, each in site.partitions.items() if each.default]
        partitions = tuple(site.partitions[name] for name in names if name in site.partitions)
        run = demand_of(options, partitions[0] if partitions else None)
        shape = Shape(
            qos=options.get("qos", ""),
            account=options.get("account", ""),
            nodes=run.nodes,
            cpus=run.cpus,
            gpus=run.gpus,
            gpu_type=run.gpu_type,
            memory=run.memory,
        )
        return cls(profile, partitions, site, shape)

    @property
    def partition(self) -> Partition | None:
        return self.partitions[0] if self.partitions else None

    @property
    def site_time(self) -> tuple[float, str]:
        """Return the longest time limit that any of the job's partitions allows, and who sets that limit."""
        return max(map(self.site.longest_time, self._shapes))

    @property
    def objections(self) -> list[Objection]:
        """Return the site's objections to the job, apart from its time. There are none if any partition takes it."""
        return min(map(self.site.objections, self._shapes), key=len)

    @property
    def _shapes(self) -> list[Shape]:
        return [structs.replace(self.shape, partition=each.name) for each in self.partitions] or [self.shape]

    @property
    def max_time(self) -> float:
        return min(self.profile.max_time or math.inf, self.site_time[0])

    @property
    def gpus_per_node(self) -> int:
        return (self.partition and self.partition.gpus_per_node) or USUAL_GPUS_PER_NODE

    @property
    def cpus_per_gpu(self) -> int | None:
        kinds = (kind for each in self.partitions for kind in each.node_kinds if kind.gpus)
        return self.profile.cpus_per_gpu or min((kind.cpus // kind.gpus for kind in kinds), default=None)

    def admit(self, partition: Partition, run: Demand) -> bool:
        """Return whether the site would start the job in that partition."""
        return not self.site.objections(
            structs.replace(self.shape, partition=partition.name, time_limit=run.time_limit)
        )

    def limit_for(self, runtime: float) -> float:
        """Return a time limit for this runtime, with as much slack as the cap allows.

        It is never below the runtime, even if that passes the cap, so that the checklist objects.
        """
        return max(runtime, min(self.max_time, enough_limit(runtime)))

    def pieces(self, runtime: float) -> int:
        """Return how many jobs a run of this length must be split into, if each has some slack."""
        cap = self.max_time
        return 1 if runtime <= cap else math.ceil(runtime / max(cap - SLACK, cap / 2))

    def throttle(self, run: Demand) -> int:
        """Return how many runs to allow at once, which is as many as the GPU cap has room for."""
        cap = self.profile.max_gpus
        return max(1, min(run.runs, cap // run.gpus if cap and run.gpus else USUAL_THROTTLE))

    def packing(self, run: Demand) -> Packing | None:
        """Return how the runs fit on whole nodes, or None if a run needs several or the cap allows no whole node."""
        node = self.partition
        fits = [self.gpus_per_node // run.gpus] if run.gpus else []
        if node and node.cpus_per_node:
            fits += [node.cpus_per_node // run.cpus, *([node.memory_per_node // run.memory] if run.memory else [])]
        if not (per_node := min(fits, default=0)) or run.nodes > 1:
            return None
        most = [math.ceil(run.runs / per_node)]
        if node and node.node_count:
            most.append(min(node.node_count, node.max_nodes or node.node_count))
        if run.gpus and self.profile.max_gpus:
            most.append(self.profile.max_gpus // self.gpus_per_node)
        nodes = min(most)
        return Packing(nodes, per_node, math.ceil(run.runs / (nodes * per_node))) if nodes else None

    def prefers_steps(self, run: Demand, seconds: float | None) -> tuple[bool, str]:
        """Return whether steps on whole nodes would suit runs of this length better than an array, and why."""
        packing = self.packing(run)
        cap = self.profile.max_gpus
        runs = counted(run.runs, "run")
        if not run.gpus and not self.partition:
            return False, "the nodes are unknown"
        if not packing or packing.per_node < 2:
            return False, "these runs cannot share whole nodes"
        if run.runs < max(MANY, packing.per_node):
            return False, f"{runs} are too few to take whole nodes"
        if seconds is None:
            return False, "it is not known how long a run takes"
        if packing.waves * seconds + SLACK > self.max_time:
            return False, f"as one job they would outlast the limit of {format_duration(self.max_time)}"
        if seconds < SHORT:
            return True, f"{runs} of {format_duration(seconds)} would each queue for a short turn"
        if cap and run.runs * run.gpus > cap:
            return True, f"{runs} are more than the cap of {cap} GPUs can hold, so most would queue one by one"
        return False, f"runs of {format_duration(seconds)} are long enough to queue singly, and can fail singly"
