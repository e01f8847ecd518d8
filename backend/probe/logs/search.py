"""Finds the files that match some patterns, with a bounded number of calls to the filesystem."""

import os
import re
import stat
from bisect import bisect_left
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any, Dict, Iterator, List, Optional, Tuple

from svigil.backend.probe.host.files import status_of
from svigil.backend.probe.runtime.wire import raw, unraw

MOST_NAMES = 50000  # of one folder
MOST_MATCHES = 4096  # for one part of a pattern
_KEPT_COPY = re.compile(r"\.attempt\d+(\.\d+)?$")


def files(searches: List[Dict[str, Any]]) -> List[List[Tuple[str, float]]]:
    """For each search, the files that have changed since its `since`, with the time of that.

    Its `parts` lead down from the root. Each is a name, or stands for several: then it has their `prefix`, an
    `expression` that they match, and whether such a folder `is_new`, made by the job.
    """
    folders = _Folders()
    return [_search(search["parts"], search["since"], folders) for search in searches]


def changed_at(paths: List[str]) -> List[Optional[float]]:
    return [status.st_mtime if status else None for status in map(status_of, paths)]


def variables(names: List[str]) -> Dict[str, str]:
    """Those of the login environment that name a folder, such as SCRATCH. No other value leaves the host."""
    return {name: os.environ[name] for name in names if os.environ.get(name, "").startswith("/")}


class _Folders:
    """A thousand tasks often search one folder, which is then read once."""

    def __init__(self) -> None:
        self._names: Dict[str, List[str]] = {}
        self._times: Dict[str, float] = {}

    def names(self, folder: str, prefix: str) -> Iterator[str]:
        if folder not in self._names:
            listed = []
            with suppress(OSError), os.scandir(raw(folder)) as entries:
                listed = [unraw(entry.name) for entry in islice(entries, MOST_NAMES)]
            self._names[folder] = sorted(name for name in listed if not _KEPT_COPY.search(name))
        names = self._names[folder]
        return takewhile(lambda name: name.startswith(prefix), names[bisect_left(names, prefix) :])

    def changed_at(self, folder: str) -> float:
        if folder not in self._times:
            self._times[folder] = changed_at([folder])[0] or 0
        return self._times[folder]


def _search(parts: List[Any], since: float, folders: _Folders) -> List[Tuple[str, float]]:
    paths = ["/"]
    for place, part in enumerate(parts, 1):
        if isinstance(part, str):
            paths = [os.path.join(path, part) for path in paths]
            continue
        matches = re.compile(part["expression"], re.DOTALL).fullmatch
        names = ((path, name) for path in paths for name in folders.names(path, part["prefix"]))
        paths = [os.path.join(path, name) for path, name in names if matches(name)][-MOST_MATCHES:]
        if place < len(parts) and part["is_new"]:
            paths = [path for path in paths if folders.changed_at(path) >= since]
    found = []
    for path in paths:
        status = status_of(path)
        if status and stat.S_ISREG(status.st_mode):
            if status.st_mtime >= since:
                found.append((path, status.st_mtime))
        elif status and isinstance(parts[-1], str) and not stat.S_ISDIR(status.st_mode):
            found.append((path, since))  # a pipe or a device, of which the user should be told
    return found
