"""A recording as plots, one above the other."""

from collections.abc import Callable, Sequence
from math import floor, log10
from statistics import fmean, quantiles
from typing import NamedTuple

from svigil.backend.model.jobs import Task
from svigil.backend.model.samples import Metric, Recording
from svigil.backend.usage.recording import absent, by_gpu, by_time, latest_stretch
from svigil.tui.view.amounts import flops_words, watts
from svigil.tui.view.figures import Figure, Histogram, Lines, Series, number_words, time_words
from svigil.tui.view.spans import Row, wrapped

MODES = ("lines", "band", "histogram")
MOST_NAMED = 6
MOST_LINES = 64
Moments = list[tuple[float, dict[str, float]]]  # each with its values by node


class Axis(NamedTuple):
    """Values are plotted in units, so that ticks fall on round numbers."""

    unit: float
    words: Callable[[float], str]


TOPICS = {
    "nodes": {
        Metric.CPU: "CPU, cores",
        Metric.MEMORY: "Memory",
        Metric.GPU: "GPU use",
        Metric.GPU_MEMORY: "GPU memory",
        Metric.IO: "File I/O, a second",
        Metric.NETWORK: "Network, a second",
        Metric.INFINIBAND: "InfiniBand, a second",
        Metric.METADATA: "Lustre metadata, operations a second",
    },
    "GPUs": {
        Metric.GPU: "GPU use",
        Metric.GPU_POWER: "Power",
        Metric.GPU_MEMORY: "GPU memory",
        Metric.GPU_CLOCK: "Clock, MHz",
        Metric.GPU_TEMPERATURE: "Temperature, °C",
        Metric.GPU_HOT: "Slowed by heat",
        Metric.GPU_BRAKED: "Slowed by hardware",
        Metric.GPU_UNCORRECTED: "Uncorrected ECC errors",
    },
    "counters": {
        Metric.CPI: "Cycles an instruction",
        Metric.STALLED_SHARE: "Stalled cycles",
        Metric.FLOPS: "CPU flops, a second",
        Metric.MEMORY_TRAFFIC: "Memory bandwidth, a second, estimated from cache misses",
        Metric.PAGE_FAULTS: "Page faults, a second",
    },
}
_SHARES = (Metric.GPU, Metric.STALLED_SHARE, Metric.GPU_HOT, Metric.GPU_BRAKED)
_SIZES = (Metric.MEMORY, Metric.GPU_MEMORY, Metric.IO, Metric.NETWORK, Metric.INFINIBAND, Metric.MEMORY_TRAFFIC)
_SOURCES = {Metric.CPI: Metric.CYCLES, Metric.STALLED_SHARE: Metric.STALLS}


def figures_of(recording: Recording, task: Task, mode: str, topic: str = "nodes") -> list[Figure]:
    """Of the latest stretch of samples. There are none until it has two moments."""
    recording = _series(recording, topic)
    start = task.started or 0
    moments = {sample.at - start for node in recording.nodes.values() for sample in node.samples}
    found: list[Figure] = []
    for metric, title in TOPICS[topic].items() if len(moments) > 1 else ():
        if not (by_moment := by_time(recording, metric)) or _stayed_at_zero(recording, metric):
            continue
        axis = _axis(metric, max(max(rates.values()) for rates in by_moment.values()))
        rows = [(at - start, {node: rate / axis.unit for node, rate in each.items()}) for at, each in by_moment.items()]
        values = [value for _, rates in rows for value in rates.values()]
        limit = _power_limit(recording) if metric is Metric.GPU_POWER else None
        top = 100 if metric in _SHARES else limit or _round_above(max(0.1, max(values) * 0.98))
        if mode == "histogram":
            found.append(Histogram(values, title, axis.words, 0, top))
            continue
        if len(rows) == 1:  # a rate holds for the time before it
            rows.insert(0, (min(moments), rows[0][1]))
        chart = Lines([], title, bottom=0, top=top, x_words=time_words, y_words=axis.words, margin=6)
        chart = chart._replace(x_span=(min(moments), max(moments)), legend=not found and len(recording.nodes) > 1)
        if limit:
            chart = chart._replace(reference=(limit, f"limit {watts(limit)}"))
        found.append(_band(chart, rows) if mode == "band" else _lines(chart, rows, sorted(recording.nodes)))
    return found


