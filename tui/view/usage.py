"""What one job used."""

from collections.abc import Callable

from svigil.backend.model.text import counted
from svigil.backend.model.units import format_clock, format_duration, format_size
from svigil.backend.model.usage import AttemptUsage, JobUsage
from svigil.backend.model.verdict import BY_RECORD, Outcome
from svigil.backend.slurm.values import phase_of
from svigil.backend.usage.figures import Figures, figures, next_request, spread
from svigil.backend.usage.flags import Flagger, Flags
from svigil.backend.usage.hardware_flags import ADVICE
from svigil.tui.view.amounts import UNKNOWN, amount, energy_words, flops_words, known, percent, traffic_words
from svigil.tui.view.hardware import gpu_rows, node_rows
from svigil.tui.view.spans import Row, Span, bar, joined, rule, wrapped
from svigil.tui.view.table import Column, table

FLAG_TITLES = {
    "low_cpu": "Idle CPUs",
    "low_gpu": "Idle GPUs",
    "memory_overasked": "Unused memory",
    "memory_near_limit": "Near memory limit",
    "oversubscribed": "Too many threads",
    "imbalance": "Imbalance",
    "metadata_storm": "Metadata storm",
    "high_cpi": "High CPI",
    "stalled_cycles": "Stalled cycles",
    "memory_bound": "Memory-bound",
    "idle_gpu": "Unused GPU",
    "gpu_throttled": "Throttled GPU",
    "gpu_errors": "GPU errors",
    "gpu_spinning": "Spinning GPUs",
}
MOST_ROWS = 16  # of GPUs, nodes or processes


def job_rows(job: JobUsage, flagger: Flagger, width: int) -> list[Row]:
    found = figures(job)
    size = sum(run.task.count for run in job.runs)
    facts = [job.name, counted(size, "task") if job.is_array else "", state_of(found)]
    rows = [rule([(job.id, ""), ("  ", ""), *joined((fact, "") for fact in facts)], width)]
    if found.elapsed is None:
        return [*rows, [(" It has not run.", "muted")]]
    rows += gauge_rows(job, flagger, width) + count_rows(job, width) + cost_rows(job, flagger, width)
    rows += flag_rows(flagger.job_flags(job), width)
    if not any(flagger.is_long_enough(run) or run.sampled for run in job.runs):
        rows += wrapped(f"Too short to judge: under {format_duration(flagger.shortest)}.", "muted", width)
    return [*rows, [], *_spread_rows(job, width)] if len(job.runs) > 1 else rows + part_rows(job.runs[0], width)


def state_of(found: Figures) -> str:
    """Return Slurm's word for how a job stands, unless the verdict contradicts it."""
    by_record = BY_RECORD[phase_of(found.state)].outcome
    contradicts = found.outcome is not by_record and found.outcome in (Outcome.FAILED, Outcome.DOUBTFUL)
    return str(found.outcome) if contradicts else found.state.lower().replace("_", " ")


def part_rows(run: AttemptUsage, width: int) -> list[Row]:
    """Its GPUs and its nodes, where they are known one by one."""
    rows = [[], *gpu_rows(run.each_gpu, MOST_ROWS, width)] if run.each_gpu else []
    if run.jobstats and len(run.jobstats.nodes) > 1:
        rows += [[], *node_rows(run.jobstats.nodes, run.elapsed, MOST_ROWS, width)]
    return rows


def count_rows(job: JobUsage, width: int) -> list[Row]:
    found = figures(job)
    if found.cpi is None:
        return []
    facts = [f"{found.cpi:.2f} cycles an instruction"]
    if found.stalled_share is not None:
        facts.append(f"{percent(found.stalled_share)} stalled")
    if found.flops is not None:
        facts.append(f"{flops_words(found.flops)} flop/s")
    if found.memory_traffic is not None:
        facts.append(f"{traffic_words(found.memory_traffic)} from memory")
    return wrapped(" · ".join(facts), "", width, _label("counts"))


