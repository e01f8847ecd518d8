"""Lays a figure out as rows: its legend, axes and marks. The lines themselves are traced by whoever is passed in."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise

from rich.cells import cell_len

from svigil.backend.model.text import plain
from svigil.tui.view.figures import Bars, Dot, Figure, Histogram, Lines, Point, Scale, Scatter, Series, Words, drawable
from svigil.tui.view.spans import Row, Span, fit, width_of

COLOURS = ("accent", "warning", "good", "magenta", "text", "cyan", "blue", "bad")
RIVALS = ("magenta", "good", "warning", "text")  # for the few other runs that a legend names
BEHIND = "muted"  # the style of lines that are only there for comparison
MARKERS = "*o+#@%=&"  # where there are no braille dots, and perhaps no colours
BLANK: Span = (" ", "")
NOT_FINITE: Span = ("×", "bad bold")
SMALLEST = 16, 3
LONGEST_NAME = 34  # of a run in a legend

Canvas = list[list[Span]]  # a span a cell, top row first
Stroke = tuple[Sequence[Point], str, str | None]  # points in the unit square, style, marker or None for dots
Tracer = Callable[[Sequence[Stroke], int, int], Canvas]


def lay_out(figure: Figure, width: int, height: int, ascii_only: bool, trace: Tracer) -> list[Row]:
    if isinstance(figure, Bars):
        rows = _bars(figure, width, height)
    elif width < SMALLEST[0] or height < SMALLEST[1]:
        rows = [_title(figure)]
    elif isinstance(figure, Histogram):
        rows = _histogram(figure, width, height, ascii_only)
    elif isinstance(figure, Scatter):
        rows = _scatter(figure, width, height)
    else:
        rows = _lines(figure, width, height, ascii_only, trace)
    return [fit(row, width) for row in rows[:height]]


def _title(figure: Figure) -> Row:
    return [(f" {figure.title} ", "bold")] if figure.title else []


def _lines(figure: Lines, width: int, height: int, ascii_only: bool, trace: Tracer) -> list[Row]:
    points = [point for series in figure.series for point in series.points if drawable(point[0])]
    band = [entry for entry in figure.band if all(map(drawable, entry))]
    if not points and not band:
        return [[*_title(figure), (" nothing to plot yet", "muted")]]
    level = figure.reference[0] if figure.reference else None
    xs = Scale.over([*(x for x, *_ in (*points, *band)), *(figure.x_span or ())])
    extremes = (level, figure.bottom, figure.top, *(y for _, *both in band for y in both))
    ys = Scale.over([*(y for _, y in points), *extremes], figure.log)
    looks = [
        (series.style or COLOURS[i % len(COLOURS)], _marker(series, i) if ascii_only else None)
        for i, series in enumerate(figure.series)
    ]
    heading = _heading(figure, looks, [y for _, y in points], ys, width, most_rows=1 + height // 12)
    tall = max(1, height - len(heading) - (0 if not figure.x_words else 1 if height < 10 else 2))
    ticks = ys.ticks(max(2, min(8, (tall + 2) // 2)), figure.y_words)
    labels = {ys.cell(tick, tall): figure.y_words(tick) for tick in ticks}
    margin = min(width // 2, max(figure.margin, *map(cell_len, labels.values())) + 1)
    wide = width - margin - 2

    strokes = [(run, *look) for series, look in zip(figure.series, looks, strict=True) for run in _runs(series, xs, ys)]
    # A cell has one colour, so the lines behind are traced apart: their dots would take that of a line in front.
    canvas = trace([stroke for stroke in reversed(strokes) if stroke[1] != BEHIND], wide, tall)[
        ::-1
    ]  # bottom row first
    if behind := [stroke for stroke in strokes if stroke[1] == BEHIND]:
        layers = zip(canvas, trace(behind, wide, tall)[::-1], strict=True)
        canvas = [[back if cell == BLANK else cell for cell, back in zip(*rows, strict=True)] for rows in layers]
    if level is not None and ys.holds(level):
        _underlay(canvas, ((ys.cell(level, tall), column) for column in range(wide)), ("┄", "text"))
    _underlay(canvas, _shade(band, xs, ys, wide, tall), (":" if ascii_only else "░", "faint"))
    for series, (style, _) in reversed(list(zip(figure.series, looks, strict=True))):
        mark = NOT_FINITE if len(looks) == 1 else (NOT_FINITE[0], style)  # among several, it has to say whose it is
        for x, y in series.points:
            if drawable(x) and not drawable(y):
                canvas[0 if y < 0 else -1][xs.cell(x, wide)] = mark
    body = [[*_y_label(labels.get(row), margin), *canvas[row]] for row in reversed(range(tall))]
    axis = _x_axis(xs, figure.x_words, margin, wide) if figure.x_words else []
    return [*heading, *body, *axis[height < 10 :]]


def _marker(series: Series, position: int) -> str:
    return "." if series.style == BEHIND else MARKERS[position % len(MARKERS)]


def _heading(
    figure: Lines, looks: Sequence[tuple[str, str | None]], values: list[float], ys: Scale, width: int, most_rows: int
) -> list[Row]:
    keys: list[tuple[Span, str]] = []
    if why := _why_undrawable(values):
        keys.append((NOT_FINITE if len(looks) == 1 else (NOT_FINITE[0], "text"), why))
    if figure.reference and ys.holds(figure.reference[0]):
        keys.append((("┄┄", "text"), figure.reference[1]))
    if hidden := sum(drawable(value) and not ys.holds(value) for value in values):
        keys.append((("!", "warning"), f"{hidden:,} at or below 0 not shown"))
    if figure.band and figure.band_name:
        keys.append((("::" if looks and looks[0][1] else "░░", "faint"), figure.band_name))
    named = [(((mark or "━") * 2, style), s.name) for s, (style, mark) in zip(figure.series, looks, strict=True)]
    keys += [key for key in named if key[1] and figure.legend]
    rows = [_title(figure)]
    for position, (symbol, name) in enumerate(keys):
        entry = [BLANK, symbol, (f" {name} ", "muted")]
        more = f" +{len(keys) - position} more"
        last_chance = len(rows) == most_rows
        reserve = len(more) if last_chance and position < len(keys) - 1 else 0
        if rows[-1] and width_of(rows[-1] + entry) + reserve > width:
            if last_chance:
                rows[-1].append((more, "muted"))
                break
            rows.append([])
        rows[-1] += entry
    return rows if rows[0] else []


def _why_undrawable(values: Sequence[float]) -> str:
    kinds = {"too large" if math.isfinite(value) else "NaN or inf" for value in values if not drawable(value)}
    return ", or ".join(sorted(kinds))


def _runs(series: Series, xs: Scale, ys: Scale) -> list[list[Point]]:
    """The unbroken parts of a line, in the unit square. Nothing that is not finite gets past here."""
    parts = groupby(series.points, lambda point: xs.holds(point[0]) and ys.holds(point[1]))
    return [[(xs.place(x), ys.place(y)) for x, y in part] for whole, part in parts if whole]


def _shade(
    band: Sequence[tuple[float, float, float]], xs: Scale, ys: Scale, wide: int, tall: int
) -> Iterator[tuple[int, int]]:
    posts = [(xs.cell(x, wide), ys.place(a), ys.place(b)) for x, a, b in band if ys.holds(a) and ys.holds(b)]
    for (left, *start), (right, *end) in pairwise(posts + posts[-1:]):
        for column in range(left, max(right, left + 1)):
            share = (column - left) / max(1, right - left)
            low, high = (round((a + share * (b - a)) * (tall - 1)) for a, b in zip(start, end, strict=True))
            yield from ((row, column) for row in range(low, high + 1))


def _underlay(canvas: Canvas, cells: Iterator[tuple[int, int]], span: Span) -> None:
    for row, column in cells:
        if canvas[row][column] == BLANK:
            canvas[row][column] = span


def _y_label(label: str | None, margin: int) -> Row:
    return [((label or "").rjust(margin)[:margin], "muted"), ("│" if label is None else "┤", "faint")]


def _x_axis(xs: Scale, words: Words, margin: int, wide: int) -> list[Row]:
    line = ["─"] * wide
    text = ""
    for tick in xs.ticks(max(2, wide // 11), words):
        column = xs.cell(tick, wide)
        label = words(tick)
        start = max(0, min(margin + 1 + column - len(label) // 2, margin + 1 + wide - len(label)))
        if not text or (start > len(text) and not text.endswith(f" {label}")):
            line[column] = "┬"
            text = text.ljust(start) + label
    return [[(" " * margin + "└" + "".join(line), "faint")], [(text, "muted")]]


def _histogram(figure: Histogram, width: int, height: int, ascii_only: bool) -> list[Row]:
    values = list(filter(drawable, figure.values))
    heading = _title(figure)
    if left_out := len(figure.values) - len(values):
        heading += [BLANK, NOT_FINITE, (f" {left_out:,} {_why_undrawable(figure.values)}", "muted")]
    if not values:
        return [[*heading, (" nothing to plot yet", "muted")]]
    xs = Scale.over([*values, figure.bottom, figure.top])
    margin = len(str(len(values))) + 1
    each = max(2, (width - margin - 2) // 20)
    bins = max(1, (width - margin - 2) // each)
    tall = height - bool(heading) - (1 if height < 10 else 2)
    counts = Counter(min(bins - 1, int(xs.place(value) * bins)) for value in values)
    fullest = max(counts.values())
    blocks = " ...#####" if ascii_only else " ▁▂▃▄▅▆▇█"
    eighths = [max(1, round(8 * tall * counts[i] / fullest)) if counts[i] else 0 for i in range(bins)]
    body = [
        [
            *_y_label({0: "0", tall - 1: str(fullest)}.get(row), margin),
            ("".join(blocks[max(0, min(8, size - 8 * row))] * (each - 1) + " " for size in eighths), "accent"),
        ]
        for row in reversed(range(tall))
    ]
    axis = _x_axis(xs, figure.words, margin, bins * each)
    if height < 10:
        axis = axis[1:]  # the numbers, without the line
    return [*filter(None, [heading]), *body, *axis]


def _scatter(figure: Scatter, width: int, height: int) -> list[Row]:
    dots = [dot for dot in figure.dots if drawable(dot.x) and drawable(dot.y)]
    if not dots:
        return [[*_title(figure), (" nothing has both", "muted")]]
    xs = Scale.over(dot.x for dot in dots)
    ys = Scale.over(dot.y for dot in dots)
    tall = max(1, height - 3)
    ticks = ys.ticks(max(2, min(8, (tall + 2) // 2)), figure.y_words)
    labels = {ys.cell(tick, tall): figure.y_words(tick) for tick in ticks}
    margin = min(width // 2, max(map(cell_len, labels.values())) + 1)
    wide = width - margin - 2
    canvas = [[BLANK] * wide for _ in range(tall)]
    for dot in dots:
        canvas[ys.cell(dot.y, tall)][xs.cell(dot.x, wide)] = dot.mark
    for dot in (dot for dot in reversed(dots) if dot.name):
        _name(canvas[ys.cell(dot.y, tall)], xs.cell(dot.x, wide), dot)
    body = [[*_y_label(labels.get(row), margin), *canvas[row]] for row in reversed(range(tall))]
    return [_title(figure), *body, *_x_axis(xs, figure.x_words, margin, wide)]


def _name(row: list[Span], column: int, dot: Dot) -> None:
    """To the right of its dot, or else to the left, and never over anything."""
    text = f" {dot.name} "
    for start in (column + 1, column - len(text)):
        if start >= 0 and row[start : start + len(text)] == [BLANK] * len(text):
            row[start : start + len(text)] = [(character, dot.mark[1]) for character in text]
            return


def _bars(figure: Bars, width: int, height: int) -> list[Row]:
    rows = list(filter(None, [_title(figure)]))
    room = height - len(rows)
    shown = figure.bars if len(figure.bars) <= room else figure.bars[: max(0, room - 1)]
    amounts = [figure.words(value) if drawable(value) else str(value) for _, value in shown]
    name_width = min(width // 3, max((cell_len(plain(name)) for name, _ in shown), default=0))
    amount_width = max(map(cell_len, amounts), default=0)
    longest = max(1, width - name_width - amount_width - 5)
    greatest = max((value for _, value in shown if drawable(value)), default=0)
    for (name, value), amount in zip(shown, amounts, strict=True):
        length = max(1, round(value / greatest * longest)) if drawable(value) and value > 0 else 0
        label = fit([(name, "")], name_width)
        rows.append([BLANK, *label, (f"  {amount.rjust(amount_width)} ", "muted"), ("━" * length, "accent")])
    if rest := len(figure.bars) - len(shown):
        rows.append([(f" and {rest:,} more", "muted")])
    return rows
