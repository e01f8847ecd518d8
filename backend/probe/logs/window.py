"""Some lines around a place in a file, at a bounded cost however long the file or its lines are."""

import os
from typing import Any, Dict, List, Optional, Sequence, Tuple

from svigil.backend.probe.host.files import open_regular

BLOCK = 1 << 16
KEPT = 4096  # bytes of one line
LONGEST = 256 << 20  # a line is cut in two where the search for its edge gives up


class Lines:
    """`solid` lists stretches known to hold no newline, so that a day-long progress bar is searched only once."""

    def __init__(self, fd: int, size: int, solid: List[List[int]]) -> None:
        self.fd = fd
        self.size = size
        self.solid = solid
        self.cached = (-1, b"")

    def block(self, first: int) -> bytes:
        if self.cached[0] != first:
            self.cached = (first, os.pread(self.fd, BLOCK, first))
        return self.cached[1]

    def start_of(self, offset: int) -> int:
        """Where the line that holds the byte at `offset` starts."""
        earliest = max(0, offset - LONGEST)
        while offset > earliest:
            offset = next((start for start, end in self.solid if start < offset <= end), offset)
            first = max(0, offset - 1) // BLOCK * BLOCK
            found = self.block(first).rfind(b"\n", 0, offset - first)
            if found >= 0:
                return first + found + 1
            offset = first
        return offset

    def end_of(self, offset: int) -> int:
        """Where the next line starts."""
        ceiling = min(self.size, offset + LONGEST)
        while offset < ceiling:
            offset = next((end for start, end in self.solid if start <= offset < end), offset)
            first = offset // BLOCK * BLOCK
            found = self.block(first).find(b"\n", offset - first)
            if found >= 0:
                return min(self.size, first + found + 1)
            offset = first + BLOCK
        return min(self.size, offset)

    def text(self, start: int, end: int) -> bytes:
        """Of a long line, the start; or the end, where carriage returns have drawn over the start."""
        if end - start <= KEPT:
            return os.pread(self.fd, end - start, start)
        tail = os.pread(self.fd, KEPT, end - KEPT)
        redrawn = tail.rstrip().find(b"\r")
        return tail[redrawn:] if redrawn >= 0 else os.pread(self.fd, KEPT, start) + b" [...]"


def read(
    path: str,
    anchor: Optional[int],
    before: int,
    after: int,
    known: Optional[List[float]],
    solid: Sequence[Sequence[int]],
) -> Optional[Dict[str, Any]]:
    """Lines before and from `anchor` (None: the end), or nothing if the file's stamp is still `known`."""
    with open_regular(path) as file:
        status = os.fstat(file.fileno())
        size = status.st_size
        stamp = [status.st_size, status.st_mtime, status.st_ino]
        if stamp == known:
            return None
        lines = Lines(file.fileno(), size, [list(stretch) for stretch in solid if stretch[1] <= size])
        edges = [size if anchor is None or anchor >= size else lines.start_of(anchor)]
        while len(edges) <= before and edges[-1] > 0:
            edges.append(lines.start_of(edges[-1] - 1))
        edges.reverse()
        for _ in range(after):
            if edges[-1] < size:
                edges.append(lines.end_of(edges[-1]))
        found: List[Tuple[int, int, bytes]] = [
            (edges[n], edges[n + 1], lines.text(edges[n], edges[n + 1])) for n in range(len(edges) - 1)
        ]
    return {
        "stamp": stamp,
        "bounds": [line[:2] for line in found],
        "data": b"\n".join(line[2].rstrip(b"\n") for line in found),
    }
