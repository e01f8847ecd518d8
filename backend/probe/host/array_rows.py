"""Runs `squeue --array`, and folds its rows as they come. For 100,000 tasks they would fill 50 MB."""

import re
import threading
from itertools import groupby
from typing import Any, Dict, Iterable, Iterator, List, Tuple

from svigil.backend.probe.host import commands
from svigil.backend.probe.runtime.wire import raw, unraw

_ROW = re.compile(rb"(\d+)_(\d+)(.*)", re.DOTALL)


def run(argv: List[str], timeout: float, separator: str, fields: int, **options: Any) -> Dict[str, Any]:
    """Like `commands.run`. Rows that differ only in their index become one, with an id such as `812_[4-9]`."""
    process = commands.start(argv, **options)
    assert process.stdin and process.stdout and process.stderr
    process.stdin.close()
    timer = threading.Timer(timeout, process.kill)
    timer.start()
    stdout = b"".join(folded(process.stdout, raw(separator), fields))
    stderr = process.stderr.read().decode("utf-8", "replace")
    status = process.wait()
    timer.cancel()
    if status < 0:
        return {"status": None, "stdout": "", "stderr": "no answer within {:g} s".format(timeout)}
    return {"status": status, "stdout": unraw(stdout), "stderr": stderr}


def folded(lines: Iterable[bytes], separator: bytes, fields: int) -> Iterator[bytes]:
    """A row with a line break in one of its fields is passed on as it is."""

    def parts(line: bytes) -> Tuple[Tuple[bytes, bytes], int]:
        found = _ROW.match(line)
        if found and found.group(3).startswith(separator) and line.count(separator) == fields:
            return (found.group(1), found.group(3)), int(found.group(2))
        return (b"", line), 0

    for (job, rest), alike in groupby(map(parts, lines), key=lambda each: each[0]):
        indices = [index for _, index in alike]
        if not job:
            yield rest * len(indices)
        elif len(indices) == 1:
            yield b"%s_%d%s" % (job, indices[0], rest)
        else:
            yield b"%s_[%s]%s" % (job, b",".join(_ranges(indices)), rest)


def _ranges(indices: List[int]) -> Iterator[bytes]:
    for _, run_of_indices in groupby(enumerate(indices), key=lambda each: each[1] - each[0]):
        consecutive = [index for _, index in run_of_indices]
        yield b"%d-%d" % (consecutive[0], consecutive[-1])
