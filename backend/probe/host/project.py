"""What a script will find around it on the login host. No credential ever leaves it: only whether there is one."""

import grp
import os
import re
import zlib
from contextlib import suppress
from typing import Any, Dict, List, Optional

from svigil.backend.probe.host import commands, files
from svigil.backend.probe.runtime.wire import raw

_OTHERS = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "WANDB_MODE", "SLURM_CLUSTERS", "SRUN_CPUS_PER_TASK")


def expand(path: str) -> Optional[str]:
    """An absolute path, or None if it has a variable that is not set."""
    expanded = os.path.expandvars(os.path.expanduser(path))
    return None if "$" in expanded else os.path.join(os.path.expanduser("~"), expanded)


def folder(path: str) -> str:
    """The absolute path of a folder that must exist."""
    found = os.path.abspath(os.path.expanduser(path))
    os.stat(raw(found + "/"))
    return found


def variables() -> Dict[str, str]:
    """Those that bear on a job, and hold no secret."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _OTHERS or (name.startswith("SBATCH_") and name != "SBATCH_EXPORT")
    }


def groups() -> List[str]:
    names = []
    for number in {os.getgid(), *os.getgroups()}:
        with suppress(KeyError):
            names.append(grp.getgrgid(number).gr_name)
    return names


def survey(folders: List[str], programs: List[str], spaces: List[str]) -> Dict[str, Any]:
    return {
        "missing": [path for path in folders if not os.path.isdir(raw(path))],
        "unwritable": [f for f in folders if os.path.isdir(raw(f)) and not os.access(raw(f), os.W_OK | os.X_OK)],
        "spaces": [path for path in map(expand, spaces) if path],
        "wandb_programs": wandb_programs(programs),
        "wandb_login": _has_wandb_login(),
    }


def wandb_programs(programs: List[str]) -> List[str]:
    return [path for path in programs if re.search(rb"(?m)^[^#\n]*(wandb\.init|WandbLogger)\(", head(path))]


def commit(directory: str) -> Optional[str]:
    """Like `3f2a9c81d04e`, or `3f2a9c81d04e+77b01c2e` with changes that are not committed. None outside git."""
    head = commands.run(["git", "rev-parse", "--short=12", "HEAD"], 10, cwd=directory)
    if head["status"] != 0:
        return None
    changes = commands.run(
        ["git", "diff", "--no-ext-diff", "HEAD", "--", ":/", ":(top,exclude)*.csv"], 20, cwd=directory
    )
    mark = "+{:08x}".format(zlib.crc32(raw(changes["stdout"]))) if changes["stdout"] else ""
    return "{}{}".format(head["stdout"].strip(), mark)


def _has_wandb_login() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    server = re.sub(r"^\w+://|[:/].*", "", os.environ.get("WANDB_BASE_URL", "")) or "wandb"
    netrc = head(os.path.expanduser(os.environ.get("NETRC", "~/.netrc")))
    machines = re.findall(rb"(?m)^\s*machine\s+(\S+)", netrc)
    tokens = os.environ.get("WANDB_CREDENTIALS_FILE", "~/.config/wandb/credentials.json")
    return any(raw(server) in machine for machine in machines) or bool(head(os.path.expanduser(tokens)))


def head(path: str) -> bytes:
    with suppress(OSError), files.open_regular(path) as file:
        return file.read(1 << 20)
    return b""
