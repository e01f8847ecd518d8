"""The curves of a run, however they were read. They are thinned, but never of their lowest or highest point."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Protocol

from svigil.backend.probe.trackers.points import MOST_METRICS, Point, thinned


class HasCurves(Protocol):
    @property
    def names(self) -> Iterable[str]: ...

    def points(self, name: str) -> list[Point]: ...


class Curves:
    def __init__(self) -> None:
        self._flat: dict[str, array[float]] = {}  # flat, since a thousand runs have millions of numbers

    @property
    def names(self) -> Iterable[str]:
        return self._flat.keys()

    def points(self, name: str) -> list[Point]:
        flat = self._flat.get(name, ())
        return list(zip(flat[::3], flat[1::3], flat[2::3], strict=True))

    def add(self, name: str, points: Sequence[Point]) -> None:
        """Points that it has already, from a block that was read twice, are left out."""
        if name in self._flat:
            points = list({repr(point): point for point in (*self.points(name), *points)}.values())
        elif len(self._flat) >= MOST_METRICS:
            return
        self._flat[name] = array("d", chain.from_iterable(thinned(points)))


def joined(parts: Iterable[list[Point]]) -> list[Point]:
    """Return one curve, by step. A later part replaces what the earlier ones have from its first step on.

    So a run that resumes from a checkpoint keeps what led up to that, and one that starts afresh keeps nothing.
    """
    points: list[Point] = []
    for own in filter(None, parts):
        is_summary = len(own) == 1 and not own[0][0]  # as `add_hparams` writes
        if points and is_summary:
            points.append((points[-1][0], *own[0][1:]))
        else:
            own = sorted(own, key=itemgetter(0))
            # A resumed run often begins by evaluating at the step of its checkpoint.
            points = [*(point for point in points if point[0] < own[0][0]), *own]
    return points
