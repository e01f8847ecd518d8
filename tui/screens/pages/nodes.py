"""Each node, with the user's jobs on it. Slurm is asked only while this is open."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from svigil.backend.model.ids import JobRef
from svigil.backend.model.nodes import Nodes
from svigil.backend.monitor.nodes import with_own_jobs
from svigil.backend.slurm.resources.capacity import EVERY, nodes
from svigil.tui.screens.pages.loader import Loader
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.nodes import node_rows
from svigil.tui.view.spans import Row


class NodesScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("R,ctrl+r", "ask(5)"), Binding("r", "requeue")]

    def __init__(self, session: Session) -> None:
        super().__init__("Nodes")
        self._session = session
        self._listed = Loader[Nodes](self, session, self._show)
        self._drawn: dict[int, list[Row]] = {}  # by width, since there may be thousands

    def on_mount(self) -> None:
        self.action_ask(EVERY)
        self.set_interval(EVERY + 1, lambda: self.action_ask(EVERY))

    def lines(self, width: int) -> list[Row]:
        if (found := self._listed.found) and width not in self._drawn:
            self._drawn = {width: node_rows(found, "press r to rerun those that failed there.", width)}
        return self._listed.status_rows("Asking Slurm…", width) + self._drawn.get(width, [])

    def action_ask(self, max_age: float) -> None:
        async def ask() -> Nodes:
            return with_own_jobs(await nodes(self._session.cluster.slurm, max_age), self._session.snapshot)

        self._listed.refresh(ask)

    def action_requeue(self) -> None:
        from svigil.tui.screens.action.screen import ActionScreen

        found = self._listed.found
        if found and found.rerun and found.exclude and not self._session.cluster.config.read_only:
            refs = list(map(JobRef.parse, found.rerun))
            typed = {"exclude": found.exclude}
            self.app.push_screen(ActionScreen(self._session, "requeue", refs, self._session.snapshot, typed))

    def _show(self) -> None:
        self._drawn = {}
        rerun = [("r", "requeue elsewhere")] if self._listed.found and self._listed.found.rerun else []
        self.set_keys([*rerun, ("↑↓", "scroll"), ("R", "refresh")])
        self.redraw()
