"""The stack of a Python process's main thread, through py-spy."""

import json
import os
import shutil
import subprocess
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

Frame = Tuple[str, str, int]  # function, file, line
DEEPEST = 40
PATIENCE = 2  # seconds for one process
NOT_INSTALLED = "py-spy is not installed"
NOT_ALLOWED = "ptrace is not allowed"
NO_TIME = "there was no time for all of them"
NO_ROOM = "the job is too close to its memory limit"


class NativeFrame(NamedTuple):
    function: str
    file: str  # Without debugging information, this is the binary and the offset in it.
    line: int
    binary: str  # This is empty for a frame of Python's.
    stays: bool  # The call that this frame has made did not return while it was watched.


class NoStackError(Exception):
    pass


def find_program(name: str, folders: Sequence[str]) -> Optional[str]:
    """In those folders, or else where a user's programs usually are."""
    everywhere = [*folders, *os.get_exec_path(), os.path.expanduser("~/.local/bin")]
    return shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, everywhere)))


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
    return "" if find_program("py-spy", folders) else NOT_INSTALLED


def stack(py_spy: str, pid: str) -> List[Frame]:
    """Return the Python frames, innermost first, without pausing the process."""
    return [(frame["name"], frame["filename"], frame["line"]) for frame in _dump(py_spy, pid, "--nonblocking")]


def native_stack(py_spy: str, pid: str) -> List[NativeFrame]:
    """Return the compiled frames too. py-spy pauses the process with PTRACE_SEIZE, so the pause ends when it does."""
    return [
        NativeFrame(frame["name"], frame["filename"], frame["line"], frame.get("module") or "", True)
        for frame in _dump(py_spy, pid, "--native")
    ]


def _dump(py_spy: str, pid: str, mode: str) -> List[Dict[str, Any]]:
    argv = [py_spy, "dump", mode, "--json", "--pid", pid]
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
    return list((named or threads)[-1]["frames"][:DEEPEST])
