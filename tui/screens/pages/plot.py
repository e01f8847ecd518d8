"""Throughput and metrics of one task or several, kept current, above the W&B pane."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from svigil.backend.compare.runs import Run
from svigil.backend.compare.sweep import Sweep
from svigil.backend.errors import SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import words
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import counted
from svigil.tui.screens.base import Page
from svigil.tui.session import Session
from svigil.tui.view.charts import COLOURS
from svigil.tui.view.figures import Lines
from svigil.tui.view.plots import THROUGHPUT, Subject, View, aligned, figure, metric_names, run_rows, tab_row
from svigil.tui.widgets.chart import Chart
from svigil.tui.widgets.rows import Rows

TWO_CHARTS = 28  # rows of screen from which throughput stays in sight above the metric
MOST_BEHIND = 40
READ_EVERY = 10  # seconds


class Choice(NamedTuple):
    """What the keys have asked for."""

    task_id: str
    view: View = View()
    siblings: bool = False


class Picture(NamedTuple):
    subject: Subject
    shown: Sequence[str]  # the ids of all that are drawn
    others: Sequence[str]  # the ids that up and down go through
    tabs: Sequence[str]
    metric: str
    upper: Lines | None
    lower: Lines


class PlotScreen(Page[None]):
    DEFAULT_CSS = "PlotScreen #upper { height: 2fr; margin-bottom: 1; } PlotScreen #lower { height: 3fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h,shift+tab", "metric(-1)"),
        Binding("right,l,tab", "metric(1)"),
        Binding("up,k", "task(-1)"),
        Binding("down,j", "task(1)"),
        Binding("o", "overlay"),
        Binding("L", "scale"),
        Binding("x", "axis"),
        Binding("y", "copy_link"),
        Binding("p", "leave"),
    ]

    def __init__(self, session: Session, tasks: Sequence[Task]) -> None:
        super().__init__("Plots")
        self._session = session
        self._tasks = tasks
        self._choice = Choice(tasks[0].id)
        self._picture: Picture | None = None
        self._sweep = Sweep(session.cluster, [])
        self._runs: dict[str, Run] = {}  # by the id of each of its tasks
        self._outdated = asyncio.Event()
        self._shows_others = asyncio.Event()
        self._upper = Chart(id="upper")
        self._lower = Chart(id="lower")
        self._tabs = Rows(lambda width, _: [tab_row(p.tabs, p.metric, width)] if (p := self._picture) else [], "tabs")
        self._run = Rows(lambda width, _: run_rows(self._picture.subject, width) if self._picture else [], "run")

    def body(self) -> ComposeResult:
        self._upper.display = False
        yield from (self._upper, self._tabs, self._lower, self._run)

    def on_mount(self) -> None:
        self.set_interval(1, lambda: self._outdated.set() if self._session.is_seen else None)
        self.run_worker(self._keep_current())
        self.run_worker(self._keep_runs_current())

    def on_resize(self) -> None:
        self._outdated.set()

    def action_metric(self, step: int) -> None:
        if picture := self._picture:
            here = self._choice.view.metric if self._choice.view.metric in picture.tabs else picture.metric
            self._choose(view=self._choice.view._replace(metric=_beside(picture.tabs, here, step)))

    def action_task(self, step: int) -> None:
        if self._picture:
            self._choose(task_id=_beside(self._picture.others, self._choice.task_id, step))

    def action_overlay(self) -> None:
        self._choose(siblings=not self._choice.siblings)

    def action_scale(self) -> None:
        self._choose(view=self._choice.view._replace(log=not self._choice.view.log))

    def action_axis(self) -> None:
        self._choose(view=self._choice.view._replace(by_time=not self._choice.view.by_time))

    def action_copy_link(self) -> None:
        if self._picture and (run := self._picture.subject.reading.run) and run.url:
            self.app.copy_to_clipboard(run.url)
            self.notify("Copied the run's link.")

    def _choose(self, **changes: object) -> None:
        self._choice = self._choice._replace(**changes)  # type: ignore[arg-type]
        self._outdated.set()

    async def _keep_current(self) -> None:
        while True:
            self._outdated.clear()
            tall = self.app.size.height >= TWO_CHARTS
            snapshot = self._session.snapshot
            self._show(await asyncio.to_thread(_picture, snapshot, self._runs, self._tasks, self._choice, tall))
            await self._outdated.wait()

    async def _keep_runs_current(self) -> None:
        """Read the runs that are drawn as the sweep table does, which also finds those that ended long ago."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._shows_others.wait(), READ_EVERY)
            self._shows_others.clear()
            if self._picture and self._session.is_seen:
                self._sweep.refs = [JobRef.parse(task_id) for task_id in self._picture.shown]
                with suppress(SvigilError):  # the monitor's own readings are still drawn
                    await self._session.call(self._sweep.refresh(self._session.snapshot))
                read = {task.id: run for run in self._sweep.runs for task in (*run.earlier, run.task)}
                self._runs = self._runs | read
                self._outdated.set()

    def _show(self, picture: Picture) -> None:
        if not self._picture or picture.shown != self._picture.shown:
            self._shows_others.set()
        self._picture = picture
        view = self._choice.view
        (width, height) = self.app.size
        subject = picture.subject
        run = picture.subject.reading.run
        about = counted(len(self._tasks), "task") if len(self._tasks) > 1 else f"{subject.task.name} {subject.task.id}"
        self.set_title(f"Plots of {about}")
        self._upper.display = picture.upper is not None
        self._upper.show(picture.upper)
        self._lower.show(picture.lower)
        self._run.styles.height = min(len(run_rows(subject, width)), max(3, height // 5))
        self._run.redraw()
        self._tabs.redraw()
        offered = (
            (len(picture.tabs) > 1, "←→", "metric"),
            (True, "L", "linear" if view.log else "log scale"),
            (True, "o", "hide siblings" if self._choice.siblings else "siblings"),
            (len(picture.others) > 1, "↑↓", "task"),
            (True, "x", "by step" if view.by_time else "by time"),
            (run and run.url, "y", "copy link"),
        )
        self.set_keys([(key, label) for useful, key, label in offered if useful])


def _beside(names: Sequence[str], here: str, step: int) -> str:
    return names[(names.index(here) + step) % len(names)] if here in names else names[0]


def _may_have_files(subject: Subject) -> bool:
    """The monitor keeps no history of a task that ended long ago."""
    task = subject.task
    return bool(task.started) and not task.active and task.step is None


def _picture(snapshot: Snapshot, runs: Mapping[str, Run], tasks: Sequence[Task], choice: Choice, tall: bool) -> Picture:
    """Several tasks each keep their colour, and up and down choose among them. From one, they go to its siblings."""
    job_ids = {task.job_id for task in tasks}
    given = {task.id: task for task in tasks}
    family = given | {task.id: task for job in snapshot.jobs if job.id in job_ids for task in job.cells}
    subjects = {
        key: Subject(task, snapshot.reading(task), runs.get(key), words(snapshot.parameters(key)))
        for key, task in family.items()
    }
    plottable = sorted(
        (key for key, subject in subjects.items() if subject.traces or _may_have_files(subject) or key in given),
        key=lambda key: (family[key].job_id, family[key].index or 0, family[key].step or 0),
    )
    chosen = subjects.get(choice.task_id) or subjects[tasks[0].id]
    named = list(given)[: len(COLOURS)] if len(given) > 1 else []
    named = named if chosen.task.id in named else [*named[: len(COLOURS) - 1], chosen.task.id]
    front = [subjects[key] for key in named]
    shown = plottable if choice.siblings else given if len(given) > 1 else ()
    rest = [subjects[key] for key in shown if key not in named]
    behind = rest[:: 1 + len(rest) // (MOST_BEHIND + 1)]

    metrics = metric_names(front)
    tabs = metrics if tall and metrics else [THROUGHPUT, *metrics]
    view = choice.view if choice.view.metric in tabs else choice.view._replace(metric=tabs[0])
    upper = None
    lower = figure(view, chosen, front, behind)
    if THROUGHPUT not in tabs:
        throughput = figure(View(by_time=view.by_time), chosen, front, behind)
        if any(series.points for series in throughput.series):
            upper, lower = aligned(throughput, lower)
    others = list(given) if len(given) > 1 else plottable
    return Picture(chosen, [subject.task.id for subject in (*front, *behind)], others, tabs, view.metric, upper, lower)
