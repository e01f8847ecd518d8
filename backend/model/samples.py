"""What a job used over time, node by node."""

from enum import StrEnum

from msgspec import Struct, field


class Metric(StrEnum):
    CPU = "cpu"  # cores
    MEMORY = "memory"  # bytes
    GPU = "gpu"  # the mean over the node's GPUs, from 0 to 1
    GPU_MEMORY = "gpu_memory"  # bytes
    IO = "io"  # bytes a second
    NETWORK = "network"  # bytes a second; the whole node's, like the next two
    INFINIBAND = "infiniband"
    METADATA = "metadata"  # operations a second
    PROCESSES = "processes"  # that have a thread that wants a core
    THREADS = "threads"  # that want a core


class NodeSample(Struct, frozen=True, array_like=True, gc=False):
    """Means over the `seconds` before `at`, and for memory the peak."""

    at: float
    seconds: float
    values: dict[Metric, float]


class NodeSamples(Struct, frozen=True):
    cores: int
    samples: tuple[NodeSample, ...]
    absent: dict[Metric, str] = field(default_factory=dict)  # why there are no values


class Recording(Struct, frozen=True):
    nodes: dict[str, NodeSamples] = field(default_factory=dict)
    grain: float = 1  # samples within one multiple of this many seconds are merged


class Imbalance(Struct, frozen=True):
    ratio: float  # standard deviation over mean
    metric: Metric
    node: str  # the one that does least
    its_share: float  # of its cores or GPUs
    others_share: float


class Crowding(Struct, frozen=True):
    node: str
    processes: float
    threads: float
    cores: int


class Sampled(Struct, frozen=True, kw_only=True):
    """What a recording comes to. None: not measured, or not for long enough."""

    seconds: float
    node_memory: float | None = None  # the fullest node's peak
    gpu_use: float | None = None
    imbalance: Imbalance | None = None
    crowding: Crowding | None = None  # on the node with the most threads to a core
    metadata: tuple[str, float] | None = None  # the busiest node, and its highest rate
    absent: dict[Metric, str] = field(default_factory=dict)  # what no node had
