"""What the plot screen shows of some tasks: their throughput, their metrics and their W&B run."""

import textwrap
from collections.abc import Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

from svigil.backend.compare.metrics import offered
from svigil.backend.compare.runs import Run
from svigil.backend.forecast.throughput import stretches
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import WANDB, Sample, Trace, TrackedRun
from svigil.backend.model.reading import Reading
from svigil.backend.model.text import counted
from svigil.backend.model.units import HOUR, MINUTE
from svigil.tui.view.charts import BEHIND, LONGEST_NAME, RIVALS
from svigil.tui.view.figures import Lines, Point, Series, number_words, time_words
from svigil.tui.view.spans import Row, joined, rule, width_of, wrapped

THROUGHPUT = ""  # stands among the metrics' names, none of which is empty
MARGIN = 7
HEADROOM = 1.25
SMOOTH_OVER = 10  # seconds; over less, a clock of whole seconds is mostly noise
LEAP = 10  # times the usual rate: a jump to a checkpoint, which would flatten the rest
OTHER_UNIT = 5  # times as far, by which steps show beside epochs
STATE_STYLES = {"running": "accent", "finished": "good", "failed": "bad", "crashed": "bad", "killed": "bad"}


class Subject(NamedTuple):
    task: Task
    reading: Reading
    run: Run | None = None  # as the sweep table reads it
    parameters: str = ""  # those that tell it from its siblings

    @property
    def label(self) -> str:
        return self.task.id if self.task.step is None else f"{self.task.id} {self.task.name}"

    @property
    def traces(self) -> list[Trace]:
        """The log's, then W&B's."""
        return [trace for trace in (self.reading.trace, self.reading.run and self.reading.run.trace) if trace]


class View(NamedTuple):
    metric: str = THROUGHPUT
    log: bool = False
    by_time: bool = False


def metric_names(subjects: Sequence[Subject]) -> list[str]:
    """Losses first."""
    traces = [trace for subject in subjects for trace in subject.traces]
    names = {name: None for trace in traces for sample in reversed(trace.samples) for name in sample.metrics}
    names |= dict.fromkeys(offered(subject.run.files.names for subject in subjects if subject.run))
    return sorted(filter(None, names), key=lambda name: "loss" not in name.lower())


def figure(view: View, chosen: Subject, subjects: Sequence[Subject], siblings: Sequence[Subject]) -> Lines:
    """With the chosen subject's estimate. The first few siblings have colours and names, and the rest are faint."""
    # All lines come from one kind of source, and count one thing, or steps would lie beside epochs.
    if _is_from_files(view, chosen):
        unit = "step"
        lines = [_points_in_files(view, subject) for subject in (*subjects, *siblings)]
    else:
        traces = [trace for subject in (chosen, *subjects) for trace in subject.traces]
        unit = next((trace.latest.unit for trace in [*filter(partial(_points_in, view), traces), *traces]), "step")
        lines = [_points(view, subject, unit) for subject in (*subjects, *siblings)]
    title = view.metric
    reference = None
    per = 1
    top = None
    if view.metric == THROUGHPUT:
        usual = median([y for line in lines for _, y in line] or [1])
        per, word = (1, "s") if usual >= 0.1 else (MINUTE, "min") if usual >= 0.1 / MINUTE else (HOUR, "h")
        title = f"throughput, {unit}/{word}"
        reference = _target(chosen.reading, per)
        top = HEADROOM * max(usual * per, reference[0] if reference else 0)
    scaled = [[(x, y * per) for x, y in line] for line in lines]
    series = [Series(subject.label, line) for subject, line in zip(subjects, scaled, strict=False)]
    others = [(each, line) for each, line in zip(siblings, scaled[len(subjects) :], strict=True) if line]
    colours = RIVALS if len(subjects) == 1 else ()
    for (each, line), colour in zip(others, colours, strict=False):
        name = textwrap.shorten(f"{each.label} {each.parameters}", LONGEST_NAME, placeholder="…")
        series.append(Series(name, line, colour))
    behind = [line for _, line in others[len(colours) :]]
    series += [Series("" if i else counted(len(behind), "other"), line, BEHIND) for i, line in enumerate(behind)]
    return Lines(
        series,
        title=f"{title} by {'time' if view.by_time else unit}{', log scale' if view.log else ''}",
        reference=reference,
        log=view.log,
        bottom=0 if view.metric == THROUGHPUT else None,
        top=top,
        x_words=time_words if view.by_time else number_words,
    )


