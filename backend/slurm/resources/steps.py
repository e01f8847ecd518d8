"""What a job's steps used, as sacct and sstat spell it, and what that makes for the job."""

from collections.abc import Callable, Sequence
from math import ceil, inf
from sys import intern

from msgspec import Struct, structs

from svigil.backend.model.units import clock_seconds, size_bytes
from svigil.backend.model.usage import AttemptUsage, share
from svigil.backend.slurm import values

USE_FIELDS = ("NTasks", "TRESUsageInTot", "TRESUsageInMax")


class Use(Struct, frozen=True, gc=False):
    """Of all a step's tasks together."""

    tasks: int = 1
    cpu_time: float | None = None
    memory: float | None = None  # the sum of their peaks; while the step runs, of what they hold now
    largest_task: float | None = None  # its peak
    gpu_use: float | None = None  # in GPUs
    gpu_memory: float | None = None
    io: float | None = None  # bytes


class Step(Struct, frozen=True, gc=False):
    id: str  # raw, like 815.0 or 815.batch
    name: str
    started: float
    ended: float  # inf while it runs
    cpus: int
    memory: int | None
    nodes: int
    use: Use | None  # None: it runs, and accounting learns nothing before its end


def use_in(row: dict[str, str]) -> Use:
    total = values.tres(row["TRESUsageInTot"])
    written = values.tres(row.get("TRESUsageOutTot", ""))
    # TotalCPU misses the children of a killed process; the sampled time misses what came after the last sample.
    times = (clock_seconds(row.get("TotalCPU", "")) or None, clock_seconds(total.get("cpu", "")))
    gpu_use = _number(total.get("gres/gpuutil", ""))
    read = _number(total.get("fs/disk", ""))
    return Use(
        tasks=values.integer(row["NTasks"]) or 1,
        cpu_time=max((time for time in times if time is not None), default=None),
        memory=_number(total.get("mem", "")) or None,  # 0: it ended before the first sample
        largest_task=_number(values.tres(row["TRESUsageInMax"]).get("mem", "")),
        gpu_use=None if gpu_use is None else gpu_use / 100,
        gpu_memory=_number(total.get("gres/gpumem", "")),
        io=None if read is None else read + (_number(written.get("fs/disk", "")) or 0),
    )


def step_in(row: dict[str, str]) -> Step:
    ended = values.epoch(row["End"])
    cpus, _, memory, nodes = values.resources(row["AllocTRES"])
    started = values.epoch(row["Start"]) or 0
    use = use_in(row) if ended else None
    return Step(row["JobIDRaw"], intern(row["JobName"]), started, ended or inf, cpus, memory, nodes, use)


def measured(run: AttemptUsage, steps: Sequence[Step]) -> AttemptUsage:
    """The run with the use of its steps, which stays unknown while any step's is."""
    launched = (step for step in steps if step.id.partition(".")[2][:1].isdecimal())
    longest = max(launched, key=lambda step: step.ended - step.started, default=None)
    # Slurm may give the first node most of a job's CPUs, and so of its tasks. The batch step has that node's part.
    batch = next((step for step in steps if step.id.endswith(".batch")), None)
    first_share = (batch and share(batch.cpus, run.task.cpus)) or 0
    node_limit = max(run.node_limit or 0, (batch and batch.memory) or 0) or None
    run = structs.replace(run, executable=longest.name if longest else "", node_limit=node_limit)
    uses = [(step, step.use) for step in steps if step.use]
    if not uses or len(uses) < len(steps):
        return run
    times = [use.cpu_time for _, use in uses if use.cpu_time is not None]
    gpu_use = _peak(uses, lambda _, use: use.gpu_use)
    return structs.replace(
        run,
        cpu_time=sum(times) if times else None,
        memory=_peak(uses, lambda _, use: use.memory and max(use.memory, use.largest_task or 0)),
        node_memory=_peak(uses, lambda step, use: fullest_node(use, max(first_share, 1 / (step.nodes or 1)))),
        peak_gpu_use=min(1, gpu_use / run.task.gpus) if gpu_use is not None and run.task.gpus else None,
        gpu_memory=_peak(uses, lambda _, use: use.gpu_memory) if run.task.gpus else None,
    )


def fullest_node(use: Use, part: float) -> float | None:
    """Slurm keeps no figure for a node. This is for one with that part of the tasks, the largest among them."""
    if use.memory is None:
        return None
    largest = use.largest_task or use.memory / use.tasks
    beside = min(use.tasks, ceil(use.tasks * part - 1e-9)) - 1
    if not beside:
        return largest
    return largest + beside * max(0, use.memory - largest) / (use.tasks - 1)


def _peak(uses: Sequence[tuple[Step, Use]], amount_of: Callable[[Step, Use], float | None]) -> float | None:
    """The most that steps held at once. One that ends in the second when another starts is not beside it."""
    changes = []
    for step, use in uses:
        if (amount := amount_of(step, use)) is not None:
            changes += [(step.started, amount), (max(step.ended, step.started + 0.5), -amount)]
    level = 0.0
    return max(((level := level + change) for _, change in sorted(changes)), default=None)


def _number(text: str) -> int | None:
    return size_bytes(text, bare_unit="") if text else None
