"""Reads how a submitit task ended from its result file. The pickle is taken apart, and never loaded."""

import os
import pickletools
import re
from contextlib import suppress
from itertools import groupby
from typing import Any, Dict, Iterator, List, Optional, Tuple

from svigil.backend.probe.host.files import open_regular

LARGEST = 1 << 23  # a larger file holds a result, and not an exception
_CLASS_NAME = re.compile(r"_?[A-Z]\w*")
HYDRA_FAILED = (2, "FAILED")  # some Pythons pickle an enum by its value, and some by its name


def exceptions(results: List[Tuple[str, float]]) -> List[Optional[str]]:
    """For each file and its task's start: the exception, "" for a success, and None if the file does not tell."""
    return [_exception(path, since) for path, since in results]


def _exception(path: str, since: float) -> Optional[str]:
    with suppress(OSError, ValueError, IndexError), open_regular(path) as file:
        status = os.fstat(file.fileno())
        if status.st_mtime < since:
            return None
        if status.st_size > LARGEST:
            return ""
        values = _values(file.read())
        outcome = next(values, None)
        if outcome == "error":
            return _last_line(str(next(values, "")))
        if outcome == "success":
            return _hydras_exception(list(values)) if next(values, None) == "hydra.core.utils" else ""
    return None


def _values(data: bytes) -> Iterator[Any]:
    """The pickle's strings and numbers in order, with None after each class's name and after each call."""
    memo: Dict[int, Any] = {}
    last = None
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name == "MEMOIZE":
            memo[len(memo)] = last
        elif opcode.name.endswith("PUT"):
            memo[argument] = last  # type: ignore[index]
        elif opcode.name not in ("FRAME", "PROTO"):
            last = memo.get(argument) if opcode.name.endswith("GET") else argument  # type: ignore[arg-type]
            if last is not None or opcode.name in ("STACK_GLOBAL", "REDUCE"):
                yield last


def _last_line(traceback: str) -> str:
    """The one that names the exception, which follows the last frame."""
    lines = traceback.strip().splitlines()
    frame = max((number for number, line in enumerate(lines) if line.startswith('  File "')), default=0)
    return next((line for line in lines[frame:] if line[:1].strip()), "An exception")[:1000]


def _hydras_exception(values: List[Any]) -> str:
    """Hydra catches it, and returns it in a JobReturn whose last two fields are `status` and `_return_value`."""
    field = values.index("_return_value")
    if values[field - 2] not in HYDRA_FAILED:
        return ""
    rest = values[field + 1 :]
    name = next((value for value in rest if _CLASS_NAME.fullmatch(str(value or ""))), "An exception")
    calls = [list(group) for is_end, group in groupby(rest, lambda value: value is None) if not is_end]
    # A class from the user's own script is pickled whole, and the exception's arguments come only after it.
    arguments = calls[-1] if "__module__" in rest else calls[1] if len(calls) > 1 else []
    arguments = [] if "__module__" in arguments else arguments
    if len(arguments) == 3 and isinstance(arguments[0], int):
        return "{}: [Errno {}] {}: {!r}".format(name, *arguments)[:1000]
    return "{}: {}".format(name, ", ".join(map(str, arguments)))[:1000].rstrip(": ")
