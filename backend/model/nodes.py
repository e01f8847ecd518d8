"""The nodes of a cluster, with what the user has on them. Fields are JSON keys."""

from msgspec import Struct


class Node(Struct, frozen=True, kw_only=True):
    """Free means that a job could start on it."""

    name: str
    state: str
    reason: str | None  # why it is out of service
    partitions: tuple[str, ...]
    free_gpus: int
    gpus: int
    free_cpus: int
    cpus: int
    free_memory: int
    memory: int
    jobs: tuple[str, ...] = ()  # the user's tasks that run on it
    runs: int = 0  # those that have ended on it lately
    faults: tuple[str, ...] = ()  # those of them that failed for the cluster's reasons
    is_suspect: bool = False  # they are more than chance allows


class Nodes(Struct, frozen=True, kw_only=True):
    nodes: tuple[Node, ...]  # the suspects first, and then those with the user's jobs
    exclude: str | None  # the suspects, as --exclude takes them
    rerun: tuple[str, ...]  # the tasks that failed on them, and have yet to be run again
    taken_at: float
    problem: str | None = None  # why this is stale
