"""Keeps the log of an attempt, which Slurm empties when the next one starts."""

import os
import shutil
import stat
import time
from contextlib import suppress
from typing import List, Optional, Sequence

from svigil.backend.probe.host import records
from svigil.backend.probe.runtime.wire import raw

LARGE = 1 << 28  # a log over this is moved, if it may be, which takes neither time nor space


def keep(logs: Sequence[Sequence[str]], movable: Sequence[str]) -> List[str]:
    """Each log is (path, where to keep it, where else). Gives the reason for each one that could not be kept."""
    failures = []
    may_move = set(movable)
    for path, beside, elsewhere in logs:
        try:
            _keep(raw(path), raw(beside), raw(elsewhere), path in may_move)
        except OSError as error:
            failures.append("{}: {}".format(path, error.strerror or error))
    return failures


def keep_unchanged(logs: Sequence[Sequence[str]], since: float) -> List[str]:
    """Like `keep`, by copying, for the logs not yet kept that no new attempt has written to since then."""
    wanted = []
    for log in logs:
        with suppress(OSError):
            if os.stat(raw(log[0])).st_mtime <= since and not first_present([log[1:]])[0]:
                wanted.append(log)
    return keep(wanted, ())


def first_present(choices: Sequence[Sequence[str]]) -> List[Optional[str]]:
    return [next((path for path in paths if os.path.isfile(raw(path))), None) for paths in choices]


def _keep(path: bytes, beside: bytes, elsewhere: bytes, movable: bool) -> None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return
    if not stat.S_ISREG(status.st_mode):
        return
    movable = movable and not os.path.islink(path)
    if not (movable and status.st_size > LARGE):
        with suppress(OSError):
            _copy(path, beside)
            return
    if movable:
        with suppress(OSError):
            _make_way(path, beside)
            os.rename(path, beside)
            return
    records.make_private(os.path.dirname(elsewhere))
    _copy(path, elsewhere)


def _copy(path: bytes, target: bytes) -> None:
    draft = target + raw(".{}.{}".format(os.uname().nodename, os.getpid()))
    try:
        shutil.copy2(os.fsdecode(path), os.fsdecode(draft))
        _make_way(path, target)
        os.rename(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def _make_way(path: bytes, target: bytes) -> None:
    """Set aside a file that is in the way, unless it is just an earlier copy of this log."""
    with suppress(FileNotFoundError), open(target, "rb") as old, open(path, "rb") as new:
        for block in iter(lambda: old.read(1 << 20), b""):
            if block != new.read(len(block)):
                os.rename(target, target + raw(".{:.0f}".format(time.time())))
                return
