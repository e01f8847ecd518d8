"""Who wrote a line, by what launchers have put before it."""

import re
from typing import NamedTuple

# torchrun's `--tee --role rank` puts the local rank before PyTorch's own prefix, so the last of a row counts.
_PYTORCH = re.compile(r"(?:\[rank\d{1,5}\]: ?)*\[rank(\d{1,5})\]")
_SRUN = re.compile(r" {0,4}(\d{1,5}): ")
# Open MPI's `--tag-output`, and MPICH's and Intel MPI's `-l`, perhaps inside srun's label.
_MPI = re.compile(r"(?: {0,4}\d{1,5}: )?(?:\[[\w@.-]{1,60},(\d{1,5})\]<std|\[(\d{1,5})\] (?=\D))")
_HOST = re.compile(r"([A-Za-z][\w.-]{0,60}): \[rank\d")  # pdsh, through which DeepSpeed starts its nodes
_IN_MESSAGE = re.compile(r"\[(?:PG [^\]]{0,120} )?Rank (\d{1,5})\]| Rank (\d{1,5})\]")


class Writer(NamedTuple):
    rank: int | None  # as the innermost launcher numbers it
    task: int | None  # srun's label
    host: str
    is_label: bool  # only srun's label tells the rank, so it is none if srun started another launcher


def writer_of(line: str) -> Writer:
    line = line[:300]
    task = _number(_SRUN.match(line))
    host = found[1] if (found := _HOST.match(line)) else ""
    rank = _number(_PYTORCH.search(line) or _MPI.match(line))
    if rank is None:
        # A message may number a rank within its group, and a label may stand for a node of many ranks.
        # Neither is ever above the true number.
        told = _number(_IN_MESSAGE.search(line))
        if told is None or (task is not None and task > told):
            return Writer(task, task, host, is_label=task is not None)
        rank = told
    return Writer(rank, task, host, is_label=False)


def _number(found: re.Match[str] | None) -> int | None:
    return int(found[found.lastindex or 0]) if found else None
