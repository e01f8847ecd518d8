"""The flags about how well a run's CPUs and GPUs work, as against how much."""

from collections.abc import Iterator, Sequence

from svigil.backend.config.usage import UsageSettings
from svigil.backend.model.samples import GpuUse, Spin
from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.model.usage import AttemptUsage, share

AT_WORK = 5e8  # cycles a second: a good part of one core
WORKING_GPU = 0.2  # of the time
FULL_CLOCK = 0.95  # of the top one; a GPU that keeps this loses next to nothing
SHORTEST_SPIN = 20  # seconds

ADVICE = {
    "high_cpi": "Profile its hottest loop: it waits for memory, branches or a lock.",
    "stalled_cycles": "Bind ranks to cores (srun --cpu-bind=cores), then profile it.",
    "memory_bound": "More cores will help little. Spread its ranks over more sockets or nodes.",
    "idle_gpu": "Ask for fewer GPUs, or give each one a rank.",
    "gpu_throttled": "Tell the site, and rerun with --exclude for that node.",
    "gpu_errors": "Tell the site. If it crashes or diverges, rerun with --exclude for that node.",
    "gpu_spinning": "Its ranks may wait for one another: svigil inspect (I) shows which differs.",
}


def hardware_flags(run: AttemptUsage, limits: UsageSettings) -> Iterator[tuple[str, str]]:
    yield from _from_counters(run, limits)
    yield from _idle_gpus(run, limits)
    if sampled := run.sampled:
        yield from _gpu_health(sampled.gpus, limits)
        if run.silent_since and (evidence := spinning(sampled.spin, run.silent_since, limits)):
            yield "gpu_spinning", f"{evidence}, with no progress"


def spinning(spin: Spin | None, silent_since: float, limits: UsageSettings) -> str:
    """The evidence, if its GPUs spun within that silence. Small kernels look the same, but make progress."""
    if not spin or spin.power >= limits.gpu_spinning:
        return ""
    seconds = spin.until - max(spin.since, silent_since)
    if seconds < SHORTEST_SPIN:
        return ""
    return f"{counted(spin.gpus, 'GPU')} fully busy at {spin.power:.0%} of full power for {format_duration(seconds)}"


def _from_counters(run: AttemptUsage, limits: UsageSettings) -> Iterator[tuple[str, str]]:
    found = run.sampled.counted if run.sampled else None
    # Beside GPUs that may be at work, the cores only feed them or spin while they wait.
    feeds_gpus = run.task.gpus and (run.gpu_use is None or run.gpu_use >= limits.low_gpu)
    if not found or found.cycles < AT_WORK or feeds_gpus:
        return
    is_slow = found.cpi > limits.high_cpi
    stalls = (found.stalled_share or 0) > limits.stalled_cycles
    if is_slow:
        yield "high_cpi", f"{found.cpi:.2f} cycles for each instruction"
    if stalls:
        yield "stalled_cycles", f"{found.stalled_share:.0%} of its cycles stalled"
    if (is_slow or stalls) and (found.misses or 0) > limits.memory_bound:
        traffic = f", about {format_size(found.memory_traffic)}/s" if found.memory_traffic else ""
        yield "memory_bound", f"{found.misses:.0f} cache misses in 1,000 instructions{traffic}"


def _idle_gpus(run: AttemptUsage, limits: UsageSettings) -> Iterator[tuple[str, str]]:
    """If none works, that is `low_gpu`."""
    whole_run = run.jobstats.gpus if run.jobstats else ()
    uses = {gpu.name: gpu.use for gpu in whole_run or run.each_gpu if gpu.use is not None}
    idle = {name: use for name, use in uses.items() if use < limits.idle_gpu}
    busiest = max((use for name, use in uses.items() if name not in idle), default=0)
    if idle and busiest >= WORKING_GPU:
        when = "over the whole run" if whole_run else "while sampled"
        yield "idle_gpu", f"{listed(list(idle), 3)}: {max(idle.values()):.0%} busy {when}, another {busiest:.0%}"


def _gpu_health(gpus: Sequence[GpuUse], limits: UsageSettings) -> Iterator[tuple[str, str]]:
    if slowed := [f"{gpu.name} {how}" for gpu in gpus if (how := _slowdown(gpu, limits))]:
        yield "gpu_throttled", listed(slowed, 1)
    if faulty := [gpu for gpu in gpus if (gpu.uncorrected or 0) > limits.gpu_errors]:
        each = [f"{gpu.name} has had {counted(round(gpu.uncorrected or 0), 'uncorrected ECC error')}" for gpu in faulty]
        yield "gpu_errors", f"{listed(each, 1)}, perhaps before this job"


def _slowdown(gpu: GpuUse, limits: UsageSettings) -> str:
    """Meeting its power limit is what a well used GPU does, so that is none."""
    hot = gpu.hot or 0
    braked = gpu.braked or 0
    keeps_pace = (share(gpu.clock, gpu.top_clock) or 0) >= FULL_CLOCK
    is_idle = gpu.use is not None and gpu.use < limits.idle_gpu
    if hot + braked <= limits.gpu_throttled or keeps_pace or is_idle:
        return ""
    clock = f", at {gpu.clock:.0f} of {gpu.top_clock:.0f} MHz" if gpu.clock and gpu.top_clock else ""
    return f"slowed by {'heat' if hot >= braked else 'its hardware'} {hot + braked:.0%} of the time{clock}"
