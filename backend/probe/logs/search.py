"""Finds the files that match some patterns, with a bounded number of calls to the filesystem."""

import os
import re
import stat
from contextlib import suppress
from typing import Any, Dict, List, Optional, Tuple

from svigil.backend.probe.runtime.wire import raw, unraw

MOST_NAMES = 50000  # of one folder
MOST_MATCHES = 4096  # for one part of a pattern
_KEPT_COPY = re.compile(r"\.attempt\d+(\.\d+)?$")


def files(searches: List[Dict[str, Any]]) -> List[List[Tuple[str, float]]]:
    """For each search, the files that have changed since its `since`, with the time of that.

    Its `parts` lead down from the root: each is a name, or [a regular expression, whether the job made it].
    """
    listings: Dict[str, List[str]] = {}
    return [_search(search["parts"], search["since"], listings) for search in searches]


def changed_at(paths: List[str]) -> List[Optional[float]]:
    return [status.st_mtime if status else None for status in map(_status, paths)]


def variables(names: List[str]) -> Dict[str, str]:
    """Those of the login environment that name a folder, such as SCRATCH. No other value leaves the host."""
    return {name: os.environ[name] for name in names if os.environ.get(name, "").startswith("/")}


def _search(parts: List[Any], since: float, listings: Dict[str, List[str]]) -> List[Tuple[str, float]]:
    paths = ["/"]
    for place, part in enumerate(parts, 1):
        if isinstance(part, str):
            paths = [os.path.join(path, part) for path in paths]
            continue
        matches = re.compile(part[0], re.DOTALL).fullmatch
        paths = [os.path.join(path, name) for path in paths for name in _names(path, listings) if matches(name)]
        paths = paths[-MOST_MATCHES:]
        if place < len(parts) and part[1]:  # only a folder that the job has made can hold its files
            paths = [path for path, at in zip(paths, changed_at(paths)) if at and at >= since]
    found = []
    for path in paths:
        status = _status(path)
        if status and stat.S_ISREG(status.st_mode):
            if status.st_mtime >= since:
                found.append((path, status.st_mtime))
        elif status and isinstance(parts[-1], str) and not stat.S_ISDIR(status.st_mode):
            found.append((path, since))  # a pipe or a device, of which the user should be told
    return found


def _names(folder: str, listings: Dict[str, List[str]]) -> List[str]:
    if folder not in listings:
        names = []
        with suppress(OSError), os.scandir(raw(folder)) as entries:
            names = [unraw(entry.name) for _, entry in zip(range(MOST_NAMES), entries)]
        listings[folder] = sorted(name for name in names if not _KEPT_COPY.search(name))
    return listings[folder]


def _status(path: str) -> Optional[os.stat_result]:
    try:
        return os.stat(raw(path))
    except (OSError, ValueError):
        return None
