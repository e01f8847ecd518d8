"""One line of a log, as rows."""

import re
from functools import lru_cache

from rich.cells import cell_len, chop_cells
from rich.style import Style

from svigil.backend.logs.terminal import Line
from svigil.tui.view.spans import Row, Span


def line_rows(line: Line, style: str, search: str, width: int, *, shift: int, wrap: bool) -> list[Row]:
    """`style` replaces the line's own colours. Without `wrap`, the one row starts `shift` characters in."""
    spans: Row = [(line.text, style)] if style or line.colored == line.text else _colored(line.colored)
    flags = re.IGNORECASE if search == search.lower() else re.NOFLAG
    if search and (parts := re.split(f"({re.escape(search)})", line.text, flags=flags))[1:]:
        spans = [(part, "warning reverse" if number % 2 else style) for number, part in enumerate(parts)]
    if not wrap or cell_len(line.text) <= width:
        return [_between(spans, 0 if wrap else shift, shift + 2 * width)]
    rows = []
    start = 0
    for piece in chop_cells(line.text, max(2, width)):
        rows.append(_between(spans, start, start + len(piece)))
        start += len(piece)
    return rows


@lru_cache(256)
def _colored(text: str) -> list[Span]:
    from rich.ansi import AnsiDecoder

    decoded = AnsiDecoder().decode_line(text)
    spans: list[Span] = []
    done = 0
    for start, end, style in decoded.spans:
        # Neither blinking nor concealed: a log may not hide its own text.
        steady = style + Style(blink=False, blink2=False, conceal=False) if isinstance(style, Style) else ""
        spans += [(decoded.plain[done:start], ""), (decoded.plain[start:end], steady)]
        done = end
    return [*spans, (decoded.plain[done:], "")]


def _between(spans: list[Span], start: int, end: int) -> Row:
    row: Row = []
    for text, style in spans:
        if piece := text[max(0, start) : max(0, end)]:
            row.append((piece, style))
        start = start - len(text)
        end = end - len(text)
    return row
