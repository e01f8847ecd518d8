"""The base of every part of the monitor: it draws only the rows that fit, and repaints only those that changed."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from svigil.tui.view.spans import Row, fit

if TYPE_CHECKING:
    from svigil.tui.styling import Inks


class Rows(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "Rows { height: 1; }"

    def __init__(self, draw: Callable[[int, int], list[Row]] | None = None, id: str | None = None) -> None:
        """Give `draw`, or override `rows`."""
        super().__init__(id=id)
        self._draw = draw
        self._rows: list[Row] = []

    @property
    def text(self) -> str:
        return "\n".join("".join(text for text, _ in row).rstrip() for row in self._rows)

    def rows(self, width: int, height: int) -> list[Row]:
        return self._draw(width, height) if self._draw else []

    def redraw(self) -> None:
        width, height = self.size
        old = self._rows
        self._rows = self.rows(width, height)[:height] if width and height else []
        changed = [y for y in range(height) if old[y : y + 1] != self._rows[y : y + 1]]
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        inks = cast("Inks", getattr(self.app, "inks"))  # noqa: B009 (the app imports this module)
        return inks.strip(fit(self._rows[y] if y < len(self._rows) else [], self.size.width))


class Pane(Rows):
    """A part that takes the keys when it is active. Its first row is its title."""

    class Used(Message):
        """The mouse did something in a pane."""

        def __init__(self, pane: "Pane", activate: bool) -> None:
            super().__init__()
            self.pane = pane
            self.activate = activate

    active = False
    _top = 0

    @property
    def room(self) -> int:
        return max(1, self.size.height - 1)

    def move(self, across: int, down: int) -> bool:
        """False where the move leads out of the pane."""
        raise NotImplementedError

    def leap(self, direction: int) -> None:
        self.move(0, direction * 10**9)

    def point_at(self, x: int, y: int) -> None:
        """A click, counted from the first row below the title."""

    def window(self, cursor: int, count: int, room: int) -> range:
        """Which of `count` rows to show: the same as before, unless the cursor has left them."""
        self._top = max(0, min(self._top, cursor, count - room), cursor - room + 1)
        return range(self._top, min(count, self._top + room))

    def on_click(self, event: events.Click) -> None:
        if event.y:
            self.point_at(event.x, event.y - 1)
        self.post_message(self.Used(self, activate=True))

    def on_mouse_scroll_down(self) -> None:
        self.wheel(1)

    def on_mouse_scroll_up(self) -> None:
        self.wheel(-1)

    def wheel(self, down: int) -> None:
        self.move(0, down)
        self.post_message(self.Used(self, activate=False))
