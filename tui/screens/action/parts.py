"""The parts of an action's dialog: its settings and its text."""

from collections.abc import Callable, Iterable

from textual.app import ComposeResult
from textual.containers import Grid, Horizontal
from textual.content import Content
from textual.widgets import Input, Label

from svigil.backend.model.text import plain
from svigil.tui.screens.action.form import Form
from svigil.tui.view.spans import Row, fit, on, spread
from svigil.tui.widgets.rows import Rows


class Settings(Grid):
    """Two fields a row, then the switches. Each shows the key that reaches it."""

    DEFAULT_CSS = """
    Settings { grid-size: 2; grid-rows: 1; grid-gutter: 0 2; }
    Settings .wide { column-span: 2; }
    Settings Label { width: 13; }
    Settings Input { width: 1fr; }
    Settings Input:focus { background: $primary 30%; }
    """

    def __init__(self, form: Form) -> None:
        super().__init__()
        self._form = form

    @property
    def row_count(self) -> int:
        halves = sum(1 + field.wide for field in self._form.fields.values() if not field.hidden)
        return (halves + 1) // 2 + bool(self._form.shown_switches)

    def compose(self) -> ComposeResult:
        for name, field in self._form.fields.items():
            with Horizontal(classes="wide" if field.wide else "", id=f"row-{name}"):
                yield Label(Content.assemble((field.key, "bold $primary"), f" {field.label}"))
                box = Input(field.text, plain(field.placeholder), name=name, id=f"field-{name}")
                box.cursor_blink = False
                yield box
        if self._form.switches:
            yield Horizontal(Rows(self._switches), classes="wide")

    def sync(self) -> None:
        self.styles.height = self.row_count
        for box in self.query(Input):
            field = self._form.fields[box.name or ""]
            self.query_one(f"#row-{box.name}").display = not field.hidden
            if not box.has_focus:
                with box.prevent(Input.Changed):
                    box.value = field.text
        for row in self.query(Rows):
            row.redraw()

    def _switches(self, width: int, _: int) -> list[Row]:
        row: Row = []
        for switch in self._form.shown_switches.values():
            mark = f"{'●' if switch.on else '○'} {switch.label}"
            row += [(f"{'  ' if row else ''}{switch.key} ", "accent bold"), (mark, "bold" if switch.on else "muted")]
        return [on(fit(row, width), "surface")]


class Passage(Rows):
    """Text that is as tall as it needs to be, and scrolls where `room` is less."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[Row] = []
        self._top = 0

    def show(self, draw: Callable[[int], Iterable[Row]], width: int, room: int) -> None:
        self._lines = list(draw(width))
        self.styles.height = max(1, min(len(self._lines), room))
        self.slide(-self._top)

    def slide(self, down: int) -> None:
        self._top += down
        self.redraw()

    def rows(self, width: int, height: int) -> list[Row]:
        self._top = max(0, min(self._top, len(self._lines) - height))
        shown = self._lines[self._top : self._top + height]
        if (more := len(self._lines) - self._top - height) > 0:
            shown[-1] = spread([], [(f"↓ {more + 1} more lines", "accent")], width)
        return [on(fit(row, width), "surface") for row in shown]

    def on_mouse_scroll_down(self) -> None:
        self.slide(3)

    def on_mouse_scroll_up(self) -> None:
        self.slide(-3)
