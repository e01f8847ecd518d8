"""What the user has missed, as one line and as a list."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby

from rich.cells import cell_len

from svigil.backend.model.findings import hours_words
from svigil.backend.model.text import plain
from svigil.backend.model.units import HOUR
from svigil.backend.news.items import KINDS, Item, Kind, News
from svigil.tui.view.looks import moment
from svigil.tui.view.spans import Row, fit, joined, rule, spread, width_of, wrapped

SHARED = "several projects"
WIDEST = 130
_LOOKS: dict[Kind, tuple[str, str]] = {
    "failed": ("✗", "bad"),
    "hung": ("z", "bad"),
    "warning": ("!", "warning"),
    "won": ("★", "good"),
    "leading": ("★", "accent"),
    "succeeded": ("✓", "good"),
    "ended": ("■", "muted"),
    "mended": ("→", "muted"),
    "up": ("●", "accent"),
    "started": ("●", "muted"),
}
_WORDS: dict[Kind, str] = {"warning": "in trouble", "mended": "went on"}


def heading(news: News, now: float) -> Row:
    lost = hours_words(news.lost_gpu_hours * HOUR, 0) if news.lost_gpu_hours * 60 >= 1 else ""
    return joined([(f"Since {moment(news.since, now)}", "bold"), (lost and f"{lost} lost", "warning")])


def headline(news: News, now: float, key: Row, width: int) -> Row:
    counts = Counter[Kind]()
    for item in news.items:
        counts[item.kind] += len(item.ids)
    since, *lost = heading(news, now)
    parts: Row = [(f"{counts[kind]:,} {_WORDS.get(kind, kind)}", _LOOKS[kind][1]) for kind in KINDS if counts[kind]]
    parts = [*parts[:2], *lost[1:], *parts[2:]]
    while width_of(row := [(" ", ""), since, (": ", "bold"), *joined(parts)]) + width_of(key) > width and parts[1:]:
        parts.pop()
    return spread(row, key, width)


def blocks(news: News, width: int, remedy: Callable[[Item], Row]) -> list[tuple[Item | None, list[Row]]]:
    """Return the rows of each item, and with None those of each project's title."""
    found: list[tuple[Item | None, list[Row]]] = []
    for project, items in groupby(news.items, lambda item: item.project):
        found.append((None, [rule([(plain(project or SHARED), "")], width)]))
        found += [(item, _item_rows(item, remedy(item), width)) for item in items]
    return found


def _item_rows(item: Item, remedy: Row, width: int) -> list[Row]:
    """Nothing is cut. The note stands beside the title if there is room, and otherwise below it."""
    glyph, style = _LOOKS[item.kind]
    lost = hours_words(item.lost_gpu_hours * HOUR, 0) if item.lost_gpu_hours >= 0.1 and "cost " not in item.note else ""
    note = " · ".join(filter(None, [item.note, lost and f"{lost} lost"]))
    indent = (" " * 4, "")
    is_beside = width_of(remedy) <= width // 3
    room = width - width_of(remedy) * is_beside
    first, *rest = wrapped(item.title, "" if style == "muted" else style, room, (f"  {glyph} ", style))
    if not rest and width_of(first) + cell_len(note) + 3 <= room:
        first.append((f"  {note}", "muted"))
    else:
        rest += wrapped(note, "muted", width, indent)
    rest += wrapped(item.changed, "", width, indent)
    return [spread(first, remedy, width), *rest] if is_beside else [fit(first, width), *rest, [("   ", ""), *remedy]]
