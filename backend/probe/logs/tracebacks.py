"""Reads a Python traceback from its header to the line that names the exception."""

import os
import re
from itertools import islice
from typing import Any, Dict, List, Set, Tuple

from svigil.backend.probe.logs.loglines import after_last_break, each_line, lines_above

HEADER = "Traceback (most recent call last)"
LONGEST = 1 << 16
MOST_LINES = 600

_DIGITS = str.maketrans("0123456789", "0" * 10)
_RAISED = re.compile(r" {0,2}(?:  \| )?(?:(?:\w+\.)+\w+|_?[A-Z]+[a-z]\w*[A-Z]\w*|\w*Exception|\w*Error)(?::|$)")
# As Python prints a frame, and as rich does.
_FRAME = re.compile(r'File "(.+?)", line (\d+)(?:, in (\S+))?|\u2502 (\S+\.py):(\d+) in (\S+)')
_LIBRARY = re.compile(r"(?:site|dist)-packages/|/lib(?:64)?/python\d|^<|/bin/[^/.]+$")


def read(fd: int, offset: int, header: str) -> Tuple[Dict[str, Any], Set[int]]:
    """Its hit, and the offsets of its frames' lines. The hit is the header itself if the last line has not come."""
    lead = [text[-200:] for _, text in lines_above(fd, offset, 2)] + [header]
    prefix = header[: header.index(HEADER)].replace("Original ", "").rstrip().translate(_DIGITS)
    inside: Set[int] = set()
    for size in (LONGEST // 16, LONGEST):
        data = os.pread(fd, size, offset)
        whole = data if len(data) < size else data[: after_last_break(data, size)]
        frames: List[Tuple[str, ...]] = []
        for start, line in islice(each_line(whole, offset), 1, MOST_LINES):
            body = line[len(prefix) :] if prefix and line[: len(prefix)].translate(_DIGITS) == prefix else line
            if _RAISED.match(body):
                return dict(_places(frames), offset=start, line=line, lead=lead, start=offset), inside
            if body.startswith(("  ", "\u2502", " \u2502")):
                inside.add(start)
            frame = (".py" in body or "File" in body) and _FRAME.search(body)
            if frame:
                frames.append(frame.groups("")[:3] if frame.group(1) else frame.groups()[3:])
    return {"offset": offset, "line": header, "lead": lead}, set()


def _places(frames: List[Tuple[str, ...]]) -> Dict[str, Any]:
    """The file and the function that it begins in, and the last frame that is no library's."""
    own = [frame for frame in frames if not _LIBRARY.search(frame[0])]
    entry, _, outermost = frames[0] if frames else ("", "", "")
    return {"entry": entry, "outermost": outermost, "frame": own[-1] if own else None}
