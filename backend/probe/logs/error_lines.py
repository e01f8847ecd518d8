"""Picks the lines of a log that may be errors. The client decides which of them are."""

import os
import re
from typing import Any, Dict, Iterator, List, Set, Tuple

from svigil.backend.probe.logs import words
from svigil.backend.probe.logs.loglines import LONGEST, Line, after_first_break, after_last_break, clean, leash, split

TRACEBACK = "Traceback (most recent call last)"
LONGEST_TRACEBACK = 1 << 16
# Of lines that differ only in their digits, this many of the first and the last are sent.
FIRST = 16
LAST = 4
Hit = Dict[str, Any]

_DIGITS = str.maketrans("0123456789", "0" * 10)
_NO_DIGITS = str.maketrans("", "", "0123456789")
_RANK_THAT_WAITS = re.compile(r"(?=.*(?:Watchdog|ast enqueued|Timed out|MEMBER: )).*?(?:[Rr]ank ?|RANK: |^ *)(\d+)")
_RAISED = re.compile(r" {0,2}(?:  \| )?(?:(?:\w+\.)+\w+|_?[A-Z]+[a-z]\w*[A-Z]\w*|\w*Exception|\w*Error)(?::|$)")


def hits(fd: int, start: int, end: int, sought: Dict[str, Any]) -> List[Hit]:
    """In file order. `sought` has the built-in `words`, and the user's patterns as `errors` and `ignore`."""
    found: Dict[int, Hit] = {}
    wanted = (*sought["words"], TRACEBACK)
    seen_until = -1
    for position in words.find(fd, start, end, wanted):
        if position > seen_until:
            offset, seen_until, line = _line_at(fd, position)
            found[offset] = {"offset": offset, "line": line}
    _fold_tracebacks(fd, found)
    for index, (offset, line) in _users_errors(fd, start, end, sought["errors"]):
        found.setdefault(offset, {"offset": offset, "line": line}).setdefault("rule", index)
    kept = [found[offset] for offset in sorted(found)]
    for pattern in sought["ignore"]:
        with leash(pattern):
            kept = [hit for hit in kept if not re.search(pattern, hit["line"])]
    return _without_repeats(kept)


def _line_at(fd: int, position: int) -> Tuple[int, int, str]:
    """Where the line begins and ends, and its text. Of a long line, the part around the position."""
    first = max(0, position - LONGEST // 2)
    data = os.pread(fd, position - first + LONGEST, first)
    begin = after_last_break(data, position - first)
    end = min(after_first_break(data, position - first), begin + LONGEST)
    return first + begin, first + end - 1, clean(data[begin:end]).rstrip()


def _fold_tracebacks(fd: int, found: Dict[int, Hit]) -> None:
    """Make each traceback one hit: the line that names the exception, with the lines that led up to it."""
    headers = [offset for offset, hit in found.items() if TRACEBACK in hit["line"]]
    for offset in headers[: words.FLOOD // 2] + headers[words.FLOOD // 2 :][-words.FLOOD // 2 :]:
        header = found.pop(offset, None)
        if header:
            first = max(0, offset - LONGEST)
            before = split(os.pread(fd, offset - first, first), first)[-2:]
            frames, (last, line) = _follow(fd, offset, header["line"])
            for frame in frames:
                found.pop(frame, None)
            lead = [text[-200:] for _, text in before] + [header["line"]]
            found[last] = {"offset": last, "line": line, "lead": lead}


def _follow(fd: int, offset: int, header: str) -> Tuple[Set[int], Line]:
    """The offsets of a traceback's frames, and its last line: the header itself if that has not come."""
    prefix = header[: header.index(TRACEBACK)].replace("Original ", "").rstrip().translate(_DIGITS)
    frames: Set[int] = set()
    for size in (LONGEST_TRACEBACK // 16, LONGEST_TRACEBACK):
        data = os.pread(fd, size, offset)
        whole = data if len(data) < size else data[: after_last_break(data, size)]
        for start, line in split(whole, offset)[1:]:
            body = line[len(prefix) :] if line[: len(prefix)].translate(_DIGITS) == prefix else line
            if _RAISED.match(body):
                return frames, (start, line)
            if body.startswith(("  ", "\u2502", " \u2502")):
                frames.add(start)
    return set(), (offset, header)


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


def _without_repeats(found: List[Hit]) -> List[Hit]:
    alike: Dict[str, List[Hit]] = {}
    for hit in found:
        rank = _RANK_THAT_WAITS.match(hit["line"])  # the one that is missing among these is the suspect
        alike.setdefault((rank.group(1) if rank else "") + hit["line"].translate(_NO_DIGITS), []).append(hit)
    kept = []
    for group in alike.values():
        if len(group) > FIRST + LAST:
            group[-1]["count"] = len(group) - FIRST - LAST + 1
            del group[FIRST:-LAST]
        kept += group
    return sorted(kept, key=lambda hit: hit["offset"])
