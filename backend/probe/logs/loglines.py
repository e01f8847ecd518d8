"""A log's bytes as lines of plain text, and the user's patterns on a leash."""

import os
import re
import signal
from contextlib import contextmanager
from typing import Iterator, List, Tuple

LONGEST = 1000  # bytes of a line that are looked at
# How slurmstepd begins a line: with its name, or from Slurm 25.05 with the time, in the site's LogTimeFormat.
STEPD = r"(?:slurmstepd\S*: |\[(?:\d+-\d\d-\d\dT|[A-Z][a-z][a-z] \d\d )\d\d:\d\d:\d\d[\d.:+Z-]*\] (?=error: ))"
PATIENCE = 1.0  # CPU seconds that one pattern may spend on one block
Line = Tuple[int, str]  # the offset of its first byte, and its text

_CONTROLS = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(.)?|[\x00\x08\ufeff]+")


class Runaway(Exception):
    """A user's pattern took too long."""


def clean(data: bytes) -> str:
    text = data.decode("utf-8", "replace")
    return _CONTROLS.sub("", text) if "\x1b" in text or "\b" in text or "\0" in text or "\ufeff" in text else text


def split(data: bytes, offset: int) -> List[Line]:
    return list(each_line(data, offset))


def each_line(data: bytes, offset: int) -> Iterator[Line]:
    """The lines that are not blank. A carriage return ends one too, so each state of a progress bar is a line."""
    for part in data.splitlines(True):
        text = clean(part[:LONGEST]).rstrip()
        if text:
            yield offset, text
        offset += len(part)


def lines_above(fd: int, offset: int, count: int) -> List[Line]:
    first = max(0, offset - 2 * LONGEST)
    lines = split(os.pread(fd, offset - first, first), first)
    return lines[1 if first else 0 :][-count:]


def after_last_break(data: bytes, end: int) -> int:
    return max(data.rfind(b"\n", 0, end), data.rfind(b"\r", 0, end)) + 1


def after_first_break(data: bytes, start: int = 0) -> int:
    found = [index for index in (data.find(b"\n", start), data.find(b"\r", start)) if index >= 0]
    return min(found) + 1 if found else len(data)


@contextmanager
def leash(pattern: str) -> Iterator[None]:
    """Python's matcher looks for signals as it goes, so a timer can stop it. For the main thread only."""

    def stop(*_: object) -> None:
        raise Runaway(pattern)

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
