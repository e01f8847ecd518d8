"""The sweep table above its curves, kept current."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import ClassVar

from msgspec import structs
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import DataTable

from svigil.backend.compare.cards import NO_CARD, Card, read_cards
from svigil.backend.compare.pruning import pruning_of
from svigil.backend.compare.ranking import Question, Ranked, Ranking, read_ranking
from svigil.backend.compare.runs import MOST_RUNS
from svigil.backend.compare.sweep import NEXT_TO_START, Sweep
from svigil.backend.errors import InputError, SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.parameters import parse_where
from svigil.backend.model.text import listed, plain
from svigil.tui.screens.base import Page
from svigil.tui.screens.dialogs.ask import AskScreen
from svigil.tui.screens.registry import Jump
from svigil.tui.session import Session
from svigil.tui.view import ranking as view
from svigil.tui.view.card import card_rows, offer, to_copy
from svigil.tui.view.spans import Row, fit, hints, spread, wrapped
from svigil.tui.view.table import table
from svigil.tui.widgets.chart import Chart
from svigil.tui.widgets.rows import Rows
from svigil.tui.widgets.runs import RunTable

EVERY = 10  # seconds between reads
CARD_EVERY = 60
CARD_PAUSE = 0.2  # seconds, in which a cursor that is on its way moves on
MOST_REMARKS = 3  # rows
KEYS = (
    ("tab", "metric"),
    ("s", "sort"),
    ("f", "filter"),
    ("space", "mark"),
    ("c", "cancel"),
    ("r", "requeue"),
    ("enter", "log"),
)
VIEW_KEYS = (
    ("1-4", "copy"),
    ("=", "step"),
    ("F", "fold"),
    ("x", "pivot"),
    ("D", "direction"),
    ("L", "log scale"),
    ("~", "smooth"),
)


class CompareScreen(Page[Jump]):
    """Dismisses with the id of a task whose log is wanted."""

    AUTO_FOCUS = "RunTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k", "move(-1)"),
        Binding("j", "move(1)"),
        Binding("tab", "metric(1)", priority=True),
        Binding("shift+tab", "metric(-1)", priority=True),
        Binding("D", "direction"),
        Binding("equals_sign", "same_step"),
        Binding("s", "sort"),
        Binding("f", "filter"),
        Binding("x", "pivot"),
        Binding("F", "switch('unfolded')"),
        Binding("L", "switch('log')"),
        Binding("tilde", "switch('smooth')"),
        Binding("space", "mark"),
        Binding("c", "act('cancel')"),
        Binding("r", "act('requeue')"),
        Binding("X", "prune"),
        *(Binding(key, f"copy('{key}')") for key in "1234"),
        Binding("v", "leave"),
    ]

    def __init__(self, session: Session, job_ids: Sequence[str]) -> None:
        names = {job.name for job in session.snapshot.jobs if job.id in job_ids}
        super().__init__(f"Compare {names.pop() if len(names) == 1 else ''} {listed(job_ids)}".replace("  ", " "), KEYS)
        self._session = session
        self._sweep = Sweep(session.cluster, [JobRef.parse(name) for name in job_ids], NEXT_TO_START)
        self._question = Question()
        self._filter = ""
        self._ranking: Ranking | None = None
        self._problem = ""
        self._lines: list[view.Line] = []
        self._chosen = ""  # a task of the cursor's line, which the cursor stays with when the order changes
        self._is_whole = False  # until then the order is of the runs read so far, and the cursor stays on top
        self._marks: set[str] = set()
        self._switches: set[str] = set()
        self._sorted_by = ""
        self._axes: tuple[str, str] | None = None
        self._asked = asyncio.Event()
        self._table = RunTable()
        self._top = Rows(self._top_rows)
        self._remarks = Rows(lambda width, _: self._remark_rows(width))
        self._cards: dict[str, Card] = {}
        self._card_wanted = asyncio.Event()
        self._card = Rows(lambda width, _: self._card_rows(width))
        self._chart = Chart()

    def body(self) -> ComposeResult:
        yield from (self._top, self._table, self._card, self._remarks, self._chart, Rows(lambda *_: [hints(VIEW_KEYS)]))

    def on_mount(self) -> None:
        self.run_worker(self._keep_current())
        self.run_worker(self._keep_card_current())

    def on_resize(self) -> None:
        self._draw()

    def on_data_table_row_highlighted(self, event: DataTable.RowHighlighted) -> None:
        if (line := self._line) and event.cursor_row == self._table.cursor_row and self._chosen not in line.ids:
            self._chosen = line.ids[0] if self._is_whole or event.cursor_row else ""
            self._card_wanted.set()
            self._draw()

    def on_data_table_row_selected(self) -> None:
        if self._line:
            self.dismiss(Jump(self._line.ids[0]))

    def action_move(self, down: int) -> None:
        self._table.move_cursor(row=max(0, self._table.cursor_row + down))

    def action_metric(self, step: int) -> None:
        if (ranking := self._ranking) and ranking.metric:
            following = (ranking.metrics.index(ranking.metric) + step) % len(ranking.metrics)
            self._ask(metric=ranking.metrics[following], goal=None)

    def action_direction(self) -> None:
        if self._ranking:
            self._ask(goal="max" if self._ranking.goal == "min" else "min")

    def action_same_step(self) -> None:
        """From equal steps to the least advanced run's step, to any step, and back."""
        asked = self._question
        self._ask(at_common_step=not (asked.at_common_step or asked.at_any_step), at_any_step=asked.at_common_step)

    def action_switch(self, name: str) -> None:
        self._switches ^= {name}
        self._draw()

    def action_sort(self) -> None:
        orders = ["", *self._names, "at step", "last"]
        self._sorted_by = orders[(orders.index(self._sorted_by) + 1) % len(orders)] if self._sorted_by in orders else ""
        self._draw()

    def action_pivot(self) -> None:
        pairs = [None, *combinations(view.names_of(self._ranking, folded=True) if self._ranking else (), 2)]
        self._axes = pairs[(pairs.index(self._axes) + 1) % len(pairs)] if self._axes in pairs else None
        self._draw()

    def action_filter(self) -> None:
        def apply(text: str | None) -> None:
            if text is not None:
                self._filter = text.strip()
                self._marks = set()
                self._ask()

        self.app.push_screen(AskScreen("Only the runs with", self._filter, "lr=0.01 bs>64"), apply)

    def action_mark(self) -> None:
        if line := self._line:
            self._marks = self._marks - set(line.ids) if self._marks >= set(line.ids) else self._marks | set(line.ids)
            self._draw()
            self.action_move(1)

    def action_copy(self, key: str) -> None:
        card = self._cards.get(self._line.ids[0], NO_CARD) if self._line else NO_CARD
        if thing := to_copy(card).get(key):
            self.app.copy_to_clipboard(thing[1])
            self.notify(f"Copied {plain(thing[1])}")

    def action_prune(self) -> None:
        pruning = pruning_of(self._ranking) if self._ranking and self._is_whole else None
        if pruning and pruning.runs:
            self._act("cancel", pruning.runs, pruning.reasons)
        else:
            self.notify("No run that is still going is behind or diverged.")

    def action_act(self, verb: str) -> None:
        ids = self._marks or set(self._line.ids if self._line else ())
        runs = [run for line in self._lines for run in line.runs if run.task.id in ids]
        # Of a group, only the runs that the action is for: a requeue must not restart the seeds that are fine.
        fitting = [run for run in runs if (run.task.active if verb == "cancel" else run.has_failed)]
        self._act(verb, runs if len(runs) == 1 else fitting)

    def _act(self, verb: str, runs: Sequence[Ranked], reasons: tuple[str, ...] = ()) -> None:
        from svigil.tui.screens.action.screen import ActionScreen

        def finished(outcome: object) -> None:
            if outcome:
                self._marks = set()
                self._ask()

        session = self._session
        if session.cluster.config.read_only:
            self.notify("svigil is read-only, so actions are off.")
        elif runs:
            refs = [JobRef.parse(run.task.id) for run in runs]
            self.app.push_screen(ActionScreen(session, verb, refs, session.snapshot, reasons=reasons), finished)
        else:
            self.notify(f"There is nothing here to {verb}.")

    @property
    def _line(self) -> view.Line | None:
        return self._lines[self._table.cursor_row] if self._table.cursor_row < len(self._lines) else None

    @property
    def _names(self) -> list[str]:
        return view.names_of(self._ranking, folded="unfolded" not in self._switches) if self._ranking else []

    def _ask(self, **changes: object) -> None:
        self._question = structs.replace(self._question, **changes)
        self._asked.set()

    async def _keep_current(self) -> None:
        session = self._session
        while True:
            self._asked.clear()
            self._problem = ""
            try:
                question = structs.replace(self._question, where=parse_where(self._filter) if self._filter else ())
                so_far = None if self._ranking else partial(session.to_screen, self._show_so_far)
                self._show(await session.call(read_ranking(self._sweep, session.snapshot, question, so_far)))
                self._sweep.most_waiting = MOST_RUNS
                if self._sweep.unlisted:  # The first rows are up. A filter or a cancel needs all the others too.
                    continue
                self._is_whole = True
                self._chosen = self._chosen or (self._line.ids[0] if self._line else "")
                if self._line and self._line.ids[0] not in self._cards:
                    self._card_wanted.set()
            except SvigilError as error:
                self._problem = str(error)
                if isinstance(error, InputError) and self._ranking:  # rows that ignore the filter must not be acted on
                    self._ranking = structs.replace(self._ranking, runs=[], groups=[], findings=[])
                self._draw()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), EVERY)

    async def _keep_card_current(self) -> None:
        """Checkpoints are sought only for the run at the cursor, and seldom, since that lists folders."""
        session = self._session
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._card_wanted.wait(), CARD_EVERY)
            await asyncio.sleep(CARD_PAUSE)
            self._card_wanted.clear()
            if self._line:
                with suppress(SvigilError):  # the table says what is wrong
                    reading = read_cards(session.cluster.link, self._sweep, session.snapshot, self._line.runs[:1])
                    self._cards |= await session.call(reading)
                self._card.redraw()

    def _show_so_far(self, ranking: Ranking) -> None:
        if self.is_attached and not self.is_closed and not self._is_whole:
            self._show(ranking)

    def _show(self, ranking: Ranking) -> None:
        self._ranking = ranking
        self._draw()

    def _draw(self) -> None:
        ranking = self._ranking
        width, height = self.app.size
        if ranking:
            names = self._names
            self._lines = sorted(view.lines_of(ranking, folded="unfolded" not in self._switches), key=self._order)
            cursor = next((row for row, line in enumerate(self._lines) if self._chosen in line.ids), 0)
            self._table.styles.max_height = max(4, height // 2 - 5)
            self._table.show(view.columns(names), [self._cells(line, names) for line in self._lines], cursor)
            switches = {name: name in self._switches for name in ("log", "smooth")}
            self._chart.show(
                view.figure(ranking, self._lines, self._lines[cursor], **switches)
                if self._lines and ranking.metric
                else None
            )
        self._chart.visible = not self._axes
        self._remarks.styles.height = len(self._remark_rows(width))
        self._remarks.redraw()
        self._card.styles.height = len(self._card_rows(width))
        self._card.redraw()
        self._top.redraw()

    def _order(self, line: view.Line) -> tuple[int, float, str]:
        values = {"at step": line.best_step, "last": line.last, **line.parameters}
        return view.in_order(values.get(self._sorted_by))

    def _cells(self, line: view.Line, names: Sequence[str]) -> list[Row]:
        place, *rest = view.cells(line, names)
        return [[("* ", "accent bold"), *place] if self._marks >= set(line.ids) else place, *rest]

    def _top_rows(self, width: int, _: int) -> list[Row]:
        if not self._ranking:
            return [[] if self._problem else [(" Reading…", "muted")]]
        what, how = view.heading(self._ranking, folded="unfolded" not in self._switches)
        manner = [self._filter, f"by {self._sorted_by}" if self._sorted_by else ""]
        what = [*((f"{text} · ", "accent") for text in manner if text), *what]
        return [spread([(" ", ""), *what], [*how, (" ", "")], width)]

    def _card_rows(self, width: int) -> list[Row]:
        if not self._ranking or not self._line:
            return []
        run = self._line.runs[0]
        rows = [[], *card_rows(run, self._cards.get(run.task.id, NO_CARD), width)]
        pruning = pruning_of(self._ranking)
        return [*rows, fit([(" X ", "accent bold"), (offer(pruning), "")], width)] if pruning.runs else rows

    def _remark_rows(self, width: int) -> list[Row]:
        remarks = [(self._problem, "bad"), *(view.remarks(self._ranking, self._sweep.notes) if self._ranking else ())]
        most = MOST_REMARKS if self.app.size.height >= 30 else 1
        rows = [row for text, style in remarks for row in wrapped(text, style, width)][:most]
        if self._axes and self._ranking:
            rows += [[], *table(*view.pivot(self._ranking, *self._axes), width)]
        return [*rows, []]
