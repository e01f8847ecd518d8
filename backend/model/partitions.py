"""Partitions: what they allow, and what is free in them. None is no limit."""

from collections.abc import Iterable

from msgspec import Struct

from svigil.backend.model.text import listed


class NodeKind(Struct, frozen=True, kw_only=True):
    """Nodes with the same hardware."""

    count: int
    cpus: int
    memory: int
    gpus: int
    gpu_types: tuple[str, ...] = ()


class AccessRule(Struct, frozen=True):
    """Who may use a partition. With a list of those allowed, Slurm ignores the other."""

    allowed: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()

    def admits(self, names: Iterable[str]) -> bool:
        if self.allowed:
            return not set(self.allowed).isdisjoint(names)
        return set(self.denied).isdisjoint(names)

    def spelled(self, kind: str) -> str:
        if self.allowed:
            return f"takes only {kind} {listed(self.allowed, separator=' or ')}"
        return f"does not take {kind} {listed(self.denied, separator=' or ')}"


class Partition(Struct, frozen=True, kw_only=True):
    name: str
    state: str = "UP"  # DOWN takes jobs but starts none, DRAIN takes none, INACTIVE does neither
    default: bool = False
    hidden: bool = False
    preemptible: bool = False  # some other partition or QOS can take its jobs' nodes
    priority_tier: int = 1  # its jobs go before, and may preempt, those of a lower one
    max_time: float | None = None
    default_time: float | None = None  # None: a job with no --time gets max_time
    max_nodes: int | None = None  # for one job
    max_memory: int | None = None  # for one job on one node
    qos: str = ""  # its limits bind every job here, whatever the job's own QOS
    qos_rule: AccessRule = AccessRule()
    account_rule: AccessRule = AccessRule()
    group_rule: AccessRule = AccessRule()
    nodes: str = ""
    node_kinds: tuple[NodeKind, ...] = ()  # none where the site hides its nodes

    @property
    def node_count(self) -> int:
        return sum(kind.count for kind in self.node_kinds)

    @property
    def cpus_per_node(self) -> int:
        """Of the node with the most, like the two below."""
        return max((kind.cpus for kind in self.node_kinds), default=0)

    @property
    def gpus_per_node(self) -> int:
        return max((kind.gpus for kind in self.node_kinds), default=0)

    @property
    def memory_per_node(self) -> int:
        return max((kind.memory for kind in self.node_kinds), default=0)


class Room(Struct, frozen=True, kw_only=True):
    """One partition right now. Free means that a job could start on it."""

    partition: Partition
    free_gpus: int
    gpus: int
    free_cpus: int
    cpus: int
    idle_nodes: int
    nodes: int
    pending: int  # tasks that wait for their turn; not those that are held or wait for another job


class Outage(Struct, frozen=True, kw_only=True):
    """Nodes that are out of service for the same reason."""

    nodes: tuple[str, ...]
    partitions: tuple[str, ...]
    state: str
    reason: str
    since: float | None


class Capacity(Struct, frozen=True, kw_only=True):
    rooms: tuple[Room, ...]
    outages: tuple[Outage, ...]
    taken_at: float
    own_jobs_only: bool = False  # the site hides other users' jobs, so `pending` is too low
    nodes_hidden: bool = False  # the site hides its nodes, so a room tells only of its partition and its queue
    problem: str = ""  # why this is stale

    def room(self, name: str) -> Room | None:
        return next((room for room in self.rooms if room.partition.name == name), None)
