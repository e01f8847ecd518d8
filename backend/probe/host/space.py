"""How much room filesystems have left."""

import os
from contextlib import suppress
from typing import Dict, List, Tuple

from svigil.backend.probe.runtime.wire import raw, unraw


def free_bytes(folders: List[str]) -> Dict[str, Tuple[str, int]]:
    """The mount point of each folder that exists, and what an ordinary user may still write there."""
    found = {}
    for folder in folders:
        with suppress(OSError):
            status = os.statvfs(raw(folder))
            mount = os.path.realpath(raw(folder))
            while not os.path.ismount(mount):
                mount = os.path.dirname(mount)
            if status.f_blocks:
                found[folder] = unraw(mount), status.f_bavail * status.f_frsize
    return found
