"""The Python stack of a process's main thread, through py-spy, which is told never to pause it."""

import json
import os
import shutil
import subprocess
from typing import List, Optional, Sequence, Tuple

Frame = Tuple[str, str, int]  # function, file, line
DEEPEST = 40
PATIENCE = 2  # seconds for one process
NOT_INSTALLED = "py-spy is not installed"
NOT_ALLOWED = "ptrace is not allowed"


class NoStackError(Exception):
    pass


def find_py_spy(folders: Sequence[str]) -> Optional[str]:
    """In those folders, or else where a user's programs usually are."""
    everywhere = [*folders, *os.get_exec_path(), os.path.expanduser("~/.local/bin")]
    return shutil.which("py-spy", path=os.pathsep.join(filter(os.path.isabs, everywhere)))


def ptrace_is_limited() -> bool:
    """Yama then lets a process read only its own descendants."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope") as scope:
            return scope.read().strip() != "0"
    except OSError:
        return False


def what_works(folders: Sequence[str]) -> str:
    """Why this machine gives no stacks, or nothing."""
    if ptrace_is_limited():
        return NOT_ALLOWED
    return "" if find_py_spy(folders) else NOT_INSTALLED


def stack(py_spy: str, pid: str) -> List[Frame]:
    """Innermost first."""
    argv = [py_spy, "dump", "--nonblocking", "--json", "--pid", pid]
    try:
        done = subprocess.run(argv, input=b"", stdout=subprocess.PIPE, stderr=subprocess.PIPE, timeout=PATIENCE)
        threads = json.loads(done.stdout.decode("utf-8", "replace") or "[]")
    except (OSError, ValueError, subprocess.TimeoutExpired):
        raise NoStackError("py-spy gave no answer") from None
    if not threads:
        said = done.stderr.decode("utf-8", "replace").strip().partition("\n")[0]
        raise NoStackError(NOT_ALLOWED if "ermission" in said else "py-spy: " + said[:120])
    # The main thread is the oldest, and so comes last.
    named = [thread for thread in threads if thread.get("thread_name") == "MainThread"]
    frames = (named or threads)[-1]["frames"][:DEEPEST]
    return [(frame["name"], frame["filename"], frame["line"]) for frame in frames]
