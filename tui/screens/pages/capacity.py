"""Free GPUs and CPUs in each partition. Slurm is asked only while this is open."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from svigil.backend.model.partitions import Capacity
from svigil.backend.slurm.resources.capacity import EVERY, capacity
from svigil.tui.screens.pages.loader import Loader
from svigil.tui.screens.pages.nodes import NodesScreen
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.capacity import capacity_rows
from svigil.tui.view.spans import Row


class CapacityScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("R,ctrl+r", "ask(5)"), Binding("enter", "nodes")]

    def __init__(self, session: Session) -> None:
        super().__init__("Capacity")
        self._session = session
        self._capacity = Loader[Capacity](self, session, self.redraw)

    def on_mount(self) -> None:
        self.set_keys([("enter", "nodes"), ("↑↓", "scroll"), ("R", "refresh")])
        self.action_ask(EVERY)
        self.set_interval(EVERY + 1, lambda: self.action_ask(EVERY))
        self.set_interval(1, self.redraw)

    def lines(self, width: int) -> list[Row]:
        rows = self._capacity.status_rows("Asking Slurm…", width)
        if found := self._capacity.found:
            rows += capacity_rows(found, self._session.cluster.link.now(), width)
        return rows

    def action_nodes(self) -> None:
        screen = NodesScreen(self._session)
        screen.place = self.place
        self.app.push_screen(screen)

    def action_ask(self, max_age: float) -> None:
        self._capacity.refresh(lambda: capacity(self._session.cluster.slurm, max_age))
