"""Runs one function on a compute node, and prints what it yields."""

import importlib
import json
import os
import sys
from contextlib import suppress

PREFIX = "svigil-result"
PIECE = 800  # characters; srun mixes the lines of different nodes once they are longer than 1,024 bytes
MORE = "+"
LAST = "."


def give_way() -> None:
    """Let the job's own processes go first."""
    os.nice(5)
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # if memory runs out, this is what the kernel kills


def main() -> None:
    module, function, arguments = json.loads(sys.stdin.buffer.readline().decode())
    give_way()
    for result in getattr(importlib.import_module(module), function)(**arguments):
        text = json.dumps(result)
        for start in range(0, len(text), PIECE):
            mark = MORE if start + PIECE < len(text) else LAST
            line = " ".join([PREFIX, os.environ["SLURMD_NODENAME"], mark, text[start : start + PIECE]])
            sys.stdout.write(line + "\n")
            sys.stdout.flush()
