"""What the lines of PyTorch's NCCL watchdog tell of each process group."""

import re
from typing import NamedTuple

WORDS = ("ast enqueued", "dump signal")
# `[PG 1 Rank 3]` in PyTorch 2.3, `[PG 1 (name) Rank 3]` in 2.4, and `[PG ID 1 PG GUID 7(name) Rank 3]` since.
# Each rank counts its IDs for itself, while a GUID is the same on all of them.
_GROUP = re.compile(r"\[PG (?:ID \d+ PG GUID )?(\w{1,64})[^\]]{0,120}? Rank (\d{1,5})\]")
_ENQUEUED = re.compile(r"ast enqueued (?:NCCL )?work: (-?\d{1,12})")
_NO_WAIT = re.compile(r"dump signal|global timeout from another rank|attempting to dump|watchdog got stuck")
DEFAULT_GROUP = "0"


class Member(NamedTuple):
    """A rank in one process group."""

    group: str
    number: int | None  # within the group, where the line tells it
    enqueued: int  # its last collective


def member_in(line: str) -> Member | None:
    if not (enqueued := _ENQUEUED.search(line)):
        return None
    if group := _GROUP.search(line):
        return Member(group[1], int(group[2]), int(enqueued[1]))
    return Member(DEFAULT_GROUP, None, int(enqueued[1]))


def shows_no_wait(line: str) -> bool:
    """Whether a rank prints this line even if it waits for nobody. After one rank's timeout, all are told to dump."""
    return bool(_NO_WAIT.search(line)) and "this local rank" not in line
