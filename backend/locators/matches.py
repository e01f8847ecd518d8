"""From a pattern with placeholders to a search, and from the files that it finds to a task's logs. Pure."""

import posixpath
import re
from collections.abc import Collection, Iterable
from typing import Any

from svigil.backend.model.jobs import LogFile, Task
from svigil.backend.model.setup import ANY, LOCAL_RANK, NODE, PLACEHOLDERS, RANK, UNKNOWN, LogPattern

CLOCK_SLACK = 2
LAST_WORDS = 5  # seconds after a task's end in which its files may still change
KILL_WAIT = 40  # and those of a task that Slurm has ended
_PLACEHOLDER = re.compile(f"([{PLACEHOLDERS}])")
_RUN_OF_TEXT = re.compile(f"[{UNKNOWN}{ANY}]{{2,}}")
_MATCHES = {UNKNOWN: "([^/]*)", ANY: "([^/]*)", NODE: "([^/]+)", RANK: r"(\d{1,9})", LOCAL_RANK: r"(\d{1,9})"}


def search_for(pattern: LogPattern, task: Task) -> dict[str, Any]:
    """What `probe.logs.search.files` takes."""
    names = pattern.path.strip("/").split("/")
    parts = [_several(name) if _PLACEHOLDER.search(name) else name for name in names]
    return {"parts": parts, "since": (task.started or 0) - CLOCK_SLACK}


def written_during(task: Task, files: Iterable[tuple[str, float]]) -> list[str]:
    """Of files that have changed since its start, those that nothing has written to since its end."""
    if task.active or not task.ended:
        return [path for path, _ in files]
    ended_by_itself = task.state in ("COMPLETED", "FAILED")
    return [path for path, at in files if at <= task.ended + (LAST_WORDS if ended_by_itself else KILL_WAIT)]


def unambiguous(pattern: LogPattern, paths: list[str], own: Collection[str], others: Collection[str]) -> list[str]:
    """A pattern with an unknown part may match other jobs' files too. It counts where only one reading is left."""
    if UNKNOWN not in pattern.path:
        return paths
    readings: dict[tuple[str, ...], list[str]] = {}
    for path in paths:
        if path in own or path not in others:
            reading = tuple(text for kind, text in _parts(pattern, path) if kind == UNKNOWN)
            readings.setdefault(reading, []).append(path)
    if len(readings) == 1:
        return readings.popitem()[1]
    return next((files for files in readings.values() if any(path in own for path in files)), [])


def log_file(pattern: LogPattern, path: str, task: Task) -> LogFile:
    parts = dict(_parts(pattern, path))
    number = parts.get(RANK) or (parts.get(LOCAL_RANK) if task.node_count == 1 else None)
    rank = int(number) if number else None
    node = parts.get(NODE, "")
    if rank is not None:
        label = f"rank {rank}"
    elif LOCAL_RANK in parts:
        label = f"local rank {parts[LOCAL_RANK]}"
    else:
        label = ""
    if label and pattern.stream in ("stdout", "stderr"):
        label += f" {pattern.stream}"
    label = label or pattern.label or posixpath.basename(path)
    if UNKNOWN in pattern.path:
        label += ", by its time"
    return LogFile(path, pattern.stream, label, found=True, rank=rank, node=node)


def _several(name: str) -> dict[str, Any]:
    return {"prefix": _PLACEHOLDER.split(name)[0], "expression": _expression(name), "is_new": UNKNOWN in name}


def _expression(path: str) -> str:
    pieces = _PLACEHOLDER.split(_RUN_OF_TEXT.sub(lambda run: min(run[0]), path))
    return "".join(_MATCHES.get(piece) or re.escape(piece) for piece in pieces)


def _parts(pattern: LogPattern, path: str) -> list[tuple[str, str]]:
    """Each placeholder, with the text that it stands for in this path."""
    found = re.fullmatch(_expression(pattern.path), path, re.DOTALL)
    kinds = _PLACEHOLDER.findall(_RUN_OF_TEXT.sub(lambda run: min(run[0]), pattern.path))
    return list(zip(kinds, found.groups(), strict=True)) if found else []
