"""Turns a moment of a process into frames, through eu-stack or gdb. Neither touches the process itself."""

import os
import re
import subprocess
import tempfile
from typing import List, NamedTuple, Optional, Sequence

from svigil.backend.probe.node.core_file import VDSO, Binary
from svigil.backend.probe.node.stacks import NoStackError, find_program
from svigil.backend.probe.runtime.wire import raw

PROGRAMS = ("eu-stack", "gdb")  # The first is the faster, and the smaller.
NOT_INSTALLED = "neither eu-stack nor gdb is installed"
PATIENCE = 10  # seconds for one process
DEEPEST = 100
_GDB_SETTINGS = (
    "set auto-load off",
    "set debuginfod enabled off",
    "set width 0",
    "set print frame-arguments none",
    "set print frame-info location-and-address",
    "set filename-display absolute",
)
_EU_STACK_FRAME = re.compile(r"(?m)^#\d+ +0x([0-9a-f]+)(?: (.*))?(?:\n +(.+?):(\d+)(?::\d+)?$)?")
_GDB_FRAME = re.compile(r"(?m)^#\d+ +(?:0x([0-9a-f]+) in )?(.+?) \((?:[^()]*=.*?)?\)(?: at (.+):(\d+)| from .+)?$")


class Unwound(NamedTuple):
    address: int
    function: str  # This is empty where the binary has no symbols.
    file: str  # This is empty where the binary has no debugging information.
    line: int


def find_unwinder(folders: Sequence[str]) -> Optional[str]:
    return next(filter(None, (find_program(name, folders) for name in PROGRAMS)), None)


def unwind(program: str, core: bytes, binaries: List[Binary]) -> List[Unwound]:
    """Return the frames, innermost first. The first of `binaries` is the process's program."""
    name = os.path.basename(program)
    # A stack can hold secrets, so the file has no name and cannot be left behind.
    with tempfile.TemporaryFile() as file:
        file.write(core)
        file.flush()
        path = "/proc/self/fd/{}".format(file.fileno())
        options = _gdb_options(path, binaries) if name == "gdb" else _eu_stack_options(path, binaries)
        try:
            done = subprocess.run(
                [raw(word) for word in [program, *options]],
                input=b"",
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[file.fileno()],
                env=dict(os.environ, DEBUGINFOD_URLS="", LC_ALL="C"),
                timeout=PATIENCE,
            )
        except (OSError, subprocess.TimeoutExpired):
            raise NoStackError("{} gave no answer".format(name)) from None
    frames = _frames(_GDB_FRAME if name == "gdb" else _EU_STACK_FRAME, done.stdout.decode("utf-8", "replace"))
    if not frames:
        raise NoStackError("{} found no frames".format(name))
    return frames


def _eu_stack_options(core: str, binaries: List[Binary]) -> List[str]:
    return ["--core", core, "--executable", binaries[0].path, "--inlines", "--source", "-n", str(DEEPEST)]


def _gdb_options(core: str, binaries: List[Binary]) -> List[str]:
    # The core lacks the loader's list of libraries, so each is named with its place.
    loads = [
        "add-symbol-file {} -o {:#x}".format(re.sub(r"(\W)", r"\\\1", binary.path), binary.shift)
        for binary in binaries
        if binary.name != VDSO
    ]
    commands = ["core-file " + core, *loads, "echo \\nSTACK\\n", "backtrace {}".format(DEEPEST)]
    return [
        *("-nx", "-batch"),
        *(word for setting in _GDB_SETTINGS for word in ("-iex", setting)),
        *(word for command in commands for word in ("-ex", command)),
    ]


def _frames(pattern: "re.Pattern[str]", output: str) -> List[Unwound]:
    frames: List[Unwound] = []
    for address, function, file, line in pattern.findall(output.rpartition("\nSTACK\n")[2]):
        inlined_at = frames[-1].address if frames else 0
        name = "" if function == "??" else function.partition("@")[0]
        frames.append(Unwound(int(address, 16) if address else inlined_at, name, file, int(line or 0)))
    return frames
