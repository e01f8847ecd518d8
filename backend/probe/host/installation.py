"""When a program was installed, which tells of an upgrade without asking Slurm."""

import os
import shutil
import time
from contextlib import suppress
from typing import Iterator


def installed_at(program: str) -> float:
    """The last change to its file, or to a link on the way there, such as `/opt/slurm/current`. 0 if unknown."""
    path = shutil.which(program)
    with suppress(OSError):
        # A file server's clock may be ahead, and a time in the future would make every answer look outdated.
        return max((at for at in _changes(os.path.abspath(path)) if at <= time.time()), default=0) if path else 0
    return 0


def _changes(path: str) -> Iterator[float]:
    yield os.stat(path).st_ctime
    while path != os.path.dirname(path):
        if os.path.islink(path):
            yield os.lstat(path).st_ctime
            path = os.path.join(os.path.realpath(os.path.dirname(path)), os.readlink(path)).rstrip("/")
        else:
            path = os.path.dirname(path)
