"""The paths that a log says its program has saved to."""

import os
import re
from collections import OrderedDict
from contextlib import suppress
from typing import Any, Dict, Iterator, List

from svigil.backend.probe.host import files
from svigil.backend.probe.runtime.wire import unraw

HEAD = 32 << 10
TAIL = 128 << 10
LONGEST_LINE = 2000
MOST_PATHS = 24
_HINT = re.compile(rb"sav|writ|wrote|stor|dump|checkpoint|ckpt|best")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SAVES = re.compile(
    r"(?i)\b(?:sav(?:e|ed|ing)|writ(?:ing|ten)|wrote|stor(?:ed|ing)|dump(?:ed|ing)|checkpoint(?:ed|ing))\b"
    r"|\bnew best\b|\bbest (?:model|checkpoint)|^\W*(?:checkpoint|ckpt)\s*(?::|->|=>)"
)
_OF_A_MODEL = re.compile(r"(?i)checkpoint|ckpt|model|weights|state|snapshot|restart")
_OF_A_FAILURE = re.compile(r'(?i)^\s*File "|error\b|\bfail|\bcould not|\bcannot')
_BEST = re.compile(r"(?i)new best|best (?:model|checkpoint|weights|so far)|\bimproved\b|reached (\S+) \(best \1\)")
_STEP = re.compile(r"(?i)(?:step|iter(?:ation)?)[\s=:]+(\d[\d,]{0,14})|(\d{1,15}) (?:updates|steps|iterations)\b")
_PATH = re.compile(r"""'([^'\n]*/[^'\n]*)'|"([^"\n]*/[^"\n]*)"|([\w.~/][\w.=+@,~/-]*)""")


def mentions(logs: List[str], folder: str) -> List[Dict[str, Any]]:
    """Return the paths that were announced last, oldest first. Relative ones start from `folder`."""
    found: "OrderedDict[str, Dict[str, Any]]" = OrderedDict()
    for line in (line for log in logs for line in _lines(log)):
        if not _SAVES.search(line) or _OF_A_FAILURE.search(line):
            continue
        step = _STEP.search(line)
        for path in _paths(line):
            whole = os.path.normpath(os.path.join(folder, path))
            earlier = found.pop(whole, {})
            found[whole] = {
                "path": whole,
                "is_model": bool(_OF_A_MODEL.search(line)),
                "is_best": bool(_BEST.search(line)),
                "step": int((step.group(1) or step.group(2)).replace(",", "")) if step else None,
            }
            if earlier.get("is_best") and not step:  # "Saved it" often follows the line that gave the reason
                found[whole]["is_best"] = True
    best = [each for each in found.values() if each["is_best"]][-1:]
    recent = list(found.values())[-MOST_PATHS:]
    return [each for each in best if each not in recent] + recent


def _lines(log: str) -> Iterator[str]:
    """Yield the lines at both ends of the log that may be about saving."""
    with suppress(OSError, ValueError):
        tail = files.read(log, -TAIL, TAIL)
        head = files.read(log, 0, min(HEAD, tail["start"]))["data"] if tail["start"] else b""
        for line in (head + b"\n" + tail["data"]).splitlines():
            if len(line) <= LONGEST_LINE and _HINT.search(line.lower()):
                yield _COLOUR.sub("", unraw(line))


def _paths(line: str) -> Iterator[str]:
    for found in _PATH.finditer(line):
        path = (found.group(found.lastindex or 0)).rstrip(".,")
        is_path = (
            "/" in path or re.search(r"\.[a-z]\w*$", path) or re.search(r"\b(?:to|in|at) $", line[: found.start()])
        )
        if is_path and re.search("[A-Za-z]", path) and "\0" not in path:
            yield path
