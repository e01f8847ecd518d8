"""A job's figures, the spread over an array's tasks, and what to ask for next time."""

from collections import Counter
from collections.abc import Callable, Iterable
from math import ceil
from operator import attrgetter
from statistics import fmean, median

from msgspec import Struct

from svigil.backend.model.text import counted
from svigil.backend.model.units import HOUR, MINUTE, format_clock, format_duration, format_size
from svigil.backend.model.usage import AttemptUsage, JobUsage, share
from svigil.backend.model.verdict import BY_RECORD, Outcome, leading
from svigil.backend.usage.flags import Flagger

MEGA = 1 << 20
GIGA = 1 << 30
SPREAD_OF = ("elapsed", "cpu_efficiency", "memory", "gpu_use", "queue_wait")


class Figures(Struct, frozen=True, kw_only=True):
    """An array's memory and time are those of the task that needed most. Hours include earlier attempts."""

    state: str
    outcome: Outcome
    cpu_efficiency: float | None
    memory_efficiency: float | None
    time_efficiency: float | None
    gpu_use: float | None
    cpus: int
    gpus: int
    nodes: int
    elapsed: float | None
    time_limit: float | None
    memory: float | None
    memory_limit: float | None
    memory_per_core: float | None
    gpu_memory: float | None
    queue_wait: float | None
    cpu_hours: float
    gpu_hours: float
    billing_hours: float | None
    # While sampled. An array has the mean of its tasks, and the sum of their energy.
    cpi: float | None
    stalled_share: float | None
    flops: float | None
    memory_traffic: float | None
    gpu_power: float | None  # of one GPU
    gpu_energy: float | None


class Spread(Struct, frozen=True):
    least: float
    median: float
    most: float


class NextRequest(Struct, frozen=True):
    """Values for `--mem` and `--time`. None: the runs cannot tell."""

    mem: str | None
    time: str | None
    notes: tuple[str, ...]


def figures(job: JobUsage) -> Figures:
    started = [run for run in job.runs if run.task.started] or job.runs[:1]
    fullest = max(started, key=lambda run: run.memory or 0)
    longest = max(started, key=lambda run: run.elapsed)
    timed = [run for run in started if run.cpu_time is not None]
    waits = _known(started, attrgetter("queue_wait"))
    billed = _known(job.every_run, attrgetter("billing_hours"))
    sampled = [run.sampled for run in started if run.sampled]
    counts = [each.counted for each in sampled if each.counted]
    energy = _known(sampled, attrgetter("gpu_energy"))
    return Figures(
        state=_state(job),
        outcome=leading(Counter(run.outcome for run in job.runs)).published,
        cpu_efficiency=share(sum(r.cpu_time or 0 for r in timed), sum(r.task.cpus * r.elapsed for r in timed)),
        memory_efficiency=fullest.memory_efficiency,
        time_efficiency=longest.time_efficiency,
        gpu_use=_mean(started, "gpu_use"),
        cpus=longest.task.cpus,
        gpus=longest.task.gpus,
        nodes=longest.task.node_count,
        elapsed=longest.elapsed if longest.task.started else None,
        time_limit=longest.task.time_limit,
        memory=fullest.memory,
        memory_limit=fullest.task.memory,
        memory_per_core=fullest.memory_per_core,
        gpu_memory=max(_known(started, attrgetter("gpu_memory")), default=None),
        queue_wait=median(waits) if waits else None,
        cpu_hours=sum(run.cpu_hours for run in job.every_run),
        gpu_hours=sum(run.gpu_hours for run in job.every_run),
        billing_hours=sum(billed) if billed else None,
        cpi=_mean(counts, "cpi"),
        stalled_share=_mean(counts, "stalled_share"),
        flops=_mean(counts, "flops"),
        memory_traffic=_mean(counts, "memory_traffic"),
        gpu_power=_mean([gpu for each in sampled for gpu in each.gpus], "power"),
        gpu_energy=sum(energy) if energy else None,
    )


