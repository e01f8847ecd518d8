"""A table of styled cells that keeps its cursor, and repaints only the cells that change."""

from collections.abc import Sequence
from typing import cast

from rich.style import Style
from rich.text import Text
from textual.coordinate import Coordinate
from textual.widgets import DataTable

from svigil.backend.model.text import plain
from svigil.tui.styling import Inks
from svigil.tui.view.spans import Row, fit, width_of
from svigil.tui.view.table import GAP, Column, fitting


class RunTable(DataTable[Text]):
    DEFAULT_CSS = """
    RunTable { height: auto; background: $background; scrollbar-size: 1 1; }
    RunTable > .datatable--header, RunTable:focus > .datatable--header {
        background: $background; background-tint: transparent; text-style: none;
    }
    RunTable > .datatable--cursor, RunTable:focus > .datatable--cursor { background: $primary 25%; text-style: none; }
    RunTable:focus { background-tint: transparent; }
    """

    def __init__(self) -> None:
        super().__init__(cursor_type="row", cursor_foreground_priority="renderable")
        self._layout_key: object = None
        self._shown: list[Sequence[Row]] = []

    def show(self, columns: Sequence[Column], rows: Sequence[Sequence[Row]], cursor: int) -> None:
        sizes = [min(c.most, max(len(c.title), *(width_of(row[n]) for row in rows), 0)) for n, c in enumerate(columns)]
        width = self.app.size.width - 1  # beside the scrollbar
        kept = fitting(columns, {n: size for n, size in enumerate(sizes) if size}, width)
        columns = [columns[n] for n in kept]
        sizes = list(kept.values())
        if not columns[-1].numbers:
            sizes[-1] = max(columns[-1].least // 2, min(sizes[-1], width - sum(sizes[:-1]) - GAP * len(sizes)))
        rows = [[row[n] for n in kept] for row in rows]
        if (key := (columns, sizes, len(rows))) != self._layout_key:
            self._layout_key = key
            self.clear(columns=True)
            for column, size in zip(columns, sizes, strict=True):
                self.add_column(self._text([(column.title, "muted")], column, size), width=size)
            self.add_rows(map(self._text, row, columns, sizes) for row in rows)
        else:
            for y, (row, before) in enumerate(zip(rows, self._shown, strict=True)):
                for x in (x for x, cell in enumerate(row) if cell != before[x]):
                    self.update_cell_at(Coordinate(y, x), self._text(row[x], columns[x], sizes[x]))
        self._shown = list(rows)
        if cursor != self.cursor_row:
            self.move_cursor(row=cursor)

    def validate_cursor_coordinate(self, value: Coordinate) -> Coordinate:
        """Keep the cursor at 0 in an empty table, where Textual would move it to -1."""
        row, column = super().validate_cursor_coordinate(value)
        return Coordinate(max(0, row), max(0, column))

    def _text(self, cell: Row, column: Column, size: int) -> Text:
        inks = cast("Inks", getattr(self.app, "inks"))  # noqa: B009 (the app imports this module)
        spans = fit(cell, size) if width_of(cell) > size else cell
        styled = ((plain(text), inks[style] if isinstance(style, str) else style) for text, style in spans)
        return Text.assemble(
            *((text, Style(color=style.color, bold=style.bold)) for text, style in styled),
            justify="right" if column.numbers else "left",
        )