def gauge_rows(job: JobUsage, flagger: Flagger, width: int) -> list[Row]:
    found = figures(job)
    flags = flagger.job_flags(job)
    size = 20 if width >= 100 else 12 if width >= 76 else 6

    def gauge(name: str, share: float | None, words: str, *warnings: str) -> Row:
        if share is None:
            return [_label(name), *bar([], size), (" " * 7, ""), UNKNOWN]
        style = "warning" if flags.keys() & warnings else "accent"
        return [_label(name), *bar([(share, style)], size), (f" {percent(share):>4}  ", "bold"), (words, "muted")]

    cores = f"{(found.cpu_efficiency or 0) * found.cpus:.2f} of {counted(found.cpus, 'core')}"
    limit = f" of {format_clock(found.time_limit)}" if found.time_limit else ", with no limit"
    clock = format_clock(found.elapsed or 0) + limit + (", the longest task" if job.is_array else "")
    cached = ", counting cached files" if flagger.counts_page_cache else ""
    memory = _memory_words(found) + cached + (", the fullest task" if job.is_array else "")
    return [
        gauge("CPU", found.cpu_efficiency, cores, "low_cpu", "oversubscribed"),
        *([gauge("GPU", found.gpu_use, _gpu_words(job, found), "low_gpu", "idle_gpu")] if found.gpus else []),
        gauge("memory", found.memory_efficiency, memory, "memory_overasked", "memory_near_limit"),
        gauge("time", found.time_efficiency, clock) if found.time_limit else [_label("time"), (clock, "muted")],
    ]


def brief_rows(job: JobUsage, flagger: Flagger, width: int) -> list[Row]:
    """For a low screen: the gauges in one row, and the flags without their advice."""
    found = figures(job)
    shares = {"CPU": found.cpu_efficiency, **({"GPU": found.gpu_use} if found.gpus else {})}
    shares |= {"memory": found.memory_efficiency, "time": found.time_efficiency}
    row = [span for name, each in shares.items() for span in ((f" {name} ", "muted"), *known(each, percent), (" ", ""))]
    return [row, *flag_rows(flagger.job_flags(job), width, with_advice=False)]


def cost_rows(job: JobUsage, flagger: Flagger, width: int) -> list[Row]:
    """What it cost, and what to ask for next time."""
    found = figures(job)
    request = next_request(job, flagger)
    spent = ((found.gpu_hours, "GPU"), (found.cpu_hours, "CPU"), (found.billing_hours, "billing"))
    cost = [f"{amount(hours)} {unit}-hours" for hours, unit in spent if hours]
    cost += [f"{energy_words(found.gpu_energy)} on GPUs while sampled"] if found.gpu_energy else []
    cost += [f"with {counted(len(job.attempts), 'earlier attempt')}"] if job.attempts else []
    cost += [] if found.queue_wait is None else [f"waited {format_duration(found.queue_wait)}"]
    options = " ".join(f"--{name}={value}" for name, value in (("mem", request.mem), ("time", request.time)) if value)
    advice = " · ".join(filter(None, [options, *request.notes]))
    return wrapped(" · ".join(cost), "", width, _label("cost")) + wrapped(advice, "accent", width, _label("next"))


def flag_rows(flags: Flags, width: int, with_advice: bool = True) -> list[Row]:
    indent = max((len(FLAG_TITLES[name]) for name in flags), default=0) + 5
    rows = []
    for name, evidence in flags.items():
        rows += wrapped(evidence, "", width, (f" ! {FLAG_TITLES[name]}".ljust(indent), "warning"))
        if with_advice:
            rows += wrapped(ADVICE.get(name, ""), "muted", width, (" " * indent, ""))
    return rows


def advice_rows(flags: Flags, width: int) -> list[Row]:
    advice = {name: ADVICE[name] for name in flags if name in ADVICE}
    return [[], *flag_rows(advice, width, with_advice=False)] if advice else []


def _label(name: str) -> Span:
    return f" {name:8}", "muted"


def _memory_words(found: Figures) -> str:
    used, limit, each = (format_size(size or 0) for size in (found.memory, found.memory_limit, found.memory_per_core))
    return f"{used} of {limit} ({each} a core)" if found.cpus > 1 else f"{used} of {limit}"


def _gpu_words(job: JobUsage, found: Figures) -> str:
    is_mean = any(run.mean_gpu_use is not None for run in job.runs)
    memory = f", {format_size(found.gpu_memory)} of memory" if found.gpu_memory else ""
    return f"{'mean' if is_mean else 'peak'} of {counted(found.gpus, 'GPU')}{memory}"


def _spread_rows(job: JobUsage, width: int) -> list[Row]:
    lines: dict[str, tuple[str, Callable[[float], str]]] = {
        "cpu_efficiency": ("CPU", percent),
        "gpu_use": ("GPU", percent),
        "memory": ("memory", format_size),
        "elapsed": ("time", format_clock),
        "queue_wait": ("wait", format_duration),
    }
    found = spread(job)
    rows: list[list[Row | str]] = [
        [[(label, "muted")], *map(spell, (each.least, each.median, each.most))]
        for name, (label, spell) in lines.items()
        if (each := found[name])
    ]
    return table([Column("tasks", numbers=False), Column("least"), Column("median"), Column("most")], rows, width)
