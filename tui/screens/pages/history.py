"""What a period's jobs used and wasted."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from svigil.backend.errors import SvigilError
from svigil.backend.model.jobs import Task
from svigil.backend.model.units import DAY, format_duration
from svigil.backend.monitor.losses import lost_runs
from svigil.backend.usage.period import By, Period, period_of
from svigil.backend.usage.report import Report, report_on_period
from svigil.tui.screens.pages.peers import PeersScreen
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.history import period_rows
from svigil.tui.view.spans import Row, wrapped

PERIODS = (7 * DAY, 30 * DAY, DAY)
TOP = 8
ALL = 200


class HistoryScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("v", "peers"),
        Binding("p", "next_period"),
        Binding("b", "switch('executable')"),
        Binding("o", "switch('count')"),
        Binding("a", "switch('all')"),
    ]

    def __init__(self, session: Session, task: Task | None) -> None:
        super().__init__("History")
        self._session = session
        self._task_id = task.parent_id if task else ""
        self._seconds = PERIODS[-1]
        self._switches: set[str] = set()
        self._found: dict[float, tuple[Report, Period] | str] = {}
        self._drawn: dict[int, list[Row]] = {}  # by width, since adding up a large array takes a moment

    def on_mount(self) -> None:
        self.action_next_period()

    def lines(self, width: int) -> list[Row]:
        found = self._found.get(self._seconds)
        if not isinstance(found, tuple):
            waiting = f"Reading the last {format_duration(self._seconds)} from accounting…"
            return [[], *wrapped(found or waiting, "bad" if found else "muted", width)]
        if width not in self._drawn:
            rank = "count" if "count" in self._switches else "cost"
            self._drawn[width] = [
                [],
                *period_rows(*found, self._by, rank, ALL if "all" in self._switches else TOP, width),
            ]
        return self._drawn[width]

    def action_next_period(self) -> None:
        self._seconds = self._next_period()
        if not isinstance(self._found.get(self._seconds), tuple):
            self._found.pop(self._seconds, None)
            self.run_worker(self._read(self._seconds), exclusive=True)
        self._redraw()

    def action_switch(self, name: str) -> None:
        self._switches ^= {name}
        self._redraw()

    def action_peers(self) -> None:
        found = self._found.get(self._seconds)
        if isinstance(found, tuple):
            self.app.push_screen(PeersScreen(found[0], self._by, self._task_id))

    @property
    def _by(self) -> By:
        return "executable" if "executable" in self._switches else "name"

    def _next_period(self) -> int:
        return PERIODS[(PERIODS.index(self._seconds) + 1) % len(PERIODS)]

    def _redraw(self) -> None:
        on = self._switches
        self.set_keys(
            [
                ("v", "peers"),
                ("p", f"last {format_duration(self._next_period())}"),
                ("b", "by name" if "executable" in on else "by executable"),
                ("o", "by cost" if "count" in on else "by count"),
                ("a", "fewer" if "all" in on else "more"),
                ("↑↓", "scroll"),
            ]
        )
        self._drawn.clear()
        self.action_slide(0)

    async def _read(self, seconds: float) -> None:
        async def read() -> tuple[Report, Period]:
            report = await report_on_period(self._session.cluster, seconds)
            return report, period_of(report, await lost_runs(self._session.cluster, report))

        try:
            self._found[seconds] = await self._session.call(read())
        except SvigilError as error:
            self._found[seconds] = str(error)
        self._redraw()
