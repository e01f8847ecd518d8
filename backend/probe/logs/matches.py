"""Finds what a pattern matches in the files of a workflow manager."""

import os
import re
from contextlib import suppress
from typing import Any, Dict, List, Optional, Tuple

from svigil.backend.probe.host.files import open_regular
from svigil.backend.probe.runtime.wire import raw, unraw


def new_matches(places: Dict[str, Tuple[int, int]], pattern: str, most: int) -> Dict[str, Dict[str, Any]]:
    """The named groups of each match in the next `most` bytes of each file, whose inode and offset are given.

    A file that was replaced or cut short is read from its start, and one that cannot be read is left out.
    """
    compiled = re.compile(pattern.encode(), re.MULTILINE)
    found = {}
    for path, (inode, offset) in places.items():
        with suppress(OSError), open_regular(path) as file:
            status = os.fstat(file.fileno())
            start = offset if status.st_ino == inode and offset <= status.st_size else 0
            data = os.pread(file.fileno(), min(most, status.st_size - start), start)
            end = data.rfind(b"\n") + 1 or (len(data) if len(data) == most else 0)
            found[path] = {
                "inode": status.st_ino,
                "start": start,
                "end": start + end,
                "has_more": len(data) == most,
                "changed_at": status.st_mtime,
                "matches": [_groups(match) for match in compiled.finditer(data, 0, end)],
            }
    return found


def _groups(match: Any) -> Dict[str, str]:
    return {name: unraw(text) for name, text in match.groupdict().items() if text is not None}


def beginnings(paths: List[str], length: int) -> List[Optional[str]]:
    """The first bytes of each file, or None where it cannot be read."""
    texts = []  # type: List[Optional[str]]
    for path in paths:
        try:
            with open_regular(path) as file:
                texts.append(unraw(file.read(length)))
        except OSError:
            texts.append(None)
    return texts


def changed_since(folder: str, pattern: str, since: float, most: int) -> List[str]:
    """The files of a folder whose names match and that have changed since that time, oldest first."""
    dated = []
    with suppress(OSError):
        for entry in os.scandir(raw(folder)):
            if re.fullmatch(pattern, unraw(entry.name)) and entry.stat().st_mtime >= since:
                dated.append((entry.stat().st_mtime, unraw(entry.path)))
    return [path for _, path in sorted(dated)[-most:]]
