"""What every format of metrics is read into, and how a curve is thinned without losing its best value."""

import math
from operator import itemgetter
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

Point = Tuple[float, ...]  # step, time (0 if unknown), value, and whatever else its format needs
KEPT = 64
RECENT = 8
MOST_METRICS = 40  # of one run


class Block:
    """Some bytes of a file, and what a format makes of them."""

    def __init__(self, path: str, data: bytes, offset: int, head: bytes, size: int, step: Optional[float]) -> None:
        self.path = path
        self.data = data
        self.offset = offset
        self.head = head  # the file's first bytes
        self.size = size  # of the file
        self.step = step  # the latest so far, for a format whose lines may not say
        self.used = 0  # bytes
        self.points: Dict[str, List[Point]] = {}
        self.parameters: Dict[str, Any] = {}
        self.facts: Dict[str, Any] = {}  # what else a format has learnt of the file; its next block gets them too
        self.damaged = False
        self.is_whole: Optional[Callable[[Point], bool]] = None  # a check that is too slow to make of every point

    def add(self, name: str, step: float, time: float, value: float) -> None:
        self.points.setdefault(name, []).append((step, time, value))

    def lines(self) -> List[str]:
        """Those that have ended."""
        self.used = max(self.data.rfind(b"\n"), self.data.rfind(b"\r")) + 1
        return self.data[: self.used].decode("utf-8-sig", "replace").splitlines()


def thinned(points: Sequence[Point]) -> List[Point]:
    """Spread evenly over the steps, with the first and the last, the lowest and the highest, and the first NaN."""
    if len(points) <= KEPT:
        return list(points)
    finite = [point for point in points if math.isfinite(point[2])]
    kept = {points[0], *points[-RECENT:]}
    if finite:
        kept.update((min(finite, key=itemgetter(2)), max(finite, key=itemgetter(2)), finite[-1]))
    if len(finite) < len(points):
        kept.add(next(point for point in points if not math.isfinite(point[2])))
    # The grid only ever doubles, so what is thinned again stays even.
    span = min(1e18, max(1e-6, abs(points[-1][0] - points[0][0])))  # A file can give any number as a step.
    spacing = 2 ** math.ceil(math.log2(span / (KEPT - 16)))
    some = points[:: max(1, len(points) // (8 * KEPT))]
    kept.update(list({point[0] // spacing: point for point in some}.values())[: KEPT - RECENT - 6])
    return [point for point in points if point in kept] if len(points) < 8 * KEPT else sorted(kept)
