"""What a log's lines tell of the ranks of a distributed program."""

import re

WORDS = (
    "ast enqueued",
    "MEMBER: ",
    "(local_rank: ",
    "exitcode  : ",
    "forcefully exiting via",
    "0 of 1",
    "0 out of 1",
)
MOST_RANKS = 1 << 14
_PREFIX = re.compile(
    r"\[rank(\d{1,5})\]|\[Rank (\d{1,5})\]| Rank (\d{1,5})\]|^ {0,4}(\d{1,5}): |^\[\d+,(\d{1,5})\]<std"
)
_ENQUEUED = re.compile(r"ast enqueued (?:NCCL )?work: (-?\d{1,12})")
_GROUP = re.compile(r"\[PG (?:ID )?(\d+)")
_REPORTED = re.compile(r"rank +: (\d{1,4}) \(local_rank: ")
_REPORTED_PID = re.compile(r"exitcode +: -?\d+ \(pid: (\d{1,9})\)")
_MEMBER = re.compile(r"MEMBER: (\d{1,5})/(\d{1,5})")
_ALONE = re.compile(r"(?i)\b(?:rank|process|proc|task|PE)\b\D{0,12} 0 (?:out )?of 1\b(?![.,]\d)")


def rank_of(line: str) -> int | None:
    """Who wrote it, by the prefix of PyTorch, `srun --label` or `mpirun --tag-output`."""
    found = _PREFIX.search(line[:200])
    return int(found[found.lastindex or 0]) if found else None


class Ranks:
    def __init__(self) -> None:
        self.waited: set[int] = set()  # those that gave up on a collective or lost a peer
        self.enqueued: dict[int, int] = {}  # the last collective of each, in the group of all ranks
        self.joined: set[int] = set()
        self.reported: dict[int, int | None] = {}  # those in torchrun's report, each with its process id
        self.killed_by_torchrun = False  # one did not end when told to, after another had failed
        self.size: int | None = None
        self.alone: list[str] = []  # the lines in which a process says that it is rank 0 of 1

    def take(self, line: str, count: int, *, is_complaint: bool) -> None:
        if _ALONE.search(line):
            self.alone = [*self.alone, *[line] * count][:MOST_RANKS]
        if member := _MEMBER.search(line):
            self.joined.add(int(member[1]) - 1)
            self.size = min(MOST_RANKS, int(member[2]))
        if reported := _REPORTED.search(line):
            self.reported.pop(int(reported[1]), None)
            self.reported[int(reported[1])] = None
        elif self.reported and (process := _REPORTED_PID.search(line)):  # the line after
            self.reported[next(reversed(self.reported))] = int(process[1])
        self.killed_by_torchrun |= "forcefully exiting via" in line
        if (rank := rank_of(line)) is None or rank >= MOST_RANKS:
            return
        if is_complaint:
            self.waited.add(rank)
        group = _GROUP.search(line)
        if (enqueued := _ENQUEUED.search(line)) and (not group or group[1] == "0"):
            self.enqueued[rank] = int(enqueued[1])
