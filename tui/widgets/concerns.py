"""The "Needs you" pane."""

from collections.abc import Mapping

from svigil.backend.model.text import listed
from svigil.tui.keys import Key
from svigil.tui.state.board import Board
from svigil.tui.view.concerns import concern_row
from svigil.tui.view.looks import look_of_concern
from svigil.tui.view.spans import Row, hints, on, rule
from svigil.tui.widgets.rows import Pane


class ConcernList(Pane):
    def __init__(self, board: Board, keys: Mapping[str, Key]) -> None:
        super().__init__()
        self._board = board
        self._keys = keys

    def rows(self, width: int, height: int) -> list[Row]:
        lines = self._board.concerns
        concerns = [concern for _, concern in lines]
        chosen = self._board.line if self.active else None
        shown = self.window(chosen or 0, len(concerns), height - 1)
        hidden = [look_of_concern(other.kind) for n, other in enumerate(concerns) if n not in shown]
        more: Row = [(f"{len(hidden)} more:", "muted"), *((f" {look.glyph}", look.style) for look in hidden[:12])]
        tip = f"{self._keys['dismiss'].shown[0]} dismisses" if self.active else "press its number to see why"
        rows = [rule([("Needs you", "")], width, self.active, more if hidden else [(tip, "muted")])]
        for number in shown:
            part, concern = lines[number]
            key = self._keys.get(concern.action or "")
            whom = f" {listed(concern.action_ids, 2)}" if concern.action_ids else ""
            verb = "once fixed" if concern.needs_edit else concern.action
            fix = [(" ", ""), *hints([(key.shown[0], f"{f'{verb}{whom}':7}")])] if key else []
            lead: Row = [
                ("▌" if number == chosen else " ", "accent"),
                (f"{number + 1 if number < 9 else ' '} ", "muted"),
            ]
            row = lead + concern_row(concern, concerns[shown.start : shown.stop], fix, width - 3, part.snapshot)
            rows.append(on(row, "cursor") if number == chosen else row)
        return rows

    def move(self, across: int, down: int) -> bool:
        last = len(self._board.concerns) - 1
        cursor = self._board.line or 0
        if last < 0 or (down == 1 and cursor == last):
            return False
        self._board.choose_line(max(0, min(cursor + down, last)), across)
        return True

    def point_at(self, x: int, y: int) -> None:
        self._board.choose_line(self._top + y)
