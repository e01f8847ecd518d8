"""What a log's lines tell of the ranks of a distributed program."""

import re

from svigil.backend.logs import watchdog
from svigil.backend.logs.prefixes import Writer, writer_of

WORDS = (
    *watchdog.WORDS,
    "MEMBER: ",
    "(local_rank: ",
    "exitcode  : ",
    "forcefully exiting via",
    "0 of 1",
    "0 out of 1",
)
MOST_RANKS = 1 << 14
_REPORTED = re.compile(r"rank +: (\d{1,4}) \(local_rank: ")
_REPORTED_PID = re.compile(r"exitcode +: -?\d+ \(pid: (\d{1,9})\)")
_MEMBER = re.compile(r"MEMBER: (\d{1,5})/(\d{1,5})")
_ALONE = re.compile(r"(?i)\b(?:rank|process|proc|task|PE)\b\D{0,12} 0 (?:out )?of 1\b(?![.,]\d)")


def rank_of(line: str) -> int | None:
    return writer_of(line).rank


class Ranks:
    def __init__(self) -> None:
        self.waited: set[int] = set()  # those that gave up on a collective or lost a peer
        self.groups: dict[str, dict[int, watchdog.Member]] = {}  # by process group and global rank
        self.waited_in: dict[int, str] = {}  # the group in which each rank gave up
        self.writers: dict[int, Writer] = {}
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
        writer = writer_of(line)
        if writer.rank is not None and writer.rank < MOST_RANKS and (is_complaint or not writer.is_label):
            self._take_from(writer.rank, writer, line, is_complaint=is_complaint)

    def _take_from(self, rank: int, writer: Writer, line: str, *, is_complaint: bool) -> None:
        self.writers[rank] = writer
        has_waited = is_complaint and not watchdog.shows_no_wait(line)
        if has_waited:
            self.waited.add(rank)
        if (member := watchdog.member_in(line)) and len(self.groups) < MOST_RANKS:
            self.groups.setdefault(member.group, {})[rank] = member
            if has_waited:
                self.waited_in.setdefault(rank, member.group)
