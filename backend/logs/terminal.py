"""Lines of a log as a terminal would have left them: bars drawn over, colours kept, every other escape dropped."""

import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

COLOR = re.compile(r"\x1b\[[0-9;]{0,64}m")
_UP = re.compile(r"\x1b\[(\d{0,2})A")
_ESCAPE = re.compile(
    rf"({COLOR.pattern})|\x1b\[[0-?]*[ -/]*[@-~]?|\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?"
    "|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
)


class Line(Struct, frozen=True):
    start: int  # the bytes that it stands for
    end: int
    text: str
    colored: str  # the same, with colour escapes
    is_error: bool = False


def drawn(raw_lines: Iterable[tuple[int, int, bytes]]) -> list[Line]:
    """Nested progress bars move the cursor up to redraw, so there can be fewer lines than went in."""
    lines: list[Line] = []
    row = 0
    for start, end, raw in raw_lines:
        if row >= len(lines):
            row = len(lines)
            lines.append(Line(start, end, "", ""))
        for up, text, colored in _strokes(raw):
            row = max(0, row - up)
            if text.strip():
                lines[row] = Line(lines[row].start, lines[row].end, text, colored)
        last = lines[-1]
        if last.end != end:
            lines[-1] = Line(last.start, end, last.text, last.colored)
        row += 1
    return lines


@lru_cache(1024)
def _strokes(raw: bytes) -> list[tuple[int, str, str]]:
    """Each move up, with what is written after it."""
    first, *rest = _UP.split(raw.decode("utf-8", "replace"))
    moves = [(0, first), *((int(count or 1), text) for count, text in zip(rest[::2], rest[1::2], strict=True))]
    return [(up, *_last_visible(text)) for up, text in moves]


def _last_visible(text: str) -> tuple[str, str]:
    # A run of backspaces is how Keras returns to the start of the line.
    for piece in reversed(re.split(r"\r|\x08{8,}", text)):
        colored = _ESCAPE.sub(lambda found: found[1] or "", piece)
        while "\x08" in colored:
            colored = re.sub(r"^\x08+|[^\x08]\x08", "", colored)
        colored = colored.expandtabs(8).rstrip()
        if (bare := COLOR.sub("", colored).replace("\x1b", "")).strip():
            return bare, colored
    return "", ""
