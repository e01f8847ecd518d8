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

    # From the CPU's counters, in user mode, each a second.
    PAGE_FAULTS = "page_faults"
    CYCLES = "cycles"
    INSTRUCTIONS = "instructions"
    STALLS = "stalls"  # cycles
    FLOPS = "flops"
    MEMORY_TRAFFIC = "memory_traffic"  # bytes, estimated from last-level cache misses
    # Worked out from those, and never stored.
    CPI = "cpi"
    STALLED_SHARE = "stalled_share"

    # Of one GPU, which has GPU and GPU_MEMORY too.
    GPU_MEMORY_LIMIT = "gpu_memory_limit"
    GPU_MEMORY_BUSY = "gpu_memory_busy"  # the share of the time in which it was read or written
    GPU_POWER = "gpu_power"  # watts
    GPU_POWER_LIMIT = "gpu_power_limit"
    GPU_CLOCK = "gpu_clock"  # MHz
    GPU_TOP_CLOCK = "gpu_top_clock"
    GPU_TEMPERATURE = "gpu_temperature"  # °C
    GPU_CAPPED = "gpu_capped"  # the share of the time in which its power limit held its clock down
    GPU_HOT = "gpu_hot"  # or heat did
    GPU_BRAKED = "gpu_braked"  # or the hardware, as for a failing power supply
    GPU_CORRECTED = "gpu_corrected"  # ECC errors since the driver was loaded
    GPU_UNCORRECTED = "gpu_uncorrected"


class NodeSample(Struct, frozen=True, array_like=True, gc=False):
    """Means over the `seconds` before `at`, and for memory and errors the peak."""

    at: float
    seconds: float
    values: dict[Metric, float]


class ProcessUse(Struct, frozen=True, kw_only=True, gc=False):
    node: str = ""
    pid: int
    rank: int | None  # None: it only launches ranks
    command: tuple[str, ...]
    cpu: float  # cores
    memory: float
    threads: int


class NodeSamples(Struct, frozen=True):
    cores: int
    samples: tuple[NodeSample, ...]
    absent: dict[Metric, str] = field(default_factory=dict)  # why there are no values
    gpus: dict[str, tuple[NodeSample, ...]] = field(default_factory=dict)  # by index
    processes: tuple[ProcessUse, ...] = ()  # as of the last sample, the busiest first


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


class Counted(Struct, frozen=True, kw_only=True):
    """What the CPUs' counters come to. Rates are of all nodes together."""

    cycles: float  # a second
    cpi: float
    stalled_share: float | None = None
    flops: float | None = None
    memory_traffic: float | None = None
    misses: float | None = None  # of the last-level cache, in 1,000 instructions


class GpuUse(Struct, frozen=True, kw_only=True):
    """Means, and for memory, temperature and errors the peak."""

    node: str
    index: str
    use: float | None = None
    memory: float | None = None
    memory_limit: float | None = None
    power: float | None = None
    power_limit: float | None = None
    energy: float | None = None  # joules
    clock: float | None = None
    top_clock: float | None = None
    temperature: float | None = None
    capped: float | None = None
    hot: float | None = None
    braked: float | None = None
    corrected: float | None = None
    uncorrected: float | None = None

    @property
    def name(self) -> str:
        return f"GPU {self.index} of {self.node}"


class Spin(Struct, frozen=True):
    """The last stretch of samples, if in it each GPU either idled, or was fully busy and hardly touched its memory."""

    since: float
    until: float
    gpus: int  # the busy ones
    power: float  # the highest share of its limit that one of them drew


class Sampled(Struct, frozen=True, kw_only=True):
    """What a recording comes to. None: not measured, or not for long enough."""

    seconds: float
    node_memory: float | None = None  # the fullest node's peak
    gpu_use: float | None = None
    imbalance: Imbalance | None = None
    crowding: Crowding | None = None  # on the node with the most threads to a core
    metadata: tuple[str, float] | None = None  # the busiest node, and its highest rate
    absent: dict[Metric, str] = field(default_factory=dict)  # what no node had
    counted: Counted | None = None
    gpus: tuple[GpuUse, ...] = ()
    spin: Spin | None = None
    processes: tuple[ProcessUse, ...] = ()

    @property
    def gpu_energy(self) -> float | None:
        known = [gpu.energy for gpu in self.gpus if gpu.energy is not None]
        return sum(known) if known else None
