"""Why a task waits. Slurm is asked when this opens, and again only on request."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.waiting.explanation import Explanation, explain
from svigil.tui.screens.pages.loader import Loader
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.spans import Row
from svigil.tui.view.waiting import waiting_rows


class WaitingScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("R,ctrl+r", "ask"),
        *(Binding(str(number), f"choose({number})") for number in range(1, 10)),
    ]

    def __init__(self, session: Session, job: Job, task: Task) -> None:
        self._ref = JobRef.parse(task.id if task.phase is Phase.PENDING else job.id)
        super().__init__(f"Why {task.name} {self._ref} waits")
        self._session = session
        self._explanation = Loader[Explanation](self, session, self._show)

    def on_mount(self) -> None:
        self.action_ask()

    def lines(self, width: int) -> list[Row]:
        if not (found := self._explanation.found):
            return self._explanation.status_rows("Asking Slurm…", width)
        now = self._session.cluster.link.now()
        return [[], *waiting_rows(found, now, width, lambda number, _: f"Press {number} for the plan")]

    def action_ask(self) -> None:
        self._explanation.load(lambda: explain(self._session.cluster, self._ref))
        self._show()

    def action_choose(self, number: int) -> None:
        from svigil.tui.screens.action.screen import ActionScreen

        found = self._explanation.found
        if found and number <= len(found.sooner) and (option := found.sooner[number - 1]).verb:
            refs = [JobRef.parse(found.id)]
            screen = ActionScreen(self._session, option.verb, refs, self._session.snapshot, option.options)
            self.app.push_screen(screen, self._acted)

    def _acted(self, outcome: object) -> None:
        if outcome:  # what is on screen is no longer so
            self.call_later(self.action_leave)

    def _show(self) -> None:
        count = len(found.sooner) if (found := self._explanation.found) else 0
        plans = [(f"1-{count}" if count > 1 else "1", "plan")] if count else []
        self.set_keys([*plans, ("R", "ask again")])
        self.redraw()
