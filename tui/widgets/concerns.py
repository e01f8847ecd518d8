"""The "Needs you" pane."""

from collections.abc import Mapping, Sequence

from svigil.backend.model.findings import Concern
from svigil.backend.model.text import listed
from svigil.tui.keys import Key
from svigil.tui.state.board import Board
from svigil.tui.state.selection import Selection
from svigil.tui.view.concerns import Wordings, concern_rows
from svigil.tui.view.looks import look_of_concern
from svigil.tui.view.spans import Row, hints, on, rule
from svigil.tui.widgets.rows import Pane


class ConcernList(Pane):
    def __init__(self, board: Board, keys: Mapping[str, Key]) -> None:
        super().__init__()
        self._board = board
        self._keys = keys
        self._numbers: list[int] = []  # of the line that each row belongs to

    def rows(self, width: int, height: int) -> list[Row]:
        lines = self._board.concerns
        concerns = [concern for _, concern in lines]
        chosen = self._board.line if self.active else None
        # Where lines are hidden anyway, one row is kept for the rest of the chosen line.
        is_crowded = len(concerns) >= height > 3 and chosen is not None
        shown = self.window(chosen or 0, len(concerns), height - 1 - is_crowded)
        hidden = [look_of_concern(other.kind) for n, other in enumerate(concerns) if n not in shown]
        more: Row = [(f"{len(hidden)} more:", "muted"), *((f" {look.glyph}", look.style) for look in hidden[:12])]
        tip = f"{self._keys['dismiss'].shown[0]} dismisses" if self.active else "press its number to see why"
        rows = [rule([("Needs you", "")], width, self.active, more if hidden else [(tip, "muted")])]
        self._numbers = []
        spare = height - 1 - len(shown)
        wordings = dict(zip(shown, self._wordings(lines[shown.start : shown.stop], width), strict=True))
        long = [number for number, each in wordings.items() if each.in_full[1:]]
        in_full = sorted(long, key=lambda number: number != chosen)[:spare]
        for number, wording in wordings.items():
            for count, row in enumerate(wording.in_full if number in in_full else [wording.one_row]):
                name = f"{number + 1} " if number < 9 and not count else "  "
                row = [("▌" if number == chosen else " ", "accent"), (name, "muted"), *row]
                rows.append(on(row, "cursor") if number == chosen else row)
                self._numbers.append(number)
        return rows

    def wanted(self, width: int) -> int:
        """Return the rows that its lines would fill, as far as a pane can have room for them."""
        lines = self._board.concerns
        return sum(len(each.in_full) for each in self._wordings(lines, width)) if len(lines) <= 9 else len(lines)

    def _wordings(self, lines: Sequence[tuple[Selection, Concern]], width: int) -> list[Wordings]:
        among = [concern for _, concern in lines]
        return [concern_rows(concern, among, self._fix(concern), width - 3, part.snapshot) for part, concern in lines]

    def _fix(self, concern: Concern) -> Row:
        key = self._keys.get(concern.action or "")
        whom = f" {listed(concern.action_ids, 2)}" if concern.action_ids else ""
        verb = "once fixed" if concern.needs_edit else concern.action
        return [(" ", ""), *hints([(key.shown[0], f"{verb}{whom}")])] if key else []

    def move(self, across: int, down: int) -> bool:
        last = len(self._board.concerns) - 1
        cursor = self._board.line or 0
        if last < 0 or (down == 1 and cursor == last):
            return False
        self._board.choose_line(max(0, min(cursor + down, last)), across)
        return True

    def point_at(self, x: int, y: int) -> None:
        if y < len(self._numbers):
            self._board.choose_line(self._numbers[y])
