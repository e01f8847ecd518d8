"""The curves in a run's files, kept current. They are thinned, but never of their lowest or highest point."""

import posixpath
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from svigil.backend import clock
from svigil.backend.link import Link
from svigil.backend.model.progress import Parameter
from svigil.backend.probe.trackers import metric_files
from svigil.backend.probe.trackers.points import MOST_METRICS, Point, thinned
from svigil.backend.trackers.files.finder import without_secrets
from svigil.backend.trackers.files.ties import Tie, phase_of

AT_ONCE = 100


class News(Struct, frozen=True):
    place: dict[str, Any]
    curves: dict[str, list[tuple[float, float, float]]] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    changed_at: float | None = None  # None: it is as it was
    more: bool = False
    rewritten: bool = False
    damaged: bool = False
    cut: bool = False
    problem: str = ""


class MetricFile:
    def __init__(self, path: str, format: str) -> None:
        self.path = path
        self.format = format
        self.place: dict[str, Any] = {}
        self.parameters: dict[str, Parameter] = {}
        self.changed_at = 0.0
        self.is_read = False  # to its end, at least once
        self.is_cut = False
        self._damaged = False
        self._unreadable = ""
        self._curves: dict[str, array[float]] = {}  # flat, since a thousand runs have millions of numbers
        self._prefix = f"{phase}/" if format == "tensorboard" and (phase := phase_of(posixpath.dirname(path))) else ""

    @property
    def names(self) -> Iterable[str]:
        return self._curves.keys()

    def points(self, name: str) -> list[Point]:
        flat = self._curves.get(name, ())
        return list(zip(flat[::3], flat[1::3], flat[2::3], strict=True))

    def problem(self, is_over: bool) -> str:
        name = posixpath.basename(self.path)
        if self._unreadable:
            return f"{name} cannot be read: {self._unreadable}"
        if self._damaged:
            return f"part of {name} is damaged, and left out"
        return f"{name} is cut short" if self.is_cut and is_over else ""

    def take(self, news: News) -> None:
        self.place = news.place
        self.is_read |= not news.more
        self._unreadable = news.problem
        if news.changed_at is None:
            return
        if news.rewritten and (news.curves or not news.cut):
            self._curves = {}
            self._damaged = False
        self.changed_at = news.changed_at
        self.is_cut = news.cut
        self._damaged |= news.damaged
        self.parameters = self.parameters | without_secrets(news.parameters)
        for own, points in news.curves.items():
            name = self._prefix + own
            if name in self._curves or len(self._curves) < MOST_METRICS:
                merged = list({repr(point): point for point in (*self.points(name), *points)}.values())
                self._curves[name] = array("d", (number for point in thinned(merged) for number in point))


class RunFiles:
    """One run: a file, or several that follow or complement each other."""

    def __init__(self) -> None:
        self.files: list[MetricFile] = []
        self.noted: dict[str, Parameter] = {}

    def set_files(self, files: Iterable[tuple[str, str]]) -> None:
        """Each by its path and format, oldest first."""
        known = {file.path: file for file in self.files}
        self.files = [known.get(path) or MetricFile(path, format) for path, format in files]

    def set_tie(self, tie: Tie) -> None:
        self.set_files((path, run.format) for run in tie.runs for path, _ in run.files)
        self.noted = {name: value for run in tie.runs for name, value in run.parameters.items()}

    @property
    def is_read(self) -> bool:
        return all(file.is_read for file in self.files)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {name: value for file in self.files for name, value in file.parameters.items()} | self.noted

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for file in self.files for name in file.names))

    def points(self, name: str) -> list[Point]:
        """By step. A file that starts from the top again replaces those before it."""
        points: list[Point] = []
        for own in filter(None, (file.points(name) for file in self.files)):
            starts_afresh = points and len(own) > 1 and own[0][0] <= points[0][0]
            is_summary = points and len(own) == 1 and not own[0][0]  # as `add_hparams` writes
            if is_summary:
                own = [(points[-1][0], *own[0][1:])]
            points = own if starts_afresh else sorted([*points, *own], key=lambda point: point[0])
        return points

    def problem(self, is_over: bool) -> str:
        return next(filter(None, (file.problem(is_over) for file in self.files)), "")


async def follow(
    link: Link, files: Sequence[MetricFile], until: float | None, seconds: float, on_news: Callable[[], object] = bool
) -> None:
    """Read each to its end, or for about that long. They take turns, so that a huge one keeps no other waiting."""
    queue = sorted(files, key=lambda file: file.is_read)
    deadline = clock.monotonic() + seconds
    while queue and clock.monotonic() < deadline:
        wanted = [{"path": file.path, "format": file.format, "place": file.place} for file in queue[:AT_ONCE]]
        replies = msgspec.convert(await link.remote(metric_files.follow, within=60)(wanted, until), list[News])
        answered = list(zip(queue, replies, strict=False))
        for file, news in answered:
            file.take(news)
        queue = queue[len(replies) :] + [file for file, news in answered if news.more]
        on_news()
