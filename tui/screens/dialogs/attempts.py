"""Each run of a task, with its own state, cause and log."""

from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from svigil.backend.actions.rerun.changes import described
from svigil.backend.diagnosis.problems import title_of
from svigil.backend.errors import SvigilError
from svigil.backend.history.attempts import Attempt, history
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.units import format_clock
from svigil.backend.model.verdict import Verdict
from svigil.tui.screens.action.parts import Passage
from svigil.tui.screens.base import Dialog
from svigil.tui.session import Session
from svigil.tui.view.looks import OUTCOMES, moment
from svigil.tui.view.plans import said
from svigil.tui.view.spans import Row, fit, shortened_path


class AttemptsScreen(Dialog[Task]):
    """Dismisses with the task as it was in the chosen attempt."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("enter", "choose"),
        Binding("a,q", "leave"),
    ]
    DEFAULT_CSS = "AttemptsScreen Passage { margin: 1 0; }"

    def __init__(self, session: Session, job: Job, task: Task) -> None:
        super().__init__(f"Attempts of {task.name} {task.parent_id}", [("enter", "show its log"), ("↑↓", "choose")])
        self._session = session
        self._about = (job, task)
        self._runs: list[tuple[Attempt, Task, Verdict]] = []
        self._otherwise = "Reading…"
        self._cursor = 0
        self._passage = Passage()

    def body(self) -> ComposeResult:
        yield self._passage

    def on_mount(self) -> None:
        self.run_worker(self._read())

    def on_resize(self) -> None:
        self.action_move(0)

    def action_move(self, down: int) -> None:
        self._cursor = max(0, min(self._cursor + down, len(self._runs) - 1))
        self._passage.show(self._text, min(84, self.size.width) - 4, self.size.height - 5)

    def action_choose(self) -> None:
        if self._runs:
            self.dismiss(self._runs[self._cursor][1])

    def _text(self, width: int) -> Iterator[Row]:
        if not self._runs:
            yield from said(" ", self._otherwise, width, "muted")
            return
        room = max(2, self.size.height - 11)
        first = max(0, self._cursor - room + 1)
        for position, run in list(enumerate(self._runs))[first : first + room]:
            yield fit([("▸" if position == self._cursor else " ", "accent"), *self._summary(*run)], width)
        attempt, task, _ = self._runs[self._cursor]
        yield []
        yield from said(" ", attempt.evidence, width)[:2]
        if change := described(attempt.then, task):
            yield from said(" ", f"Then run again{change}.", width, "muted")
        yield from said(" ", shortened_path(task.stdout or "", width - 2) or task.log_note, width, "muted")

    def _summary(self, attempt: Attempt, task: Task, verdict: Verdict) -> Row:
        look = OUTCOMES[verdict.outcome]
        now = self._session.snapshot.taken_at
        cause = title_of(attempt.cause) if attempt.cause else ""
        ran = f"{moment(task.started, now):>9} {format_clock(task.elapsed(now)):>7}" if task.started else " " * 17
        return [
            (f"{attempt.number:2} ", "bold"),
            (f"{look.glyph} {attempt.state.lower().replace('_', ' '):10}", look.style),
            (f"{ran}  {task.nodes[:12]:6}  ", "muted"),
            (cause, ""),
        ]

    async def _read(self) -> None:
        try:
            self._runs = await self._session.call(history(self._session.cluster, *self._about))
        except SvigilError as error:
            self._otherwise = str(error)
        self.action_move(len(self._runs) - 2)  # the present one is on screen already
