"""What a period's jobs used and wasted."""

from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from svigil.backend.cluster import Cluster
from svigil.backend.model.jobs import Task
from svigil.backend.model.units import DAY, format_duration
from svigil.backend.monitor.losses import judged, lost_runs
from svigil.backend.usage.period import By, Period, period_of
from svigil.backend.usage.report import Report, report_on_period
from svigil.tui.screens.pages.loader import Loader
from svigil.tui.screens.pages.peers import PeersScreen
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.history import period_rows
from svigil.tui.view.spans import Row

PERIODS = (7 * DAY, 30 * DAY, DAY)
TOP = 8
ALL = 200


class HistoryScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("v", "peers"),
        Binding("tab", "next_period", priority=True),
        Binding("B", "switch('executable')"),
        Binding("s", "switch('count')"),
        Binding("z", "switch('all')"),
    ]

    def __init__(self, session: Session, task: Task | None) -> None:
        super().__init__("History")
        self._session = session
        self._task_id = task.parent_id if task else ""
        self._seconds = PERIODS[-1]
        self._switches: set[str] = set()
        self._periods = {seconds: Loader[tuple[Report, Period]](self, session, self._redraw) for seconds in PERIODS}
        self._drawn: dict[int, list[Row]] = {}  # by width, since adding up a large array takes a moment

    def on_mount(self) -> None:
        self.action_next_period()

    def lines(self, width: int) -> list[Row]:
        if not (found := self._period.found):
            waiting = f"Reading the last {format_duration(self._seconds)} from accounting…"
            return self._period.status_rows(waiting, width)
        if width not in self._drawn:
            rank = "count" if "count" in self._switches else "cost"
            self._drawn[width] = [
                [],
                *period_rows(*found, self._by, rank, ALL if "all" in self._switches else TOP, width),
            ]
        return self._drawn[width]

    def action_next_period(self) -> None:
        self._seconds = self._next_period()
        if not self._period.found:
            self._period.load(partial(_read, self._session.cluster, self._seconds))
        self._redraw()

    def action_switch(self, name: str) -> None:
        self._switches ^= {name}
        self._redraw()

    def action_peers(self) -> None:
        if found := self._period.found:
            self.app.push_screen(PeersScreen(found[0], self._by, self._task_id))

    @property
    def _period(self) -> Loader[tuple[Report, Period]]:
        return self._periods[self._seconds]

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
                ("tab", f"last {format_duration(self._next_period())}"),
                ("B", "by name" if "executable" in on else "by executable"),
                ("s", "by cost" if "count" in on else "by count"),
                ("z", "fewer" if "all" in on else "more"),
                ("↑↓", "scroll"),
            ]
        )
        self._drawn.clear()
        self.redraw()


async def _read(cluster: Cluster, seconds: float) -> tuple[Report, Period]:
    report = await judged(cluster, await report_on_period(cluster, seconds))
    return report, period_of(report, await lost_runs(cluster, report))
