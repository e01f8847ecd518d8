"""Free GPUs and CPUs in each partition. Slurm is asked only while this is open."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from svigil.backend.errors import SvigilError
from svigil.backend.model.partitions import Capacity
from svigil.backend.slurm.resources.capacity import EVERY, capacity
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.capacity import capacity_rows
from svigil.tui.view.spans import Row, wrapped


class CapacityScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("R,ctrl+r", "ask(5)")]

    def __init__(self, session: Session) -> None:
        super().__init__("Capacity")
        self._session = session
        self._capacity: Capacity | None = None
        self._problem = ""

    def on_mount(self) -> None:
        self.set_keys([("↑↓", "scroll"), ("R", "refresh")])
        self.action_ask(EVERY)
        self.set_interval(EVERY + 1, lambda: self.action_ask(EVERY))
        self.set_interval(1, lambda: self.action_slide(0))

    def lines(self, width: int) -> list[Row]:
        rows = wrapped(self._problem, "bad", width)
        if self._capacity:
            rows += capacity_rows(self._capacity, self._session.cluster.link.now(), width)
        return [[], *(rows or [[(" Asking Slurm…", "muted")]])]

    def action_ask(self, max_age: float) -> None:
        self.run_worker(self._ask(max_age), exclusive=True)

    async def _ask(self, max_age: float) -> None:
        try:
            self._capacity = await self._session.call(capacity(self._session.cluster.slurm, max_age))
            self._problem = ""
        except SvigilError as error:
            self._problem = str(error)
        self.action_slide(0)
