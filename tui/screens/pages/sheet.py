"""A page of text that scrolls."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from svigil.tui.screens.base import Page
from svigil.tui.view.spans import Row, spread
from svigil.tui.widgets.rows import Rows


class Sheet(Page[None]):
    DEFAULT_CSS = "Sheet #text { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "slide(-1)"),
        Binding("down,j", "slide(1)"),
        Binding("pageup", "turn(-1)"),
        Binding("pagedown,space", "turn(1)"),
        Binding("home,g", "turn(-1000000)"),
        Binding("end,G", "turn(1000000)"),
    ]

    def __init__(self, title: str) -> None:
        super().__init__(title, [("↑↓", "scroll")])
        self._top = 0
        self._text = Rows(self._visible, id="text")

    def lines(self, width: int) -> list[Row]:
        raise NotImplementedError

    def body(self) -> ComposeResult:
        yield self._text

    def redraw(self) -> None:
        self._text.redraw()

    def action_slide(self, down: int) -> None:
        self._top += down
        self.redraw()

    def slide_to(self, line: int) -> None:
        self.action_slide(line - self._top)

    def action_turn(self, pages: int) -> None:
        self.action_slide(pages * (self._text.size.height - 1))

    def on_mouse_scroll_down(self) -> None:
        self.action_slide(3)

    def on_mouse_scroll_up(self) -> None:
        self.action_slide(-3)

    def _visible(self, width: int, height: int) -> list[Row]:
        lines = self.lines(width)
        self._top = max(0, min(self._top, len(lines) - height))
        shown = lines[self._top : self._top + height]
        if self._top + height < len(lines):
            shown[-1] = spread([], [(f"↓ {len(lines) - self._top - height + 1} more lines ", "muted")], width)
        return shown