def spread(job: JobUsage) -> dict[str, Spread | None]:
    """Over the tasks that have started, for each of SPREAD_OF."""
    started = [run for run in job.runs if run.task.started]
    known = {name: _known(started, attrgetter(name)) for name in SPREAD_OF}
    return {name: Spread(min(each), median(each), max(each)) if each else None for name, each in known.items()}


def next_request(job: JobUsage, flagger: Flagger) -> NextRequest:
    """Enough for the most demanding task. A task that hit a limit shows only that it needs more."""
    if job.runs[0].task.step is not None:
        return NextRequest(None, None, ())
    runs = job.runs
    margin = 1 + flagger.settings.headroom
    notes = []
    completed = [run for run in runs if run.ran_to_its_end]
    longest_ended = max((run.elapsed for run in runs if not run.task.active), default=0)
    mem = time = None
    if full := [run for run in runs if _ran_out_of_memory(run, flagger)]:
        limit = format_size(max(run.node_limit or 0 for run in full))
        notes.append(f"more --mem than {limit}: {_some(job, full)} ran out")
    elif any(run.node_memory and flagger.is_long_enough(run) for run in completed):
        need = margin * max(run.node_memory or 0 for run in runs)
        if flagger.counts_page_cache:  # which would fill a larger limit too
            surely_needed = margin * max(flagger.memory_needed(run) or 0 for run in runs)
            need = min(need, max(surely_needed, *(run.node_limit or need for run in runs)))
            notes.append("this site counts cached files as memory, so less may do")
        mem = f"{ceil(need / GIGA)}G" if need > 2 * GIGA else f"{ceil(need / MEGA / 100) * 100}M"
    if late := [run for run in runs if run.task.timed_out and not run.hung and not run.stood_by]:
        limit = format_duration(max(run.task.time_limit or run.elapsed for run in late))
        notes.append(f"more --time than {limit}: {_some(job, late)} timed out")
    elif completed and any(run.task.active and run.elapsed > longest_ended for run in runs):
        notes.append("--time is not known while the longest task runs")
    elif not all(run.stood_by for run in completed):
        need = max(MINUTE, margin * max(run.elapsed for run in runs if not run.hung))
        step = MINUTE if need < 30 * MINUTE else 5 * MINUTE if need < 4 * HOUR else 30 * MINUTE
        time = format_clock(ceil(need / step) * step)
        time = time if time.count(":") == 2 else f"0:{time:0>5}"
    if hung := [run for run in runs if run.hung]:
        notes.append(f"{_some(job, hung)} hung, which more time would not mend")
    if (mem or time) and (left := sum(run.task.count for run in runs if run.task.active)):
        notes.append(f"{counted(left, 'task')} not ended yet")
    return NextRequest(mem, time, tuple(notes))


def _ran_out_of_memory(run: AttemptUsage, flagger: Flagger) -> bool:
    """Slurm says OUT_OF_MEMORY only where it has cgroups."""
    at_limit = (share(flagger.memory_needed(run), run.node_limit) or 0) > 0.97
    return run.out_of_memory or (run.task.exited_with_error and at_limit)


def _some(job: JobUsage, runs: list[AttemptUsage]) -> str:
    return counted(len(runs), "task") if job.is_array else "it"


def _state(job: JobUsage) -> str:
    """An array's is the commonest among the tasks that matter most."""
    if not job.is_array:
        return job.runs[0].task.state
    by_record = [BY_RECORD[run.task.phase].outcome for run in job.runs]
    # Here a cancel says more than an end that is yet to be checked.
    lead = leading(Counter(each for each in by_record if each is not Outcome.UNCHECKED) or Counter(by_record))
    states = (run.task.state for run, outcome in zip(job.runs, by_record, strict=True) if outcome is lead)
    return Counter(states).most_common(1)[0][0]


def _known(items: Iterable[object], value_of: Callable[[object], float | None]) -> list[float]:
    return [value for item in items if (value := value_of(item)) is not None]


def _mean(items: Iterable[object], name: str) -> float | None:
    known = _known(items, attrgetter(name))
    return fmean(known) if known else None
