"""One run among the others of its name or executable."""

import asyncio
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from svigil.backend.model.usage import AttemptUsage
from svigil.backend.usage.peers import Peers, groups_in, peers_of
from svigil.backend.usage.period import By
from svigil.backend.usage.report import Report
from svigil.tui.screens.base import Page
from svigil.tui.view.peers import box_rows, first_pair, heading, outlier_rows, scatter, telling_figures
from svigil.tui.view.spans import Row, spread, wrapped
from svigil.tui.widgets.chart import draw
from svigil.tui.widgets.rows import Rows

T = TypeVar("T")
LOWEST_SCATTER = 9  # rows


class PeersScreen(Page[None]):
    DEFAULT_CSS = "PeersScreen #peers { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "figure(-1)"),
        Binding("down,j", "figure(1)"),
        Binding("left,h", "run(-1)"),
        Binding("right,l", "run(1)"),
        Binding("x", "against"),
        Binding("tab", "next_group", priority=True),
        Binding("B", "other_grouping"),
    ]

    def __init__(self, report: Report, by: By, task_id: str) -> None:
        super().__init__("Among its peers")
        self._report = report
        self._by = by
        self._task_id = task_id
        self._groups: dict[str, list[AttemptUsage]] = {}
        self._peers: Peers | None = None
        self._figures: list[str] = []
        self._y = ""
        self._x = ""
        self._waiting = "Comparing…"
        self._rows = Rows(self._draw, id="peers")

    def body(self) -> ComposeResult:
        yield self._rows

    def on_mount(self) -> None:
        self.run_worker(self._group(), exclusive=True)

    def action_figure(self, step: int) -> None:
        if self._peers:
            self._y = _after(self._y, self._figures, step)
            self._redraw()

    def action_against(self) -> None:
        if self._peers:
            self._x = _after(self._x, self._figures)
            self._redraw()

    def action_run(self, step: int) -> None:
        """In the order of the figure under the cursor."""
        if self._peers:
            values = self._peers.boxes[self._y].values
            self._task_id = _after(self._task_id, sorted(values, key=values.__getitem__), step)
            self._redraw()

    def action_next_group(self) -> None:
        if self._peers:
            self.run_worker(self._compare(_after(self._peers.name, list(self._groups))), exclusive=True)

    def action_other_grouping(self) -> None:
        self._by = "executable" if self._by == "name" else "name"
        self.run_worker(self._group(), exclusive=True)

    async def _group(self) -> None:
        self._groups = await asyncio.to_thread(groups_in, self._report, self._by)
        own = (name for name, runs in self._groups.items() if any(run.task.id == self._task_id for run in runs))
        await self._compare(next(own, next(iter(self._groups), "")))

    async def _compare(self, name: str) -> None:
        peers = await asyncio.to_thread(peers_of, self._report, self._by, name, self._groups.get(name, []))
        self._figures = telling_figures(peers)
        self._peers = peers if self._figures else None
        self._waiting = f"No run of this period has {'a name' if self._by == 'name' else 'an srun step'} and figures."
        if self._peers:
            pair = first_pair(peers, self._selected(peers)) or self._figures
            self._y = pair[0]
            self._x = pair[-1]
        self._redraw()

    def _selected(self, peers: Peers) -> list[str]:
        return [run.task.id for run in peers.runs if run.task.id == self._task_id]

    def _redraw(self) -> None:
        keys = (
            [("↑↓", "figure"), ("x", "other axis"), ("←→", "run"), ("tab", f"next {self._by}")] if self._peers else []
        )
        self.set_keys([*keys, ("B", "by executable" if self._by == "name" else "by name")])
        self._rows.redraw()

    def _draw(self, width: int, height: int) -> list[Row]:
        if not (peers := self._peers):
            return [[], *wrapped(self._waiting, "muted", width)]
        selected = self._selected(peers)
        figures = self._figures
        room = max(1, min(len(figures), (height - LOWEST_SCATTER - 4), height // 2 - 3))
        first = max(0, min(figures.index(self._y) - room // 2, len(figures) - room))
        rows = [heading(peers, selected, width), *box_rows(peers, figures, selected, width, self._y)]
        rows[2:] = rows[2 + first : 2 + first + room]
        below = len(figures) - first - room
        rows.append(spread([], [(f"↓ {below} more " if below else "", "muted")], width))
        rows += [*outlier_rows(peers, list(dict.fromkeys([self._y, self._x])), width), []]
        ascii_only = getattr(self.app, "ascii_only", False)
        return rows + draw(scatter(peers, self._y, self._x, selected), width, height - len(rows), ascii_only)


def _after(item: T, items: list[T], step: int = 1) -> T:
    """Round and round. From outside, the first or the last."""
    return items[(items.index(item) + step) % len(items)] if item in items else items[min(0, step)]
