"""What a set of sbatch options asks for."""

import math
import re
from collections.abc import Mapping

from msgspec import Struct

from svigil.backend.errors import InputError
from svigil.backend.model.ids import parse_indices
from svigil.backend.model.partitions import Partition
from svigil.backend.model.units import MINUTE, clock_seconds
from svigil.backend.slurm.values import gpus_asked, hosts, integer

_MEMORY = re.compile(r"(\d{1,18})(?:([KMGT])B?)?", re.IGNORECASE)
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")


class Demand(Struct, frozen=True, kw_only=True):
    """Of one job, or of each task of an array. What the options leave to the site is None."""

    time_limit: float | None = None  # may be infinite
    runs: int = 1
    is_array: bool = False
    throttle: int | None = None
    nodes: int = 1
    cpus: int = 1
    gpus: int = 0
    gpu_type: str = ""
    memory: int | None = None  # of all nodes together; 0 is all that they have
    exclusive: bool = False

    @property
    def at_once(self) -> int:
        return min(self.runs, self.throttle or self.runs)


def demand_of(options: Mapping[str, str], partition: Partition | None = None) -> Demand:
    """A value that sbatch would refuse counts as absent: `malformed` lists those."""

    def number(name: str) -> int:
        return integer(options.get(name, ""))

    def typed(name: str) -> int:  # 2, a100:2 or a100:2,v100:1
        return sum(integer(item.rpartition(":")[2]) for item in options.get(name, "").split(","))

    listed = options.get("nodelist", "")
    nodes = number("nodes") or (len(set(hosts(listed))) if "/" not in listed else 0)
    tasks = number("ntasks")
    per_node = typed("gpus-per-node") or gpus_asked(options.get("gres", ""))
    per_node = per_node or typed("gpus-per-socket") * number("sockets-per-node")
    if not nodes:
        nodes = max(1, _whole(tasks, number("ntasks-per-node")), _whole(typed("gpus"), per_node))
    nodes = min(nodes, tasks or nodes)
    per_task = typed("gpus-per-task") or gpus_asked(options.get("tres-per-task", ""))
    if not tasks:
        by_gpus = (typed("gpus") or per_node * nodes) * number("ntasks-per-gpu") or _whole(typed("gpus"), per_task)
        tasks = by_gpus or nodes * (number("ntasks-per-node") or 1)
    gpus = typed("gpus") or per_node * nodes or per_task * tasks or _whole(tasks, number("ntasks-per-gpu"))
    cpus = gpus * number("cpus-per-gpu") or max(tasks * (number("cpus-per-task") or 1), nodes * number("mincpus"))
    exclusive = options.get("exclusive") in ("", "exclusive")
    if partition and partition.cpus_per_node and not number("nodes"):
        nodes = max(nodes, _whole(cpus, partition.cpus_per_node), _whole(gpus, partition.gpus_per_node))
        gpus = max(gpus, per_node * nodes)
    if partition and exclusive and gpus:
        gpus = max(gpus, nodes * min((kind.gpus for kind in partition.node_kinds if kind.gpus), default=0))

    sizes = zip((memory_bytes(options.get(name, "")) for name in _MEMORY_OPTIONS), (nodes, cpus, gpus), strict=True)
    kinds = " ".join(options.get(name, "") for name in ("gpus", "gpus-per-node", "gpus-per-task", "gres"))
    return Demand(
        time_limit=limit_seconds(options.get("time", "")),
        runs=_runs(options.get("array", "")) or 1,
        is_array="array" in options,
        throttle=integer(options.get("array", "").partition("%")[2]) or None,
        nodes=nodes,
        cpus=cpus,
        gpus=gpus,
        gpu_type=next(iter(re.findall(r"(?:^| |gpu:)(?!gpu:|gres:)([A-Za-z][^\s:,]*):\d", kinds)), "") if gpus else "",
        memory=next((size * times for size, times in sizes if size is not None), None),
        exclusive=exclusive,
    )


def malformed(options: Mapping[str, str]) -> dict[str, str]:
    """The options whose values no sbatch accepts, each with an example of one that it does."""
    readers = {"time": (limit_seconds, "1:30:00"), "array": (_runs, "0-23%4")}
    sizes = dict.fromkeys(_MEMORY_OPTIONS, (memory_bytes, "1500M"))
    return {
        name: example
        for name, (read, example) in (readers | sizes).items()
        if name in options and read(options[name]) is None
    }


def limit_seconds(text: str) -> float | None:
    """Slurm rounds a limit up to whole minutes, and takes 0 for none."""
    if text.upper() in ("-1", "INFINITE", "UNLIMITED"):
        return math.inf
    seconds = None if "." in text else clock_seconds(text)
    return None if seconds is None else math.ceil(seconds / MINUTE) * MINUTE or math.inf


def spell_limit(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / MINUTE), 60)
    return f"{hours:02}:{minutes:02}:00"


def memory_bytes(text: str) -> int | None:
    if not (found := _MEMORY.fullmatch(text)):
        return None
    return _whole(int(found[1]) << 10 * "KMGT".index((found[2] or "M").upper()), 1 << 10) << 20


def spell_memory(size: float) -> str:
    megabytes = math.ceil(size / (1 << 20))
    return f"{megabytes}M" if megabytes % 1024 else f"{megabytes // 1024}G"


def _runs(spec: str) -> int | None:
    try:
        spans = parse_indices(spec.replace("[", "").replace("]", ""))
    except InputError:
        return None
    return len(spans[0]) if len(spans) == 1 else len(set().union(*spans))


def _whole(amount: int, each: int) -> int:
    """How many of `each` it takes; 0 if `each` is not given."""
    return -(-amount // each) if each else 0