def stacked(figures: Sequence[Figure], height: int) -> list[tuple[Figure, int]]:
    """Each with its height. Plots over time that all fit share the last one's axis."""
    each = min(12, (height - 1) // max(1, len(figures)))
    if each < 4 or not all(isinstance(figure, Lines) for figure in figures):
        return [(figure, max(5, each)) for figure in figures]
    above = [(figure._replace(x_words=None), each) for figure in figures[:-1] if isinstance(figure, Lines)]
    return [*above, *((figure, each + 1) for figure in figures[-1:])]


def unplotted_rows(recording: Recording, width: int, topic: str = "nodes") -> list[Row]:
    """The sources that nodes lack, and those that had nothing to show."""
    series = _series(recording, topic)
    quiet = [title.partition(",")[0] for metric, title in TOPICS[topic].items() if _stayed_at_zero(series, metric)]
    why = absent(latest_stretch(recording))
    sources = (_SOURCES.get(metric, metric) for metric in TOPICS[topic])
    lacking = " · ".join(dict.fromkeys(why[source] for source in sources if source in why))
    rows = wrapped(" · ".join(quiet), "muted", width, (" At 0:   ", "muted"))
    return rows + wrapped(lacking, "muted", width, (" Absent: ", "muted"))


def _series(recording: Recording, topic: str) -> Recording:
    return by_gpu(latest_stretch(recording)) if topic == "GPUs" else latest_stretch(recording)


def _power_limit(recording: Recording) -> float | None:
    return max((max(each.values()) for each in by_time(recording, Metric.GPU_POWER_LIMIT).values()), default=None)


def _stayed_at_zero(recording: Recording, metric: Metric) -> bool:
    """An idle CPU or GPU is worth its plot."""
    values = {value for rates in by_time(recording, metric).values() for value in rates.values()}
    return values == {0} and metric not in (Metric.CPU, Metric.GPU)


def _round_above(value: float) -> float:
    """So that the top of the axis has a label."""
    decade = 10.0 ** floor(log10(value))
    return next(lead * decade for lead in (1, 2, 4, 5, 10) if lead * decade >= value)


def _axis(metric: Metric, greatest: float) -> Axis:
    if metric in _SHARES:
        return Axis(0.01, "{:.0f}%".format)
    if metric not in _SIZES:
        return Axis(1, {Metric.FLOPS: flops_words, Metric.GPU_POWER: watts}.get(metric, number_words))
    unit = 1024 ** min(4, int(greatest).bit_length() // 10)  # from 512 on, the next unit
    suffix = "BKMGT"[unit.bit_length() // 10]
    return Axis(unit, lambda value: f"{value:.4g}{suffix if value else ''}")


def _band(chart: Lines, rows: Moments) -> Lines:
    values = [(at, list(rates.values())) for at, rates in rows]
    tenths = [(at, quantiles(each, n=10, method="inclusive") if each[1:] else each * 9) for at, each in values]
    return chart._replace(
        series=[Series("median", [(at, cuts[4]) for at, cuts in tenths])],
        band=[(at, cuts[0], cuts[8]) for at, cuts in tenths],
        band_name="10th to 90th percentile" if chart.legend else "",
    )


def _lines(chart: Lines, rows: Moments, nodes: list[str]) -> Lines:
    """Of many nodes, only the two extremes get a name and a colour."""
    series = [Series(node, [(at, rates[node]) for at, rates in rows if node in rates]) for node in nodes]
    if len(nodes) <= MOST_NAMED:
        return chart._replace(series=series)
    least, *others, most = sorted(series, key=lambda each: fmean([y for _, y in each.points] or [0]))
    named = [
        Series(f"least: {least.name}", least.points, "warning"),
        Series(f"most: {most.name}", most.points, "accent"),
    ]
    rest = [Series("", other.points, "faint") for other in others[:: len(others) // MOST_LINES + 1]]
    return chart._replace(series=named + rest, legend=True)
