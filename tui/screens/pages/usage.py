"""What one task uses: its efficiency so far, and plots over time."""

import asyncio
from itertools import chain, repeat
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.worker import Worker

from svigil.backend.errors import SvigilError
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.samples import Recording
from svigil.backend.usage.gpus import gpus_in
from svigil.backend.usage.live import POLL_EVERY, LiveUsage
from svigil.backend.usage.recording import MOST_PROCESSES, processes_in
from svigil.backend.usage.report import with_verdicts
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.hardware import gpu_rows, process_rows
from svigil.tui.view.samples import MODES, MOST_NAMED, TOPICS, figures_of, stacked, unplotted_rows
from svigil.tui.view.spans import Row, joined, rule, wrapped
from svigil.tui.view.usage import (
    MOST_ROWS,
    advice_rows,
    brief_rows,
    cost_rows,
    count_rows,
    flag_rows,
    gauge_rows,
    part_rows,
)
from svigil.tui.widgets.chart import draw

ROOMY = 28  # rows from which there is space for gauges above the plots
TABS = (*TOPICS, "processes")
SECOND_POLL = 10  # seconds; it takes two to tell a rate


class UsageScreen(Sheet):
    """Slurm is asked, and the sampler runs, only while this is open."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("plus", "sample"),
        Binding("x", "next_mode"),
        Binding("B", "other_view"),
        Binding("tab,right,l", "turn_to(1)", priority=True),
        Binding("shift+tab,left,h", "turn_to(-1)", priority=True),
        Binding("u", "leave"),
    ]

    def __init__(self, session: Session, job: Job, task: Task) -> None:
        task = next((parent for parent in job.tasks if parent.id == task.parent_id), task)  # a step is its job's
        super().__init__(f"Usage of {task.name} {task.id}")
        self._session = session
        self._live = LiveUsage(session.cluster, task)
        self._sampler: Worker[None] | None = None
        self._refusal = ""
        self._mode = "lines" if task.node_count <= MOST_NAMED else "band"
        self._by_node = not task.executing
        self._tab = TABS[0]
        self._picture: list[Row] = []

    def on_mount(self) -> None:
        self.run_worker(self._keep_polling())
        self.run_worker(self._keep_drawing())

    def lines(self, width: int) -> list[Row]:
        return self._picture

    def action_sample(self) -> None:
        if self._sampler and self._sampling:
            self._sampler.cancel()
        else:
            self._refusal = ""
            self._by_node = True
            self._sampler = self.run_worker(self._sample)

    def action_next_mode(self) -> None:
        self._mode = self._next_mode

    def action_other_view(self) -> None:
        self._by_node = not self._by_node

    def action_turn_to(self, step: int) -> None:
        if self._live.view.sampled.nodes:
            tabs = self._tabs
            self._tab = tabs[(tabs.index(self._tab) + step) % len(tabs)]
            self._by_node = True
            self.slide_to(0)

    @property
    def _tabs(self) -> list[str]:
        return [tab for tab in TABS if tab != "GPUs" or self._live.task.gpus]

    @property
    def _sampling(self) -> bool:
        return bool(self._sampler and not self._sampler.is_finished)

    @property
    def _next_mode(self) -> str:
        return MODES[(MODES.index(self._mode) + 1) % len(MODES)]

    async def _sample(self) -> None:
        try:
            await self._session.call(self._live.sample(self._session.cluster.config.usage.sample_every))
        except SvigilError as error:
            self._refusal = str(error)

    async def _keep_polling(self) -> None:
        age = POLL_EVERY
        for pause in chain([SECOND_POLL], repeat(POLL_EVERY)):
            task = self._live.task
            tasks = (now for job in self._session.snapshot.jobs if job.id == task.job_id for now in job.tasks)
            await self._session.call(self._live.poll(next((now for now in tasks if now.id == task.id), task), age))
            await asyncio.sleep(pause + 1)
            age = pause

    async def _keep_drawing(self) -> None:
        drawn = None
        while True:
            is_silent = bool(self._session.snapshot.reading(self._live.task).silence)
            choices = self._mode, self._tab, self._by_node, self._sampling
            state = self._live.view, choices, self._refusal, is_silent, self.size
            if state != drawn:
                drawn = state
                self._picture = await asyncio.to_thread(self._draw, self.size.width, self.size.height - 2)
                self._show_keys()
                self.redraw()
            await asyncio.sleep(0.1)

    def _show_keys(self) -> None:
        view = self._live.view
        keys = []
        if self._sampling or (self._live.task.executing and not self._session.cluster.config.read_only):
            keys.append(("+", "stop sampling" if self._sampling else "sample each node"))
        if view.sampled.nodes:
            keys.append(("tab", self._tabs[(self._tabs.index(self._tab) + 1) % len(self._tabs)]))
        if view.polled.nodes or view.sampled.nodes:
            keys.append(("x", self._next_mode))
        if view.polled.nodes and view.sampled.nodes:
            keys.append(("B", "whole job" if self._by_node else "by node"))
        self.set_keys([*keys, ("↑↓", "scroll")])

    def _draw(self, width: int, height: int) -> list[Row]:
        view = self._live.view
        task = self._live.task
        report = self._live.report()
        rows = wrapped(self._refusal, "bad", width) + wrapped(view.problem, "warning", width)
        rows += wrapped("" if self._refusal else view.remark, "warning", width)
        if not task.started:
            return [*rows, [(" It has not started, so there is nothing to measure.", "muted")]]
        advice: list[Row] = []  # where the flags have no room for it
        if report:
            job = with_verdicts(report, self._session.snapshot).jobs[0]
            flagger = report.flagger
            if task.active and height < ROOMY:
                rows += brief_rows(job, flagger, width)
                advice = advice_rows(flagger.job_flags(job), width)
            else:
                rows += [[], *gauge_rows(job, flagger, width), *count_rows(job, width)]
                rows += [] if task.active else cost_rows(job, flagger, width)
                rows += [*flag_rows(flagger.job_flags(job), width), []]
        by_node = bool(view.sampled.nodes) and (self._by_node or not view.polled.nodes)
        recording = view.sampled if by_node else view.polled
        if not recording.nodes and not self._sampling:
            if report and not task.active:
                rows += [*part_rows(report.jobs[0].runs[0], width)[1:], []]
                waiting = "It was not sampled."
            elif view.problem:
                waiting = ""
            else:
                waiting = "Asking Slurm…"
            return rows + wrapped(waiting, "muted", width)
        status = ("● sampling" if by_node else "starting the sampler…", "accent")
        title: Row = self._tab_row() if by_node else [("Whole job", "")]
        rows.append(rule(title, width, status=[status if self._sampling else (_source(by_node), "muted")]))
        return rows + self._page(recording, self._tab if by_node else TABS[0], width, height - len(rows)) + advice

    def _tab_row(self) -> Row:
        names = [(tab[0].upper() + tab[1:], "accent bold" if tab == self._tab else "muted") for tab in self._tabs]
        return [("", ""), *joined(names, "  ")]

    def _page(self, recording: Recording, tab: str, width: int, height: int) -> list[Row]:
        if tab == "processes":
            rows = process_rows(processes_in(recording), MOST_PROCESSES, width)
            return rows or wrapped("The last sample has no processes.", "muted", width)
        task = self._live.task
        rows = [*table, []] if tab == "GPUs" and (table := gpu_rows(gpus_in(recording), MOST_ROWS, width)) else []
        notes = unplotted_rows(recording, width, tab)
        ascii_only = getattr(self.app, "ascii_only", False)
        figures = figures_of(recording, task, self._mode, tab)
        for figure, tall in stacked(figures, height - len(rows) - len(notes)):
            rows += draw(figure, width, tall, ascii_only)
        if task.active and all(len(node.samples) < 2 for node in recording.nodes.values()):
            rows += wrapped("The plots begin with the second reading.", "muted", width)
        return rows + notes


def _source(by_node: bool) -> str:
    return "kept samples" if by_node else "from sstat"
