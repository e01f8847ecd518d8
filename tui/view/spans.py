"""Rows of styled text. A style is a few words, such as `bad bold` or `accent on-cursor`, that the theme resolves."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size
from rich.style import Style

from svigil.backend.model.text import plain, printable

Span = tuple[str, str | Style]
Row = list[Span]
DOT = " · "
STUB = 16  # cells; an item after a dot is left out rather than cut to less


def width_of(row: Iterable[Span]) -> int:
    return sum(cell_len(printable(text)) for text, _ in row)


def fit(row: Iterable[Span], width: int, filler: str = " ") -> Row:
    """Exactly `width` cells. Every row passes through here, which is where outside text is made printable."""
    spans = [(printable(text), style) for text, style in row if text]
    room = width - sum(cell_len(text) for text, _ in spans)
    while room < 0 and spans and spans[-1][0].isspace():
        room += cell_len(spans.pop()[0])
    if room >= 0:
        return [*spans, (filler * room, "faint")] if room else spans
    fitted: Row = []
    room = width
    for text, style in spans:
        if (size := cell_len(text)) >= room:
            if fitted and fitted[-1][0] == DOT and room < STUB:
                return fit([*fitted, (text, style)] if size == room else [*fitted[:-1], (" ", "")], width, filler)
            return (
                [*fitted, (set_cell_size(text, room - 1) + "…" if text != DOT else " " * room, style)]
                if room > 0
                else []
            )
        fitted.append((text, style))
        room -= size
    return fitted


def spread(left: Row, right: Row, width: int, filler: str = " ") -> Row:
    """One part at each edge. The left one gives way, down to a third of the width."""
    right_width = min(width_of(right), width - min(width_of(left), width // 3))
    return fit(left, width - right_width, filler) + fit(right, right_width)


def rule(title: Row, width: int, active: bool = False, status: Row | None = None) -> Row:
    """The line that heads a pane. The first span is its name."""
    (name, _), *rest = title
    left = [("▸" if active else " ", "accent"), (name, "accent bold" if active else "bold"), *rest, (" ", "")]
    return spread(left, [(" ", ""), *status, (" ", "")] if status else [(" ", "")], width, "─")


def joined(parts: Iterable[Span], separator: str = DOT) -> Row:
    row: Row = []
    for part in parts:
        if part[0]:
            row += [(separator, "faint"), part] if row else [part]
    return row


def wrapped(text: str, style: str, width: int, lead: Span = (" ", "")) -> list[Row]:
    """Later lines are indented as far as `lead` reaches. Short items between dots are kept whole."""
    text = " · ".join(item.replace(" ", "\0") if len(item) < 32 else item for item in plain(text).split(" · "))
    margin: Span = (" " * len(lead[0]), "")
    lines = textwrap.wrap(text, max(12, width - len(lead[0]) - 1), break_on_hyphens=False)
    return [[margin if number else lead, (line.replace("\0", " "), style)] for number, line in enumerate(lines)]


def on(row: Row, background: str) -> Row:
    return [(text, f"{style} on-{background}" if isinstance(style, str) else style) for text, style in row]


def hints(pairs: Iterable[tuple[str, str]]) -> Row:
    return [span for key, label in pairs for span in ((f" {key}", "accent bold"), (f" {label} ", "muted"))]


def bar(shares: Sequence[tuple[float, str]], width: int, mark: float | None = None) -> Row:
    """A gauge. Each share is a fraction and its style; however small, it gets a cell. `mark` is a target."""
    shares = [(min(share, 1), style) for share, style in shares if share > 0]
    sizes = [max(1, round(share * width)) for share, _ in shares]
    wanted = min(width, max(len(sizes), round(sum(share for share, _ in shares) * width)))
    while surplus := sum(sizes) - wanted:
        sizes[sizes.index(max(sizes))] -= 1 if surplus > 0 else -1
    cells: Row = [("━", style) for size, (_, style) in zip(sizes, shares, strict=True) for _ in range(size)]
    cells += [("─", "faint")] * (width - len(cells))
    if mark is not None:
        cells[max(0, min(width - 1, round(mark * width) - 1))] = ("┃", "text")
    return cells


def shortened_name(name: str, width: int) -> str:
    """Cuts out the middle, since the names of one study differ at their ends."""
    if cell_len(name) <= width or width < 5:
        return name
    end = set_cell_size(name[::-1], width // 2)[::-1]
    return f"{set_cell_size(name, width - 1 - width // 2)}…{end}"


def shortened_path(path: str, width: int) -> str:
    """Keeps the end, which tells files apart."""
    return path if len(path) <= width else "…" + path[-max(1, width - 1) :]
