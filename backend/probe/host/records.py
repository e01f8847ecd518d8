"""Small private files and leases, safe on NFS and Lustre: nothing but rename and mkdir is trusted to be atomic."""

import errno
import os
import time
from contextlib import suppress
from typing import Dict, List, Optional

from svigil.backend.probe.runtime.wire import raw, unraw


def make_private(folder: bytes) -> None:
    mask = os.umask(0o077)
    try:
        os.makedirs(folder, exist_ok=True)
    finally:
        os.umask(mask)


def read(folder: str, names: Optional[List[str]]) -> Dict[str, bytes]:
    """The named files that exist, or all of them."""
    try:
        present = {unraw(name) for name in os.listdir(raw(folder)) if not name.startswith(b".")}
    except FileNotFoundError:
        return {}
    found = {}
    for name in present if names is None else present.intersection(names):
        with suppress(FileNotFoundError, IsADirectoryError):
            found[name] = _content(raw(os.path.join(folder, name)))
    return found


def _content(path: bytes, tries: int = 3) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        if error.errno == errno.ESTALE and tries > 1:  # another NFS client replaced it meanwhile
            return _content(path, tries - 1)
        raise


def write(folder: str, files: Dict[str, Optional[bytes]]) -> None:
    """Each file is either as it was or complete, whenever this process dies. None removes one."""
    make_private(raw(folder))
    for name, data in files.items():
        path = raw(os.path.join(folder, name))
        draft = raw(os.path.join(folder, ".{}.{}".format(os.uname().nodename, os.getpid())))
        try:
            if data is not None:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                    file.write(data)
                os.rename(draft, path)
        except OSError as error:  # a full disk's names no path
            raise OSError(error.errno, error.strerror, folder.rstrip("/")) from None
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path if data is None else draft)


def lease(folder: str, seconds: float) -> Optional[str]:
    """Take the lease unless someone has held it for under `seconds`. Gives the path that releases it.

    Each term is a numbered directory, so of all who see one term end, exactly one creates the next.
    """
    make_private(raw(folder))
    terms = _terms(folder)
    paths = [os.path.join(folder, str(term)) for term in [*terms, terms[-1] + 1 if terms else 0]]
    try:
        if terms and abs(time.time() - os.stat(raw(paths[-2])).st_mtime) < seconds:
            return None
        os.mkdir(raw(paths[-1]), 0o700)
        os.utime(raw(paths[-1]), (time.time(),) * 2)  # a file server's clock can be far from this one
    except (FileExistsError, FileNotFoundError):
        return None
    if _terms(folder)[-1:] != [terms[-1] + 1 if terms else 0]:
        return None  # this process was so slow that its term had been held, and cleared away
    for path in paths[:-3]:
        with suppress(OSError):
            os.rmdir(raw(path))
    return paths[-1]


def _terms(folder: str) -> List[int]:
    return sorted(int(name) for name in os.listdir(raw(folder)) if name.isdigit())


def release(path: str) -> None:
    with suppress(FileNotFoundError):
        os.utime(raw(path), (0, 0))


def prune(folder: str, age: float) -> None:
    """Remove the files that nothing has changed for `age` seconds, and the folders that this empties."""
    cutoff = time.time() - age
    for parent, _, names in os.walk(raw(folder), topdown=False):
        with suppress(OSError):
            untouched = os.stat(parent).st_mtime < cutoff
            for path in (os.path.join(parent, name) for name in names):
                if os.lstat(path).st_mtime < cutoff:
                    os.unlink(path)
            if untouched:
                os.rmdir(parent)
