"""The error lines of one log, in bounded memory."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from svigil.backend.config.logs import LogRule
from svigil.backend.logs.catalog import LOW_LEVEL, Rank, Rule
from svigil.backend.logs.rules import TRACEBACK, compiled, rule_for
from svigil.backend.model.findings import Cause, Finding
from svigil.backend.model.text import plain

# How many of a log's first and last findings are kept, besides the first and last of each kind.
FIRST = 100
LAST = 100
LONGEST_TRACEBACK = 1 << 16
_TRACEBACK = Rule(Cause.EXCEPTION, Rank.CRASH, ())
_UNFINISHED = Rule(Cause.EXCEPTION, Rank.PEER, ())  # a traceback with no last line, which may be only a launcher's
_ERROR = Rule(None, Rank.NOTE, ())
_BAR = re.compile(r".*(?:it/s|s/it)[^\]]*\](?=.*[A-Za-z]{4})")


class Mark(Struct, frozen=True, gc=False):
    finding: Finding
    rule: Rule
    raised: bool = False  # it ends a traceback
    chained: bool = False  # its traceback goes on from the one before

    @property
    def rank(self) -> Rank:
        return self.rule.rank

    @property
    def offset(self) -> int:
        return self.finding.offset

    @property
    def cause(self) -> Cause | None:
        return self.finding.cause


def mark_for(hit: Mapping[str, Any], path: str, users: Sequence[LogRule]) -> Mark | None:
    """What one of the probe's hits amounts to. Its `rule` is an index into the user's rules, then their `errors`."""
    line = hit["line"]
    lead = hit.get("lead")
    rule = _raised(line, lead) if lead else rule_for(line)
    if (index := hit.get("rule")) is not None:
        own = users[index] if index < len(users) else None
        rule = Rule(own.cause, Rank.USERS, (), advice=own.advice) if own else rule or _ERROR
    if not rule:
        return None
    if rule.cause is not Cause.NAN_LOSS and (bar := _BAR.match(line)):
        line = line[bar.end() :]  # it was written over the end of a progress bar
    chained = bool(lead) and bool(re.search(r"above exception|Original Traceback", " ".join(lead or ())))
    finding = Finding(rule.cause, plain(line.expandtabs(1).strip()), path, hit["offset"])
    return Mark(finding, rule, bool(lead), chained)


def _raised(line: str, lead: list[str]) -> Rule | None:
    *before, header = lead
    if compiled(LOW_LEVEL).search(header.partition(TRACEBACK)[0] + " "):
        return None
    if before and re.search(r"Exception ignored|Logging error|Error in atexit", before[-1]):
        return None  # Python says that it carried on
    if re.search(r"resource busy: .*\.nfs", line):
        return None  # multiprocessing could not tidy up a folder on NFS, which stops nothing
    rule = rule_for(line, raised=True)
    if not rule or not rule.cause:
        return _UNFINISHED if TRACEBACK in line else _TRACEBACK
    return Rule(rule.cause, Rank.CAUSE, ()) if rule.rank is Rank.HINT else rule


class Marks:
    def __init__(self) -> None:
        self.kept: tuple[Mark, ...] = ()  # in file order
        self.findings: tuple[Finding, ...] = ()
        self.last_nan = -1  # the offset, which is not kept as a finding unless it begins a streak
        self._dropped = 0

    @property
    def count(self) -> int:
        return len(self.kept) + self._dropped

    def add(self, marks: Iterable[Mark], repeats: int, sane_offset: int) -> None:
        """In any order, and perhaps again. The loss was last a number at `sane_offset`."""
        by_offset = {mark.offset: mark for mark in (*self.kept, *marks)}
        folded: list[Mark] = []
        diverged_at = None
        for offset in sorted(by_offset):
            mark = by_offset[offset]
            if mark.cause is Cause.NAN_LOSS:
                self.last_nan = max(self.last_nan, offset)
                # A loss that stays NaN is one finding, not one for each step.
                if diverged_at is not None and not diverged_at < sane_offset < offset:
                    continue
                diverged_at = offset
            elif folded and _continues(folded[-1], mark):
                earlier = folded.pop()
                explains = earlier.rank > mark.rank or earlier.rank is mark.rank is Rank.CAUSE
                best = earlier if explains and mark.chained else mark
                mark = structs.replace(best, chained=False)
            folded.append(mark)
        kept = _bounded(folded)
        self._dropped += repeats + len(folded) - len(kept)
        if kept != self.kept:
            self.kept = kept
            self.findings = tuple(mark.finding for mark in kept)


def _continues(earlier: Mark, mark: Mark) -> bool:
    unfinished = TRACEBACK in earlier.finding.line  # its last line had not been written when it was read
    same = (mark.chained and earlier.rank > Rank.NOTE) or (unfinished and mark.rank > Rank.NOTE)
    return same and mark.offset - earlier.offset < LONGEST_TRACEBACK


def _bounded(marks: list[Mark]) -> tuple[Mark, ...]:
    if len(marks) <= FIRST + LAST:
        return tuple(marks)
    lasts = {(mark.cause, mark.rank): mark for mark in marks}
    firsts = {(mark.cause, mark.rank): mark for mark in reversed(marks)}
    kept = {*marks[:FIRST], *marks[-LAST:], *firsts.values(), *lasts.values()}
    return tuple(mark for mark in marks if mark in kept)
