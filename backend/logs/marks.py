"""The error lines of one log, in bounded memory."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from svigil.backend.config.logs import LogRule
from svigil.backend.logs import blocks
from svigil.backend.logs.catalog import LAUNCHER, LOW_LEVEL, Block, Rule, Severity
from svigil.backend.logs.rules import compiled, rule_for
from svigil.backend.model.findings import Cause, Finding
from svigil.backend.model.text import plain
from svigil.backend.probe.logs import tracebacks

# How many of a log's first and last findings are kept, besides the first and last of each kind.
FIRST = 100
LAST = 100
_CRASH = Rule(Cause.EXCEPTION, Severity.CRASH, ())
_UNFINISHED = Rule(Cause.EXCEPTION, Severity.PEER, ())  # a traceback with no last line, which may be only a launcher's
_ERROR = Rule(None, Severity.NOTE, ())
# A traceback that ended its process begins in one of these. Hydra and others print theirs from further in.
_ENTRIES = ("", "<module>", "_run_module_as_main", "_bootstrap", "_wrap", "_run_code")
_REPORTS = re.compile(r"Error executing job|terminated with the following|Original Traceback|triggered an exception")
_MAY_HEAD = (Severity.NOTE, Severity.CRASH, Severity.CAUSE)
_HEADER = r":$|^\W*(?:(?:FATAL|[Ff]atal) )?(?:ERROR|Error|error)\W*[*=-]$"
_BAR = re.compile(r".*(?:it/s|s/it)[^\]]*\](?=.*[A-Za-z]{4})")


class Mark(Struct, frozen=True, gc=False):
    finding: Finding
    rule: Rule
    start: int  # the bytes of its whole block
    end: int
    raised: bool = False  # it ends a traceback
    caught: bool = False  # which the program printed itself
    entry: str = ""  # the name of the file that the traceback begins in
    of_worker: bool = False  # it ended a thread or a process that the program had started
    chained: bool = False  # its traceback goes on from the one before

    @property
    def severity(self) -> Severity:
        return self.rule.severity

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
    quote = _quote(hit, rule) if rule and "below" in hit else None
    if rule and quote:
        rule = _in_view_of(rule, quote.text, hit)
    if (index := hit.get("rule")) is not None:
        own = users[index] if index < len(users) else None
        rule = Rule(own.cause, Severity.USERS, (), advice=own.advice) if own else rule or _ERROR
    if not rule:
        return None
    end = hit["offset"] + len(line)
    if rule.cause is not Cause.NAN_LOSS and (bar := _BAR.match(line)):
        line = line[bar.end() :]  # it was written over the end of a progress bar
    if quote and index is None:
        prefix = compiled(LAUNCHER).match(line)  # which names the rank
        line = (prefix[0] if prefix else "") + quote.text
    finding = Finding(
        rule.cause,
        plain(line.expandtabs(1).strip()),
        path,
        hit["offset"],
        frame=plain(_place(*hit["frame"])) if hit.get("frame") else "",
        leads_to=quote.leads_to if quote else "",
    )
    led_up = " ".join(lead or ())
    return Mark(
        finding,
        rule,
        start=hit.get("start", hit["offset"]),
        end=quote.end if quote else end,
        raised=bool(lead),
        caught=hit.get("outermost", "") not in _ENTRIES and not _REPORTS.search(led_up),
        entry=hit.get("entry", "").rpartition("/")[2],
        of_worker=hit.get("outermost") in ("_bootstrap", "_bootstrap_inner"),
        chained=bool(re.search(r"above exception|Original Traceback", led_up)),
    )


def _place(file: str, line: str, function: str) -> str:
    return f"{file}:{line} in {function}" if function else f"{file}:{line}"


def _quote(hit: Mapping[str, Any], rule: Rule) -> blocks.Quote | None:
    is_header = rule.severity in _MAY_HEAD and compiled(_HEADER).search(hit["line"])
    block = rule.block or (Block.BELOW if is_header else None)
    return block and blocks.quote(block, (hit["offset"], hit["line"]), hit["above"], hit["below"])


def _in_view_of(rule: Rule, text: str, hit: Mapping[str, Any]) -> Rule | None:
    """The rule for a block, now that its message is known."""
    if rule.block is Block.RULE:
        return rule
    if (
        rule.block is Block.BOX
        and rule.severity is Severity.NOTE
        and blocks.is_warning_box((0, hit["line"]), hit["above"])
    ):
        return None
    told = rule_for(f"Error: {text}", raised=True)
    if told and told.severity is Severity.ECHO:
        return told
    if rule.severity is Severity.NOTE:
        return Rule(told.cause, Severity.HINT, (), block=rule.block) if told and _names_a_cause(told) else rule
    if told and _names_a_cause(told) and rule.cause in (Cause.EXCEPTION, Cause.NCCL):
        return Rule(
            told.cause, Severity.CAUSE if told.severity is Severity.HINT else told.severity, (), block=rule.block
        )
    return rule if rule.cause not in (Cause.EXCEPTION, Cause.NCCL) else structs.replace(_CRASH, block=rule.block)


def _names_a_cause(rule: Rule) -> bool:
    return rule.cause not in (None, Cause.EXCEPTION) and not rule.block


def _raised(line: str, lead: list[str]) -> Rule | None:
    *before, header = lead
    if compiled(LOW_LEVEL).search(header.partition(tracebacks.HEADER)[0] + " "):
        return None
    if before and re.search(r"Exception ignored|Logging error|Error in atexit", before[-1]):
        return None  # Python says that it carried on
    if re.search(r"resource busy: .*\.nfs", line):
        return None  # multiprocessing could not tidy up a folder on NFS, which stops nothing
    rule = rule_for(line, raised=True)
    if not rule or not rule.cause:
        return _UNFINISHED if tracebacks.HEADER in line else _CRASH
    return Rule(rule.cause, Severity.CAUSE, ()) if rule.severity is Severity.HINT else rule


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
                explains = earlier.severity > mark.severity or earlier.severity is mark.severity is Severity.CAUSE
                wraps = "Error: Caught " in earlier.finding.line  # PyTorch's word for what a worker raised
                best = earlier if explains and mark.chained and not wraps else mark
                mark = structs.replace(mark, finding=best.finding, rule=best.rule, chained=False, start=earlier.start)
            folded.append(mark)
        kept = _bounded(folded)
        self._dropped += repeats + len(folded) - len(kept)
        if kept != self.kept:
            self.kept = kept
            self.findings = tuple(mark.finding for mark in kept)


def _continues(earlier: Mark, mark: Mark) -> bool:
    unfinished = tracebacks.HEADER in earlier.finding.line  # its last line had not been written when it was read
    same = (mark.chained and earlier.severity > Severity.NOTE) or (unfinished and mark.severity > Severity.NOTE)
    return same and mark.offset - earlier.offset < tracebacks.LONGEST


def _bounded(marks: list[Mark]) -> tuple[Mark, ...]:
    if len(marks) <= FIRST + LAST:
        return tuple(marks)
    lasts = {(mark.cause, mark.severity): mark for mark in marks}
    firsts = {(mark.cause, mark.severity): mark for mark in reversed(marks)}
    kept = {*marks[:FIRST], *marks[-LAST:], *firsts.values(), *lasts.values()}
    return tuple(mark for mark in marks if mark in kept)
