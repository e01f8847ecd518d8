"""The keys and the glyphs."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import ClassVar

from textual.binding import Binding, BindingType

from svigil.tui.keys import GROUPS, Key
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.view.looks import LEGEND
from svigil.tui.view.spans import Row, fit, rule

COLUMN = 40


class HelpScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark", "leave")]

    def __init__(self, keys: Mapping[str, Key]) -> None:
        super().__init__("Keys")
        self._keys = keys

    def lines(self, width: int) -> list[Row]:
        count = max(1, min(3, width // COLUMN))
        blocks = {
            group: [_entry(self._keys[key.name].shown[0], "accent bold", key.help) for key in keys]
            for group, keys in GROUPS.items()
        }
        blocks["Fix"].insert(0, _entry("1-9", "accent bold", "Go to that line of Needs you"))
        blocks["Glyphs"] = [_entry(look.glyph, look.style, look.word) for look in LEGEND]
        columns: list[list[Row]] = [[] for _ in range(count)]
        for title, rows in blocks.items():
            min(columns, key=len).extend([[], rule([(title, "")], width // count - 1), *rows])
        return [[span for row in rows for span in fit(row or [], width // count)] for rows in zip_longest(*columns)]


def _entry(key: str, style: str, meaning: str) -> Row:
    return [(f" {key:6} ", style), (meaning, "")]
