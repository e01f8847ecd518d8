"""What a failed task wrote that its healthy siblings did not."""

import os
import re
from typing import List, Optional, Set, Tuple

from svigil.backend.probe.host.files import open_regular
from svigil.backend.probe.logs.loglines import STEPD, Line, split

TAIL = 1 << 13  # of the failed task's log
SAMPLE = 1 << 17  # of each end of a healthy one
_VARIES = re.compile(r"\S*[\d/]\S*|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|[AP]M)\b|[^A-Za-z]")
_OF_SLURM = re.compile(r"^(?:\[\S+\] ?| *\d+: )?(?:srun\S*: |{})".format(STEPD))


def last_lines(logs: List[List[str]], healthy: List[str], most: int) -> List[List[Tuple[str, int, str]]]:
    """For each task's logs, the path, offset and text of the last lines whose shape is in no healthy log."""
    usual: Set[str] = set()
    for path in healthy:
        lines = _lines(path, 0, SAMPLE)
        if lines is None:
            return [[] for _ in logs]  # every line would look unusual
        usual.update(_shape(text) for _, text in lines + (_lines(path, -SAMPLE, SAMPLE) or []))
    usual.add("")
    return [
        [
            (path, offset, text)
            for path in paths
            for offset, text in _lines(path, -TAIL, TAIL) or ()
            if _shape(text) not in usual and not _OF_SLURM.match(text)
        ][-most:]
        for paths in logs
    ]


def _shape(text: str) -> str:
    return _VARIES.sub("", text)


def _lines(path: str, start: int, length: int) -> Optional[List[Line]]:
    """A negative start counts from the end."""
    try:
        with open_regular(path) as file:
            first = max(0, os.fstat(file.fileno()).st_size + start) if start < 0 else start
            return split(os.pread(file.fileno(), length, first), first)[1 if first else 0 :]
    except OSError:
        return None
