"""The login host's view of a submission's folder. The files themselves travel by SFTP."""

import errno
import glob
import os
import shutil
import stat
from contextlib import suppress
from typing import Any, Dict, Iterator, List, Tuple

from svigil.backend.probe.host import project
from svigil.backend.probe.runtime.wire import raw, unraw


def root(choices: List[str]) -> str:
    """The first of these whose variables are set, made if need be."""
    for path in filter(None, map(project.expand, choices)):
        os.makedirs(raw(path), exist_ok=True)
        return os.path.normpath(path)
    raise OSError(errno.ENOENT, "A variable in it is not set on the login host", choices[-1])


def unseen(directory: str, sizes: Dict[str, int]) -> List[str]:
    """The files that are not there yet, or not whole."""
    _refresh(directory, list(sizes))
    return [name for name, size in sizes.items() if _size(os.path.join(directory, name)) != size]


def discard(directory: str) -> None:
    shutil.rmtree(raw(directory), ignore_errors=True)


def find(directory: str, patterns: List[str], most: int) -> Dict[str, Any]:
    """The files that the patterns name, each with its size and mode. Links out of the directory are not followed."""
    _refresh(directory, patterns)
    top = os.path.realpath(raw(directory))
    files: Dict[str, Tuple[int, int]] = {}
    missing = []
    skipped = []
    for pattern in patterns:
        literal = os.path.join(top, raw(pattern))
        paths = [literal] if os.path.exists(literal) else glob.glob(os.path.join(glob.escape(top), raw(pattern)))
        if not paths:
            missing.append(pattern)
        for path, status in (entry for start in sorted(paths) for entry in _walk(start, top, ())):
            name = unraw(os.path.relpath(path, top))
            if status is None:
                skipped.append(name)
            else:
                files[name] = (status.st_size, stat.S_IMODE(status.st_mode))
            if len(files) > most:
                raise OSError(errno.E2BIG, "More than {:,} files; fetch an archive of them".format(most), pattern)
    return {"files": files, "missing": missing, "skipped": skipped}


def _walk(path: bytes, top: bytes, above: Tuple[bytes, ...]) -> Iterator[Any]:
    real = os.path.realpath(path)
    # What the user named may be a link to anywhere, such as to project space.
    inside = not above or (real + b"/").startswith((top + b"/", above[0] + b"/"))
    if inside and os.path.isdir(path) and real not in above:
        for name in sorted(os.listdir(path)):
            yield from _walk(os.path.join(path, name), top, (*above, real))
    else:
        yield path, os.stat(path) if inside and os.path.isfile(path) else None


def _refresh(directory: str, names: List[str]) -> None:
    """Listing a folder makes NFS forget that a file was missing from it."""
    folders = {os.path.dirname(directory), directory}
    for name in names:
        parts = name.split("/")
        folders.update(os.path.join(directory, *parts[:depth]) for depth in range(1, len(parts)))
    for folder in sorted(folders):
        with suppress(OSError):
            next(os.scandir(raw(folder)), None)


def _size(path: str) -> int:
    try:
        return os.stat(raw(path)).st_size
    except OSError:
        return -1
