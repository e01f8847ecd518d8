"""The summary that Princeton's Jobstats leaves in an ended job's AdminComment: `JS1:`, and gzipped JSON in base64."""

import base64
import zlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field, structs

from svigil.backend.model.samples import GpuUse
from svigil.backend.model.usage import AttemptUsage, Jobstats, NodeUse, share

PREFIX = "JS1:"
LARGEST = 1 << 23  # bytes of JSON
SLACK = 60  # seconds by which its length of a run may differ from accounting's

Amount = Annotated[float, Meta(ge=0)]


class _Node(Struct):
    cpus: Amount | None = None
    total_time: Amount | None = None  # of CPU
    used_memory: Amount | None = None
    total_memory: Amount | None = None
    gpu_utilization: dict[str, Amount] = field(default_factory=dict)
    gpu_used_memory: dict[str, Amount] = field(default_factory=dict)
    gpu_total_memory: dict[str, Amount] = field(default_factory=dict)


class _Summary(Struct):
    nodes: dict[str, _Node]
    total_time: float


def jobstats_in(comment: str, seconds: float) -> Jobstats | None:
    """`seconds` is how long the attempt lasted. The summary of another attempt is of no use to it."""
    if not comment.startswith(PREFIX):
        return None
    try:
        text = zlib.decompressobj(wbits=31).decompress(base64.b64decode(comment.removeprefix(PREFIX)), LARGEST)
        summary = msgspec.json.decode(text, type=_Summary)
    except (ValueError, zlib.error, msgspec.DecodeError):  # such as JS1:Short and JS1:None
        return None
    if not summary.nodes or abs(summary.total_time - seconds) > SLACK:
        return None
    nodes = sorted(summary.nodes.items())
    return Jobstats(
        tuple(
            NodeUse(name, round(n.cpus or 0) or None, n.total_time, n.used_memory, n.total_memory) for name, n in nodes
        ),
        tuple(
            GpuUse(
                node=name,
                index=index,
                use=share(node.gpu_utilization.get(index), 100),
                memory=node.gpu_used_memory.get(index),
                memory_limit=node.gpu_total_memory.get(index),
            )
            for name, node in nodes
            for index in sorted({*node.gpu_utilization, *node.gpu_used_memory}, key=lambda index: (len(index), index))
        ),
    )


def filled_in(run: AttemptUsage) -> AttemptUsage:
    """With Jobstats' figures where Slurm has none."""
    if not (found := run.jobstats):
        return run

    def total(amounts: list[float | None]) -> float | None:
        return sum(filter(None, amounts)) if len(amounts) == run.task.node_count and None not in amounts else None

    return structs.replace(
        run,
        cpu_time=run.cpu_time or total([node.cpu_time for node in found.nodes]) or run.cpu_time,
        memory=run.memory or total([node.memory for node in found.nodes]),
        node_memory=run.node_memory or found.node_memory,
        gpu_memory=run.gpu_memory or sum(gpu.memory or 0 for gpu in found.gpus) or run.gpu_memory,
    )
