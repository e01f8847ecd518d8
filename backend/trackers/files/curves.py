"""The curves in a run's files, kept current."""

import math
import posixpath
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from svigil.backend import clock
from svigil.backend.link import Link
from svigil.backend.model.progress import Parameter
from svigil.backend.probe.trackers import metric_files
from svigil.backend.probe.trackers.points import Point
from svigil.backend.trackers.curves import Curves, joined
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
        self.asked_at = -math.inf
        self.is_read = False  # to its end, at least once
        self.is_cut = False
        self.is_damaged = False
        self.unreadable = ""  # why
        self.curves = Curves()
        self._prefix = f"{phase}/" if format == "tensorboard" and (phase := phase_of(posixpath.dirname(path))) else ""

    def problem(self, is_over: bool) -> str:
        name = posixpath.basename(self.path)
        if self.unreadable:
            return f"{name} cannot be read: {self.unreadable}"
        if self.is_damaged:
            return f"part of {name} is damaged, and left out"
        return f"{name} is cut short" if self.is_cut and is_over else ""

    def take(self, news: News) -> None:
        self.place = news.place
        self.asked_at = clock.monotonic()
        self.is_read |= not news.more
        self.unreadable = news.problem
        if news.changed_at is None:
            return
        if news.rewritten and (news.curves or not news.cut):
            self.curves = Curves()
            self.is_damaged = False
        self.changed_at = news.changed_at
        self.is_cut = news.cut
        self.is_damaged |= news.damaged
        self.parameters = self.parameters | without_secrets(news.parameters)
        for name, points in news.curves.items():
            self.curves.add(self._prefix + name, points)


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
        return list(dict.fromkeys(name for file in self.files for name in file.curves.names))

    def points(self, name: str) -> list[Point]:
        return joined(file.curves.points(name) for file in self.files)

    def problem(self, is_over: bool) -> str:
        return next(filter(None, (file.problem(is_over) for file in self.files)), "")


async def follow(
    link: Link, files: Sequence[MetricFile], until: float | None, seconds: float, on_news: Callable[[], object] = bool
) -> set[MetricFile]:
    """Read each to its end, or for about that long, and return those that are left.

    They take turns, so that a huge one keeps no other waiting.
    """
    queue = sorted(files, key=lambda file: file.asked_at)
    deadline = clock.monotonic() + seconds
    while queue and clock.monotonic() < deadline:
        wanted = [{"path": file.path, "format": file.format, "place": file.place} for file in queue[:AT_ONCE]]
        replies = msgspec.convert(await link.remote(metric_files.follow, within=60)(wanted, until), list[News])
        answered = list(zip(queue, replies, strict=False))
        for file, news in answered:
            file.take(news)
        queue = queue[len(replies) :] + [file for file, news in answered if news.more]
        on_news()
    return set(queue)
