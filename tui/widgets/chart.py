"""Charts, as a widget and as text. This is the one module that touches plotext.

Its figure is global, so one thread does all the drawing. It aborts the process on a NaN and prints whatever text it
is given, so it gets only points in the unit square, and colours that are numbers standing for the theme's.
"""

import asyncio
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from svigil.themes.glyphs import to_ascii
from svigil.tui.view.charts import BLANK, Canvas, Stroke, lay_out
from svigil.tui.view.figures import Bars, Figure, Histogram, Lines, Point, Series, number_words, time_words
from svigil.tui.view.spans import Row
from svigil.tui.widgets.rows import Rows

__all__ = ["Bars", "Chart", "Figure", "Histogram", "Lines", "Series", "as_text", "draw", "number_words", "time_words"]

_EASEL = ThreadPoolExecutor(1, "chart")
_FIRST_COLOUR = 16  # below it, plotext may write a colour in another form
_PIECE = re.compile(r"\x1b\[(?:38;5;(\d+)|[\d;]*)m|(.)")


def draw(figure: Figure, width: int, height: int, ascii_only: bool = False) -> list[Row]:
    """At most `height` rows. It blocks: on a screen, use Chart."""
    return _EASEL.submit(lay_out, figure, width, height, ascii_only, _trace).result()


def as_text(figure: Figure, width: int, height: int, ascii_only: bool = False) -> str:
    """Without colours, for a command's output."""
    lines = ("".join(text for text, _ in row).rstrip() for row in draw(figure, width, height, ascii_only))
    return "\n".join(map(to_ascii, lines) if ascii_only else lines)


class Chart(Rows):
    """Keeps showing the last picture while the next is drawn, and skips those that are overtaken."""

    DEFAULT_CSS = "Chart { height: 1fr; }"

    def __init__(self, figure: Figure | None = None, id: str | None = None) -> None:
        super().__init__(id=id)
        self._figure = figure
        self._picture: list[Row] = []
        self._outdated = asyncio.Event()

    def show(self, figure: Figure | None) -> None:
        if figure != self._figure:
            self._figure = figure
            self._outdated.set()

    def rows(self, width: int, height: int) -> list[Row]:
        return self._picture

    def on_mount(self) -> None:
        self.run_worker(self._keep_drawing())

    def on_resize(self) -> None:
        self._outdated.set()

    async def _keep_drawing(self) -> None:
        while await self._outdated.wait():
            self._outdated.clear()
            if self._figure is None:
                self._picture = []
            else:
                ascii_only = getattr(self.app, "ascii_only", False)
                (width, height) = self.size
                work = _EASEL.submit(lay_out, self._figure, width, height, ascii_only, _trace)
                self._picture = await asyncio.wrap_future(work)
            self.redraw()


def _trace(strokes: Sequence[Stroke], width: int, height: int) -> Canvas:
    import plotext

    styles = list(dict.fromkeys(style for _, style, _ in strokes))
    figure = plotext.figure
    plotext.terminal.limit(False, False)
    figure.clear()
    figure.plot_size(width, height).theme("colorless").axes(False)
    for axis in "xy":
        figure.ruler(axis).lim(0, 1).ticks([])
    for points, style, symbol in strokes:
        marker = plotext.marker(symbol or "braille", pixel=plotext.pixel(_FIRST_COLOUR + styles.index(style)))
        xs, ys = zip(*_visible(points, columns=2 * width), strict=True)
        figure.draw(figure.signal(list(xs), list(ys), marker=marker).lines())
    canvas = [[BLANK] * width for _ in range(height)]
    for row, line in zip(canvas, figure.build().string().split("\n") if strokes else (), strict=False):
        column = 0
        style = ""
        for colour, character in _PIECE.findall(line):
            if colour:
                style = styles[int(colour) - _FIRST_COLOUR]
            elif character and column < width:
                row[column] = BLANK if character in " \u2800" else (character, style)
                column += 1
    return canvas


def _visible(points: Sequence[Point], columns: int) -> list[Point]:
    """Of the points in one column of dots, the highest and the lowest: a spike is never thinned away."""
    kept = []
    for _, group in groupby(points, lambda point: int(point[0] * columns)):
        by_height = sorted(group, key=lambda point: point[1])
        kept += sorted({by_height[0], by_height[-1]})
    return kept