def aligned(*figures: Lines) -> list[Lines]:
    """With one x axis, to be stacked, unless they count different things."""
    ends = [max((x for series in figure.series for x, _ in series.points), default=0) for figure in figures]
    if min(ends) < max(ends) / OTHER_UNIT:
        return [figure._replace(margin=MARGIN) for figure in figures]
    xs = [x for figure in figures for series in figure.series for x, _ in series.points]
    return [figure._replace(x_span=(min(xs), max(xs)) if xs else None, margin=MARGIN) for figure in figures]


def tab_row(names: Sequence[str], chosen: str, width: int) -> Row:
    """The chosen one is always in sight."""
    tabs = [(f" {name or 'throughput'} ", "accent bold on-cursor" if name == chosen else "muted") for name in names]
    first = 0
    last = names.index(chosen) if chosen in names else 0
    while first < last and width_of(tabs[first : last + 2]) > width - 2:
        first += 1
    return [("‹" if first else " ", "muted"), *tabs[first:]]


def run_rows(subject: Subject, width: int) -> list[Row]:
    """The run's pane, with what matters most first."""
    if not (run := subject.reading.run):
        if subject.run and subject.run.source != "log" and subject.run.files.names:
            return [rule([(subject.run.source, ""), (f"  {subject.label}", "muted")], width)]
        return [rule([("Tracker", ""), (f"  no run found for {subject.label}", "muted")], width)]
    facts = [
        (subject.label, "muted"),
        (run.name, ""),
        (run.state or ("" if run.problem or run.trace else "reading…"), STATE_STYLES.get(run.state or "", "muted")),
        ("" if run.step is None else f"step {run.step:,}", "muted"),
    ]
    rows = [rule([(run.source, ""), ("  ", ""), *joined(facts)], width)]
    for trouble in (run.disagreement, run.problem):
        rows += wrapped(trouble, "warning", width)
    if run.url:
        rows.append([(" ", ""), (run.url, "underline")])
    elif run.source == WANDB:
        rows.append([(" No link: the log names no online run.", "muted")])
    return rows + _metric_rows(run, width)


def _metric_rows(run: TrackedRun, width: int) -> list[Row]:
    rows: list[Row] = []
    for name, value in run.trace.latest.metrics.items() if run.trace else ():
        entry: Row = [(f" {name} ", "muted"), (f"{number_words(value)}  ", "" if value == value else "bad")]
        if not rows or width_of(rows[-1] + entry) > width:
            rows.append([])
        rows[-1] += entry
    return rows


def _target(reading: Reading, per: float) -> tuple[float, str] | None:
    forecast = reading.forecast
    if forecast and forecast.estimate and (rate := forecast.estimate.rate):
        return rate * per, f"{rate * per:.3g} ({forecast.estimate.source})"
    if forecast and (rate := forecast.needed_rate):
        return rate * per, f"{rate * per:.3g} (needed to finish in time)"
    return None


def _is_from_files(view: View, subject: Subject) -> bool:
    """A log that holds the whole run is plotted from its trace, which has more points, and their times."""
    run = subject.run
    if not run or not _points_in_files(view, subject):
        return False
    return run.source != "log" or bool(run.earlier) or not any(_points_in(view, trace) for trace in subject.traces)


def _points_in_files(view: View, subject: Subject) -> list[Point]:
    points = subject.run.files.points(view.metric) if subject.run else []
    if not view.by_time:
        return [(step, value) for step, _, value in points]
    timed = [(at, value) for _, at, value in points if at]
    return [(at - timed[0][0], value) for at, value in timed]


def _points(view: View, subject: Subject, unit: str) -> list[Point]:
    is_by_time_alone = view.by_time and view.metric != THROUGHPUT
    traces = (trace for trace in subject.traces if trace.latest.unit == unit or is_by_time_alone)
    return next(filter(None, (_points_in(view, trace) for trace in traces)), [])


def _points_in(view: View, trace: Trace) -> list[Point]:
    values = _rates(trace) if view.metric == THROUGHPUT else _values(trace, view.metric)
    if not view.by_time:
        return [(sample.position, value) for sample, value in values]
    start = next((sample.seconds for sample in trace.samples if sample.seconds is not None), 0)
    return [(sample.seconds - start, value) for sample, value in values if sample.seconds is not None]


def _values(trace: Trace, metric: str) -> list[tuple[Sample, float]]:
    return [(sample, sample.metrics[metric]) for sample in trace.samples if metric in sample.metrics]


def _rates(trace: Trace) -> list[tuple[Sample, float]]:
    parts = stretches(trace.samples, SMOOTH_OVER)
    parts = parts if len(parts) > 3 else stretches(trace.samples)
    quickest = median(part.pace for part in parts) / LEAP if parts else 0
    return [(part.end, 1 / part.pace) for part in parts if part.pace > quickest]
