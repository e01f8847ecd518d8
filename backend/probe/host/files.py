"""Reads parts of files."""

import errno
import os
import stat
import zlib
from contextlib import suppress
from typing import Any, BinaryIO, Dict, Optional, Tuple

from svigil.backend.probe.runtime.wire import raw, unraw

BLOCK = 1 << 20


def open_regular(path: str) -> BinaryIO:
    """Never a pipe or a device, where reading would block or take data from someone else."""
    try:
        mode = os.stat(raw(path)).st_mode
    except FileNotFoundError:
        with suppress(OSError):
            next(os.scandir(os.path.dirname(raw(path))), None)  # makes NFS forget that the file was missing
        mode = os.stat(raw(path)).st_mode
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return open(raw(path), "rb", buffering=0)


def status_of(path: str) -> Optional[os.stat_result]:
    try:
        return os.stat(raw(path))
    except (OSError, ValueError):
        return None


def read(path: str, start: int, length: int) -> Dict[str, Any]:
    """A negative start counts from the end."""
    with open_regular(path) as file:
        status = os.fstat(file.fileno())
        start = max(0, status.st_size + start) if start < 0 else start
        data = os.pread(file.fileno(), length, start)
    return {"start": start, "data": data, "size": max(status.st_size, start + len(data) if data else 0)}


def read_unchanged(wanted: Dict[str, Tuple[str, float]], limit: int) -> Dict[str, str]:
    """The text of each file that has not changed since the time given with it."""
    texts = {}
    for key, (path, since) in wanted.items():
        with suppress(OSError), open_regular(path) as file:
            status = os.fstat(file.fileno())
            if status.st_ctime < since and status.st_size <= limit:
                texts[key] = unraw(file.read())
    return texts


def versions(known: Dict[str, Optional[int]], limit: int, with_text: bool) -> Dict[str, Dict[str, Any]]:
    """The dates and the checksum of each file, and its text unless that has the checksum given with its path."""
    found = {}
    for path, checksum in known.items():
        try:
            found[path] = _version(path, checksum, limit, with_text)
        except OSError as error:
            found[path] = {"problem": "cannot be read: {}".format(error.strerror or error)}
    return found


def _version(path: str, known: Optional[int], limit: int, with_text: bool) -> Dict[str, Any]:
    with open_regular(path) as file:
        if os.fstat(file.fileno()).st_size > limit:
            return {"problem": "is larger than {} MB".format(limit >> 20)}
        data = file.read()
        status = os.fstat(file.fileno())  # after the read, so that an edit during it shows
    if with_text and min(data, default=255) < 9:
        return {"problem": "is not plain text, or was saved as UTF-16"}
    # A link that is pointed at another file leaves the dates of that file as they were.
    changed_at = max(status.st_ctime, os.lstat(raw(path)).st_ctime)
    checksum = zlib.crc32(data)
    text = unraw(data) if with_text and checksum != known else None
    return {"changed_at": changed_at, "written_at": status.st_mtime, "checksum": checksum, "text": text}


def find(path: str, needle: bytes, start: int, backwards: bool, ignore_case: bool) -> Optional[int]:
    """The offset of the first match at or after `start`, or of the last one that begins before it."""
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        for edge in range(start, 0, -BLOCK) if backwards else range(start, size, BLOCK):
            first = max(0, edge - BLOCK) if backwards else edge
            block = os.pread(file.fileno(), (edge - first if backwards else BLOCK) + len(needle) - 1, first)
            block = block.lower() if ignore_case else block
            found = block.rfind(needle) if backwards else block.find(needle)
            if found >= 0:
                return first + found
    return None
