"""Whether a script can be parsed, and whether what it names is there. Nothing of it is run."""

import difflib
import itertools
import os
import re
import shutil
from contextlib import suppress
from typing import Any, Dict, List, Optional

from svigil.backend.probe.host import commands
from svigil.backend.probe.host.project import head
from svigil.backend.probe.runtime.wire import raw, unraw

MOST_NEIGHBOURS = 2000  # of a missing file, among which a likely spelling is sought


def preflight(shell: Optional[str], script: str, paths: List[str], programs: List[str]) -> Dict[str, Any]:
    return {
        "syntax": syntax(shell, script) if shell else None,
        "files": look_up(paths),
        "absent": [name for name in programs if not shutil.which(name, os.F_OK)],
        "bashrc_returns_early": _returns_early(head(os.path.expanduser("~/.bashrc"))),
    }


def syntax(shell: str, script: str) -> Optional[Dict[str, Any]]:
    """A shell parses as it goes, and so never sees the notes that follow an `exit`."""
    complaint = _complaint(shell, script)
    end = re.search(r"(?m)^exit\b.*\n", script)
    return None if complaint and end and not _complaint(shell, script[: end.end()]) else complaint


def _complaint(shell: str, script: str) -> Optional[Dict[str, Any]]:
    """What `SHELL -n` says first. None if it says nothing, or cannot be asked."""
    options = {"zsh": ["-f"], "bash": ["-O", "extglob"] if "extglob" in script else []}.get(shell, [])
    said = commands.run([shell, *options, "-n"], 10, stdin=script, env={"LC_ALL": "C"}, unset=["BASH_ENV", "ENV"])
    if said["status"] in (None, commands.NOT_FOUND) or not said["stderr"].strip():
        return None
    lines = [line for line in said["stderr"].strip().split("\n") if not (said["status"] and "warning:" in line)]
    return {"fails": bool(said["status"]), "message": lines[0][:300] if lines else "syntax error"}


def look_up(paths: List[str]) -> Dict[str, Dict[str, Any]]:
    return {path: _file(path) for path in paths}


def _file(path: str) -> Dict[str, Any]:
    try:
        os.stat(raw(path))
    except (FileNotFoundError, NotADirectoryError):
        return _missing(path)
    except (OSError, ValueError):
        return {}
    found: Dict[str, Any] = {"executable": os.access(raw(path), os.X_OK)}
    if path.endswith(".py"):
        source = re.sub(rb"#.*", b"", head(path))
        found["flushes"] = bool(re.search(rb"flush=True|stdout\.flush|line_buffering", source))
        # With one of these, the program chooses for itself how its ranks are started.
        its_own = re.search(rb"(?:Lightning|SLURM|MPI)Environment|SLURM_(?:NTASKS|JOB_NAME)|spawn|\bray\b", source)
        found["lightning"] = bool(re.search(rb"(?m)^\s*(?:from|import) (?:pytorch_)?lightning", source)) and not its_own
        devices = set(re.findall(rb"(?<![\w.-])devices ?= ?([\w.\[]+)", source))
        found["devices"] = int(min(devices)) if len(devices) == 1 and re.fullmatch(rb"\d{1,4}", min(devices)) else None
    return found


def _missing(path: str) -> Dict[str, Any]:
    folder, name = os.path.split(path)
    while folder and not os.path.isdir(raw(folder)):
        folder, name = os.path.split(folder)
    found: Dict[str, Any] = {"missing": True}
    with suppress(OSError):
        found["own"] = os.stat(raw(folder or ".")).st_uid == os.getuid() != 0
        with os.scandir(raw(folder or ".")) as entries:
            names = [unraw(entry.name) for entry in itertools.islice(entries, MOST_NEIGHBOURS)]
        for likely in difflib.get_close_matches(name, names, 1, 0.8):
            found["likely"] = os.path.join(folder, likely) + path[len(os.path.join(folder, name)) :]
    return found if os.path.exists(raw(found.get("likely", "."))) else dict(found, likely="")


def _returns_early(bashrc: bytes) -> bool:
    """Debian's and Ubuntu's do, in a shell that is not interactive, and so before conda's lines."""
    before, conda, _ = re.sub(rb"#.*", b"", bashrc).partition(b"conda")
    return bool(conda and re.search(rb"""(?s)case "?\$-"? in.{0,40}\*\) return|-z "?\$PS1"? \]+ && return""", before))
