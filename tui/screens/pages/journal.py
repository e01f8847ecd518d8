"""What svigil has done to the user's jobs, newest first."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from svigil.backend.history.journal import Entry, read_journal
from svigil.tui.screens.pages.loader import Loader
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.looks import moment
from svigil.tui.view.plans import command_rows, outcome_rows, said
from svigil.tui.view.spans import Row, rule

SHOWN = 200
_BY = {"monitor": "from the monitor", "command": "by a command", "recovery": "by automatic recovery"}


class JournalScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("J", "leave"), Binding("z", "commands")]

    def __init__(self, session: Session) -> None:
        super().__init__("Journal")
        self._session = session
        self._journal = Loader[list[Entry]](self, session, self.redraw)
        self._with_commands = False
        self._drawn: dict[tuple[int, bool], list[Row]] = {}

    def on_mount(self) -> None:
        self.set_keys([("↑↓", "scroll"), ("z", "commands")])
        self._journal.load(lambda: read_journal(self._session.cluster.store))

    def action_commands(self) -> None:
        self._with_commands = not self._with_commands
        self.redraw()

    def lines(self, width: int) -> list[Row]:
        if not (entries := self._journal.found):
            return [[], *said(" ", self._why_empty(), width, "muted")]
        if (key := (width, self._with_commands)) not in self._drawn:
            self._drawn = {key: [row for entry in entries[:SHOWN] for row in self._entry_rows(entry, width)]}
        return self._drawn[key]

    def _entry_rows(self, entry: Entry, width: int) -> list[Row]:
        when = f"{moment(entry.at, self._session.snapshot.taken_at)} {_BY.get(entry.by, entry.by)}"
        rows = [row for effect in entry.effects for row in said("•", effect, width - 2, "muted")]
        rows += command_rows(entry.commands if self._with_commands else (), width - 2)
        rows += outcome_rows(entry, width - 2)
        return [[], rule([(entry.title, "")], width, status=[(when, "muted")]), *([(" ", ""), *row] for row in rows)]

    def _why_empty(self) -> str:
        if self._journal.problem:
            return f"The journal cannot be read: {self._journal.problem}"
        return "Reading…" if self._journal.is_waiting else "svigil has not acted on any job here."
