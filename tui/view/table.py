"""Aligned columns, of which the less telling give way on a narrow screen."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from svigil.tui.view.spans import Row, fit, width_of

GAP = 2
CUT_TO = 18  # cells, for text in the last column


class Column(NamedTuple):
    title: str
    numbers: bool = True  # aligned to the right
    least: int = 0  # cells
    most: int = 200
    rank: int = 0  # a higher one gives way sooner; 0 never does


def table(columns: Sequence[Column], rows: Sequence[Sequence[Row | str]], width: int) -> list[Row]:
    """A row of titles, and then the rows. Text in the last column is cut before another column goes."""
    titles: list[Row] = [[(column.title, "muted")] for column in columns]
    grid = [titles, *(list(map(_spans, row)) for row in rows)]
    sizes = {
        n: min(column.most, max(column.least, *(width_of(row[n]) for row in grid))) for n, column in enumerate(columns)
    }
    sizes = fitting(columns, sizes, width)
    lines = []
    for row in grid:
        line: Row = []
        for number, size in sizes.items():
            indent = max(0, size - width_of(row[number])) if columns[number].numbers else 0
            line += [(" " * (indent + (GAP if line else 1)), ""), *fit(row[number], size - indent)]
        while line and not line[-1][0].strip():
            line.pop()
        lines.append(fit(line, width - 1))
    return lines


def fitting(columns: Sequence[Column], sizes: Mapping[int, int], width: int) -> dict[int, int]:
    """Return the sizes, by number, of the columns that there is room for."""
    kept = dict(sizes)
    last = columns[-1]
    slack = 0 if last.numbers else max(0, sizes.get(len(columns) - 1, 0) - max(CUT_TO, last.least))
    for number in sorted(sizes, key=lambda n: (columns[n].rank, n), reverse=True):
        if columns[number].rank and sum(kept.values()) + GAP * len(kept) - slack > width:
            del kept[number]
    return kept


def more(count: int) -> list[Row]:
    """Below a table that was cut short."""
    return [[(f" and {count:,} more", "muted")]] if count > 0 else []


def _spans(cell: Row | str) -> Row:
    return [(cell, "")] if isinstance(cell, str) else cell
