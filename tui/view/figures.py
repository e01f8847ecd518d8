"""What a chart shows, and the scales that place it. Names are outside text; any number may be NaN or infinite."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from svigil.backend.model.units import DAY, HOUR, MINUTE, format_duration, format_size
from svigil.tui.view.spans import Span

Point = tuple[float, float]
Words = Callable[[float], str]

LARGEST = 1e300  # beyond this, the distance between two numbers overflows
CLOCK_STEPS = (
    *(count * unit for unit in (1, MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    *(count * DAY for count in (1, 2, 7)),
)


def number_words(value: float) -> str:
    """`0.8748`, `250`, `12.5k`, `3e-05`."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e12:
            return f"{value / size:.5g}{suffix}"
    return f"{value:.5g}" if 1e-3 <= abs(value) < 1e12 else f"{value:.3g}"


def time_words(seconds: float) -> str:
    """For an axis of elapsed time, which then gets its ticks on whole minutes and hours."""
    minutes, rest = divmod(round(seconds), MINUTE)
    return f"{minutes}m{rest:02}s" if rest and 0 < minutes < 60 else format_duration(seconds)


ROUND_STEPS: dict[Words, Sequence[float]] = {
    time_words: CLOCK_STEPS,
    format_size: [2**exponent for exponent in range(60)],
}


class Series(NamedTuple):
    name: str  # empty: not in the legend
    points: Sequence[Point]  # by rising x
    style: str = ""  # a theme's colour; empty: the next in turn


class Lines(NamedTuple):
    series: Sequence[Series]  # the first is drawn on top
    title: str = ""
    reference: tuple[float, str] | None = None  # a horizontal line and its name
    band: Sequence[tuple[float, float, float]] = ()  # x, low and high: shaded behind the lines
    band_name: str = ""
    log: bool = False
    bottom: float | None = None  # the y axis reaches at least this low
    top: float | None = None  # and this high
    x_span: tuple[float, float] | None = None  # likewise, so that stacked charts line up
    x_words: Words | None = number_words  # None: no x axis
    y_words: Words = number_words
    margin: int = 0  # the least width of the y axis's labels
    legend: bool = True


class Histogram(NamedTuple):
    values: Sequence[float]
    title: str = ""
    words: Words = number_words
    bottom: float | None = None
    top: float | None = None


class Bars(NamedTuple):
    bars: Sequence[tuple[str, float]]  # a row each
    title: str = ""
    words: Words = number_words


class Dot(NamedTuple):
    x: float
    y: float
    mark: Span
    name: str = ""  # written beside it, if there is room


class Scatter(NamedTuple):
    dots: Sequence[Dot]  # the last is drawn on top
    title: str = ""
    x_words: Words = number_words
    y_words: Words = number_words


Figure = Lines | Histogram | Bars | Scatter


def drawable(value: float) -> bool:
    return abs(value) < LARGEST  # false for NaN too


class Scale(NamedTuple):
    """On a log scale, `low` and `high` are exponents."""

    low: float
    high: float
    log: bool = False

    @classmethod
    def over(cls, values: Iterable[float | None], log: bool = False) -> "Scale":
        kept = [value for value in values if value is not None and cls(0, 1, log).holds(value)] or [1]
        low, high = (math.log10(min(kept)), math.log10(max(kept))) if log else (min(kept), max(kept))
        if high - low <= max(1 / LARGEST, 1e-9 * abs(high)):
            spare = 0.5 if log else abs(high) / 10
            low, high = (low - spare, high + spare) if spare > 1 / LARGEST else (0, 1)
        return cls(low, high, log)

    def holds(self, value: float) -> bool:
        return drawable(value) and (value > 1 / LARGEST or not self.log)

    def place(self, value: float) -> float:
        """From 0 to 1."""
        return min(1, max(0, ((math.log10(value) if self.log else value) - self.low) / (self.high - self.low)))

    def cell(self, value: float, cells: int) -> int:
        return round(self.place(value) * (cells - 1))

    def ticks(self, most: int, words: Words = number_words) -> list[float]:
        """Values within it that are round in those words; its two ends, where fewer than two are."""
        low, high = (10**self.low, 10**self.high) if self.log else (self.low, self.high)
        if self.log and self.high - self.low >= 1:
            every = math.ceil((self.high - self.low + 1) / max(2, most))
            leads = (1, 2, 5) if 3 * (self.high - self.low) < most else (1,)
            exponents = range(math.floor(self.low), math.ceil(self.high) + 1, every)
            ticks = [lead * 10.0**exponent for exponent in exponents for lead in leads]
        else:
            least = max(1 / LARGEST, (high - low) / max(1, most - 1))
            decade = 10.0 ** math.floor(math.log10(least))
            steps = [*ROUND_STEPS.get(words, ()), *(lead * decade for lead in (1, 2, 2.5, 5, 10, 20))]
            step = next(step for step in steps if step >= least * (1 - 1e-9))
            ticks = [count * step for count in range(math.floor(low / step), math.ceil(high / step) + 1)]
        inside = [tick for tick in ticks if low - abs(low) * 1e-12 <= tick <= high + abs(high) * 1e-12]
        return inside if len(inside) > 1 else [low, high]
