"""The "Needs you" pane."""

from collections.abc import Mapping

from svigil.backend.model.text import listed
from svigil.tui.keys import Key
from svigil.tui.view.concerns import concern_row
from svigil.tui.view.looks import look_of_concern
from svigil.tui.view.selection import Selection
from svigil.tui.view.spans import Row, hints, on, rule
from svigil.tui.widgets.rows import Pane


class ConcernList(Pane):
    def __init__(self, selection: Selection, keys: Mapping[str, Key]) -> None:
        super().__init__()
        self._selection = selection
        self._keys = keys

    @property
    def _cursor(self) -> int:
        concern = self._selection.concern
        return self._selection.snapshot.concerns.index(concern) if concern else 0

    def rows(self, width: int, height: int) -> list[Row]:
        concerns = self._selection.snapshot.concerns
        chosen = self._selection.concern if self.active else None
        shown = self.window(self._cursor if self.active else 0, len(concerns), height - 1)
        hidden = [look_of_concern(other.kind) for n, other in enumerate(concerns) if n not in shown]
        more: Row = [(f"{len(hidden)} more:", "muted"), *((f" {look.glyph}", look.style) for look in hidden[:12])]
        tip = f"{self._keys['dismiss'].shown[0]} dismisses" if self.active else "press its number to see why"
        rows = [rule([("Needs you", "")], width, self.active, more if hidden else [(tip, "muted")])]
        for number in shown:
            concern = concerns[number]
            key = self._keys.get(concern.action or "")
            whom = f" {listed(concern.action_ids, 2)}" if concern.action_ids else ""
            fix = [(" ", ""), *hints([(key.shown[0], f"{key.name + whom:7}")])] if key else []
            lead: Row = [
                ("▌" if concern is chosen else " ", "accent"),
                (f"{number + 1 if number < 9 else ' '} ", "muted"),
            ]
            row = lead + concern_row(
                concern, concerns[shown.start : shown.stop], fix, width - 3, self._selection.snapshot
            )
            rows.append(on(row, "cursor") if concern is chosen else row)
        return rows

    def move(self, across: int, down: int) -> bool:
        concerns = self._selection.snapshot.concerns
        if not concerns or (down == 1 and self._cursor == len(concerns) - 1):
            return False
        self._selection.choose_concern(concerns[max(0, min(self._cursor + down, len(concerns) - 1))], across)
        return True

    def point_at(self, x: int, y: int) -> None:
        for concern in self._selection.snapshot.concerns[self._top + y :][:1]:
            self._selection.choose_concern(concern)
