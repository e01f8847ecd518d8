"""Reads git's own small files. git is never run, since a repository's settings can make it run anything."""

import os
import re
from contextlib import suppress
from typing import Dict, List, Optional

from svigil.backend.probe.host import files
from svigil.backend.probe.runtime.wire import raw, unraw

LONGEST_REFLOG = 1 << 20  # bytes, from its end
_MOVE = re.compile(rb"(?m)^[0-9a-f]{40,64} ([0-9a-f]{40,64}) .*?> (\d+) [-+]\d{4}")


def roots(folders: List[str]) -> List[Optional[str]]:
    """The repository that each folder lies in. One that holds the whole home is for dotfiles, and does not count."""
    home = os.path.expanduser("~")
    known: Dict[str, Optional[str]] = {home: None, "/": None, "": None}

    def root(folder: str) -> Optional[str]:
        if folder not in known:
            known[folder] = None
            is_root = os.path.lexists(raw(folder + "/.git"))
            known[folder] = folder if is_root else root(os.path.dirname(folder))
        return known[folder]

    return [root(folder) for folder in folders]


def commit_at(folder: str, moment: float) -> Optional[str]:
    """The commit that was checked out at that time, by the log that git keeps of HEAD's moves."""
    [root] = roots([folder])
    if not root:
        return None
    own = root + "/.git"
    with suppress(OSError):
        if os.path.isfile(raw(own)):  # in a worktree or a submodule, it names the real folder
            own = os.path.join(root, unraw(files.read(own, 0, 4096)["data"]).partition("gitdir:")[2].strip())
        moves = _MOVE.findall(files.read(own + "/logs/HEAD", -LONGEST_REFLOG, LONGEST_REFLOG)["data"])
        return next((commit[:8].decode() for commit, at in reversed(moves) if int(at) <= moment), None)
    return None
