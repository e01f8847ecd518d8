"""Reads what is new in many logs at once. The client keeps the cursors, so a killed worker loses nothing."""

import os
import re
import time
import zlib
from contextlib import suppress
from typing import Any, Dict, Iterator, List, Optional, Tuple

from svigil.backend.probe.host.files import open_regular
from svigil.backend.probe.logs import error_lines, words
from svigil.backend.probe.logs.loglines import LONGEST, Line, Runaway, after_first_break, after_last_break, leash, split

AT_ONCE = 1 << 20  # of more new bytes than this, only the last are searched now, and the rest is a backlog
TAIL = 1 << 17
WINDOW = 1 << 10  # the least size of a sample from the middle
LONGEST_OPEN_LINE = 1 << 12
Reply = Dict[str, Any]


def read(requests: List[Dict[str, Any]], sought: Dict[str, Any], pause: float) -> Iterator[List[Reply]]:
    """A report for each request, in order. What is ready is sent whenever `pause` seconds have passed."""
    ready: List[Reply] = []
    sent_at = time.monotonic()
    for request in requests:
        ready.append(_attempt(_read, sought=sought, **request))
        if time.monotonic() - sent_at >= pause:
            yield ready
            ready = []
            sent_at = time.monotonic()
    if ready:
        yield ready


def search(path: str, start: int, end: int, sought: Dict[str, Any]) -> Reply:
    """The hits in a part of the backlog."""
    return _attempt(_search, path=path, start=start, end=end, sought=sought)


def ends(paths: List[str]) -> Dict[str, Dict[str, Any]]:
    """A cursor at the end of each log that can be read."""
    found = {}
    for path in paths:
        with suppress(OSError), open_regular(path) as file:
            status = os.fstat(file.fileno())
            found[path] = _cursor(file.fileno(), status, status.st_size)
    return found


def _attempt(work: Any, path: str, sought: Dict[str, Any], **arguments: Any) -> Reply:
    runaways: List[str] = []
    while True:
        try:
            with open_regular(path) as file:
                reply: Reply = work(file.fileno(), sought, **arguments)
            return dict(reply, runaways=runaways) if runaways else reply
        except OSError as error:
            return {"problem": error.strerror or str(error), "errno": error.errno}
        except Runaway as runaway:
            runaways += runaway.args
            for kind in ("errors", "ignore", "progress"):  # in place, so that the batch's other logs are spared
                sought[kind] = ["(?!)" if pattern in runaways else pattern for pattern in sought[kind]]


def _search(fd: int, sought: Dict[str, Any], start: int, end: int) -> Reply:
    return {"hits": error_lines.hits(fd, start, end + words.OVERLAP, sought, alike=2)}


def _read(
    fd: int, sought: Dict[str, Any], cursor: Optional[Dict[str, Any]], budget: int, rerun: bool, skim: float = 0
) -> Reply:
    """`budget`: the bytes of text to send. `rerun`: the task has started again since the cursor was made.

    A log that grew in the last `skim` seconds, by nothing that looks like an error, is left for a later visit.
    """
    status = os.fstat(fd)
    size = status.st_size
    start = 0
    anew = True
    if cursor:
        if (size, status.st_mtime) == (cursor["size"], cursor["mtime"]):
            return {}
        grown = size > cursor["size"] or (size == cursor["size"] and not rerun)
        if grown and _checksum(fd, cursor["size"]) == cursor["checksum"]:
            start = cursor["size"] if rerun else cursor["resume"]
            anew = False
    searched = start if size - start <= AT_ONCE else size - TAIL
    hits = error_lines.hits(fd, searched, size, sought)
    if abs(time.time() - status.st_mtime) < skim and size - start <= budget and not (hits or anew or rerun):
        return {"skimmed": True}
    last = os.pread(fd, min(LONGEST_OPEN_LINE, size - start), max(start, size - LONGEST_OPEN_LINE))
    open_length = len(last) - after_last_break(last, len(last))
    resume = size if open_length == LONGEST_OPEN_LINE else size - open_length
    parts = _parts(start, size, budget)
    if not (anew or rerun):
        del parts[1:-1]  # its history grows with each visit
    return {
        "cursor": _cursor(fd, status, resume),
        "anew": anew,
        "start": start,
        "searched": searched,
        "redrawn": resume > 0 and os.pread(fd, 1, resume - 1) == b"\r",
        "hits": hits,
        "excerpts": [_excerpt(fd, *part, start, size, sought["progress"]) for part in parts],
    }


def _cursor(fd: int, status: os.stat_result, resume: int) -> Dict[str, Any]:
    size = status.st_size
    return {"size": size, "mtime": status.st_mtime, "resume": resume, "checksum": _checksum(fd, size)}


def _checksum(fd: int, end: int) -> int:
    """Of the first and last bytes before `end`. It tells a log that grew from one that was written anew."""
    return zlib.crc32(os.pread(fd, min(end, 256), 0) + os.pread(fd, min(end, 256), max(0, end - 256)))


def _parts(start: int, end: int, budget: int) -> List[Tuple[int, int]]:
    """Everything if it fits. Else the head, for totals; even samples, for history; and the tail."""
    if end - start <= budget:
        return [(start, end)]
    third = budget // 3
    count = min(64, third // WINDOW)
    stride = (end - start - 2 * third) // (count + 1)
    width = min(stride, third // max(1, count))
    middle = [start + third + stride * (index + 1) - width // 2 for index in range(count)]
    return [(start, start + third), *((first, first + width) for first in middle), (end - third, end)]


def _excerpt(fd: int, first: int, last: int, start: int, size: int, patterns: List[str]) -> Reply:
    data = os.pread(fd, last - first, first)
    begin = after_first_break(data) if first > start else 0
    lines = split(data[begin : after_last_break(data, len(data)) if last < size else None], first + begin)
    if first > start and last == size:
        lines[:0] = _epoch_before(fd, max(start, first - AT_ONCE), first)
    counters: Dict[int, Dict[str, Any]] = {}
    for pattern in reversed(patterns):
        search = re.compile(pattern).search
        with leash(pattern):
            matches = [(offset, search(text)) for offset, text in lines]
        counters.update((offset, found.groupdict()) for offset, found in matches if found)
    return {"lines": lines, "counters": list(counters.items())}


def _epoch_before(fd: int, start: int, end: int) -> List[Line]:
    """The last line that names an epoch. Keras and others print it once, above a long bar."""
    for size in (TAIL, AT_ONCE):
        first = max(start, end - size)
        data = os.pread(fd, end - first, first)
        found = data.rfind(b"poch ")
        if found >= 0:
            begin = max(found - LONGEST, after_last_break(data, found))
            return split(data[begin : after_first_break(data, found)], first + begin)
    return []
