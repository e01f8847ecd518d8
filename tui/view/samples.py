"""A recording as plots, one above the other."""

from collections.abc import Callable, Sequence
from math import floor, log10
from statistics import fmean, quantiles
from typing import NamedTuple

from svigil.backend.model.jobs import Task
from svigil.backend.model.samples import Metric, Recording
from svigil.backend.usage.recording import absent, by_time, latest_stretch
from svigil.tui.view.figures import Figure, Histogram, Lines, Series, number_words, time_words
from svigil.tui.view.spans import Row
from svigil.tui.view.usage import wrapped

MODES = ("lines", "band", "histogram")
MOST_NAMED = 6
MOST_LINES = 64
Moments = list[tuple[float, dict[str, float]]]  # each with its values by node


class Axis(NamedTuple):
    """Values are plotted in units, so that ticks fall on round numbers."""

    title: str
    unit: float = 1
    words: Callable[[float], str] = number_words


TITLES = {
    Metric.CPU: "CPU, cores",
    Metric.MEMORY: "Memory",
    Metric.GPU: "GPU use",
    Metric.GPU_MEMORY: "GPU memory",
    Metric.IO: "File I/O, a second",
    Metric.NETWORK: "Network, a second",
    Metric.INFINIBAND: "InfiniBand, a second",
    Metric.METADATA: "Lustre metadata, operations a second",
}


def figures_of(recording: Recording, task: Task, mode: str) -> list[Figure]:
    """Of the latest stretch of samples. There are none until it has two moments."""
    recording = latest_stretch(recording)
    start = task.started or 0
    moments = {sample.at - start for node in recording.nodes.values() for sample in node.samples}
    found: list[Figure] = []
    for metric in TITLES if len(moments) > 1 else ():
        if not (by_moment := by_time(recording, metric)) or _stayed_at_zero(recording, metric):
            continue
        axis = _axis(metric, max(max(rates.values()) for rates in by_moment.values()))
        rows = [(at - start, {node: rate / axis.unit for node, rate in each.items()}) for at, each in by_moment.items()]
        values = [value for _, rates in rows for value in rates.values()]
        top = 100 if metric is Metric.GPU else _round_above(max(0.1, max(values) * 0.98))
        if mode == "histogram":
            found.append(Histogram(values, axis.title, axis.words, 0, top))
            continue
        if len(rows) == 1:  # a rate holds for the time before it
            rows.insert(0, (min(moments), rows[0][1]))
        chart = Lines([], axis.title, bottom=0, top=top, x_words=time_words, y_words=axis.words, margin=6)
        chart = chart._replace(x_span=(min(moments), max(moments)), legend=not found and len(recording.nodes) > 1)
        found.append(_band(chart, rows) if mode == "band" else _lines(chart, rows, sorted(recording.nodes)))
    return found


def stacked(figures: Sequence[Figure], height: int) -> list[tuple[Figure, int]]:
    """Each with its height. Plots over time that all fit share the last one's axis."""
    each = min(12, (height - 1) // max(1, len(figures)))
    if each < 4 or not all(isinstance(figure, Lines) for figure in figures):
        return [(figure, max(5, each)) for figure in figures]
    above = [(figure._replace(x_words=None), each) for figure in figures[:-1] if isinstance(figure, Lines)]
    return [*above, *((figure, each + 1) for figure in figures[-1:])]


def unplotted_rows(recording: Recording, width: int) -> list[Row]:
    """The sources that nodes lack, and those that had nothing to show."""
    recording = latest_stretch(recording)
    quiet = [title.partition(",")[0] for metric, title in TITLES.items() if _stayed_at_zero(recording, metric)]
    lacking = " · ".join(dict.fromkeys(absent(recording).values()))
    rows = wrapped(" · ".join(quiet), "muted", width, (" At 0:   ", "muted"))
    return rows + wrapped(lacking, "muted", width, (" Absent: ", "muted"))


def _stayed_at_zero(recording: Recording, metric: Metric) -> bool:
    """An idle CPU or GPU is worth its plot."""
    values = {value for rates in by_time(recording, metric).values() for value in rates.values()}
    return values == {0} and metric not in (Metric.CPU, Metric.GPU)


def _round_above(value: float) -> float:
    """So that the top of the axis has a label."""
    decade = 10.0 ** floor(log10(value))
    return next(lead * decade for lead in (1, 2, 4, 5, 10) if lead * decade >= value)


def _axis(metric: Metric, greatest: float) -> Axis:
    if metric is Metric.GPU:
        return Axis(TITLES[metric], 0.01, "{:.0f}%".format)
    if metric in (Metric.CPU, Metric.METADATA):
        return Axis(TITLES[metric])
    unit = 1024 ** min(4, int(greatest).bit_length() // 10)  # from 512 on, the next unit
    suffix = "BKMGT"[unit.bit_length() // 10]
    return Axis(TITLES[metric], unit, lambda value: f"{value:.4g}{suffix if value else ''}")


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
