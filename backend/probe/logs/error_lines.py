"""Picks the lines of a log that may be errors. The client decides which of them are."""

import os
import re
from typing import Any, Dict, Iterator, List, Tuple

from svigil.backend.probe.logs import tracebacks, words
from svigil.backend.probe.logs.loglines import (
    LONGEST,
    Line,
    after_first_break,
    after_last_break,
    clean,
    leash,
    lines_above,
    split,
)

BLOCKS = 12  # of a part's first and of its last, which are sent with the lines around them
ABOVE = 24  # lines
BELOW = 1 << 13  # bytes
# Of lines that differ only in their digits, this many of the first and the last are sent.
FIRST = 16
LAST = 2
Hit = Dict[str, Any]

_NO_DIGITS = str.maketrans("", "", "0123456789")
_RANK = re.compile(r"(?:[Rr]ank ?|RANK: |^ *)(\d+)")
_WAITS = ("Watchdog", "ast enqueued", "Timed out", "MEMBER: ")


def hits(fd: int, start: int, end: int, sought: Dict[str, Any], alike: int = FIRST) -> List[Hit]:
    """In file order. `sought` has the built-in `words` and `blocks`, and the user's `errors` and `ignore`.

    A smaller `alike` sends fewer of the lines that repeat, of the tracebacks and of the blocks.
    """
    found: Dict[int, Hit] = {}
    wanted = (*sought["words"], tracebacks.HEADER)
    seen_until = -1
    for position in words.find(fd, start, end, wanted):
        if position > seen_until:
            offset, seen_until, line = _line_at(fd, position)
            found[offset] = {"offset": offset, "line": line}
    _fold_tracebacks(fd, found, 6 * alike)
    for index, (offset, line) in _users_errors(fd, start, end, sought["errors"]):
        found.setdefault(offset, {"offset": offset, "line": line}).setdefault("rule", index)
    kept = [found[offset] for offset in sorted(found)]
    for pattern in sought["ignore"]:
        with leash(pattern):
            kept = [hit for hit in kept if not re.search(pattern, hit["line"])]
    kept = _without_repeats(kept, alike)
    blocks = [hit for hit in _first_and_last(kept, 6 * alike) if re.search(sought["blocks"], hit["line"])]
    for hit in _first_and_last(blocks, min(BLOCKS, alike)):
        hit["above"] = _brief(lines_above(fd, hit["offset"], ABOVE))
        hit["below"] = _brief(split(os.pread(fd, BELOW, hit["offset"]), hit["offset"])[1:])
    return kept


def _first_and_last(items: List[Any], count: int) -> List[Any]:
    return items[:count] + items[count:][-count:]


def _brief(lines: List[Line]) -> List[Line]:
    return [(offset, text[:300]) for offset, text in lines]


def _line_at(fd: int, position: int) -> Tuple[int, int, str]:
    """Where the line begins and ends, and its text. Of a long line, the part around the position."""
    first = max(0, position - LONGEST // 2)
    data = os.pread(fd, position - first + LONGEST, first)
    begin = after_last_break(data, position - first)
    end = min(after_first_break(data, position - first), begin + LONGEST)
    return first + begin, first + end - 1, clean(data[begin:end]).rstrip()


def _fold_tracebacks(fd: int, found: Dict[int, Hit], most: int) -> None:
    """Make each traceback one hit: the line that names the exception, with the lines that led up to it."""
    headers = [offset for offset, hit in found.items() if tracebacks.HEADER in hit["line"]]
    for offset in _first_and_last(headers, most):
        header = found.pop(offset, None)
        if header:
            hit, inside = tracebacks.read(fd, offset, header["line"])
            for line in inside:
                found.pop(line, None)
            found[hit["offset"]] = hit
    for offset in headers[most:-most]:
        found.pop(offset, None)  # it would pass for one that was cut short


def _users_errors(fd: int, start: int, end: int, patterns: List[str]) -> Iterator[Tuple[int, Line]]:
    counts = [0] * len(patterns)
    while patterns and start < end:
        block = os.pread(fd, min(words.BLOCK, end - start), start)
        if start + len(block) < end:
            block = block[: after_last_break(block, len(block)) or None]
        # Offsets are slow to work out, and are needed only for a block that has a match.
        texts = [text[:LONGEST].rstrip() for text in clean(block).replace("\r", "\n").split("\n")]
        for index, pattern in enumerate(patterns):
            search = re.compile(pattern).search
            if counts[index] < words.FLOOD:
                with leash(pattern):
                    lines = [line for line in split(block, start) if search(line[1])] if any(map(search, texts)) else []
                counts[index] += len(lines)
                yield from ((index, line) for line in lines)
        start += len(block) or end


def _without_repeats(found: List[Hit], first: int) -> List[Hit]:
    alike: Dict[str, List[Hit]] = {}
    for hit in found:
        # The rank that is missing among those that wait is the suspect.
        ranks = _RANK.findall(hit["line"]) if any(word in hit["line"] for word in _WAITS) else []
        alike.setdefault(" ".join(ranks) + hit["line"].translate(_NO_DIGITS), []).append(hit)
    kept = []
    for group in alike.values():
        if len(group) > first + LAST:
            group[-1]["count"] = len(group) - first - LAST + 1
            del group[first:-LAST]
        kept += group
    return sorted(kept, key=lambda hit: hit["offset"])
