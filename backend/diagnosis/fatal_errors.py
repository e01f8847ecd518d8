"""Which of a log's errors the run did not outlive. Pure."""

import math
import re
from collections.abc import Sequence

from svigil.backend.logs.catalog import Block, Severity
from svigil.backend.logs.log import Log
from svigil.backend.logs.marks import Mark
from svigil.backend.logs.progress.tick import Role
from svigil.backend.logs.ranks import rank_of
from svigil.backend.model.findings import Cause
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.logs.loglines import STEPD

BUFFER = 8192  # a program's buffered output can land this far behind the error that killed it
AFTERMATH = 1 << 18  # and the other ranks' complaints this far
NEAR = 2000  # bytes between an error and the report of failure that it explains
APART = 6000  # bytes of ordinary lines that end a burst of errors
# These speak at the end of healthy jobs too.
_BYSTANDERS = re.compile(rf"wandb|{STEPD}|NCCL WARN|\.bashrc|PMIX|UCX|[Ee]pilog")
_GRAVE = re.compile(r"FATAL|CRITICAL|[Ff]atal|internal error|BAD NEWS")
# A script goes on after a failed copy. R says "Execution halted" if it does not go on.
_OFTEN_OUTLIVED = re.compile(r"(?:cp|mkdir|ln|tar|rsync|cat|tail|head): |Error in .* : ")
_SUCCESS = re.compile(
    r"(?i)successfully|without errors|(?:training|run|simulation|analysis) (?:complete|finished|done)|JOB DONE"
    r"|normal (?:termination|end)|\ball .{0,30}(?:done|complete|processed)"
)


def standing(logs: Sequence[Log], task: Task | None = None, *, failed: bool = False) -> list[Mark]:
    """Of this attempt, in each log's order. `failed`: it is known to have, so even weak signs are kept."""
    moved_at = max((loop.reached_at or 0 for log in logs if (loop := log.progress.main)), default=0)
    phase = Phase.FAILED if failed else Phase.RUNNING if task and task.executing else None
    found = []
    for log in logs:
        left_behind = not failed and moved_at > (log.changed_at or 0) + MINUTE  # stdout went on after stderr's error
        marks = _last_burst(_this_attempts(_errors(log), task), log)
        marks = _with_failed_rule([mark for mark in marks if not _outlived(mark, marks, log, phase)], marks, log)
        if log.ranks.killed_by_torchrun:
            marks = [mark for mark in marks if mark.severity is not Severity.KILL]
        found += _before_the_end([mark for mark in marks if not left_behind or mark.cause is Cause.NAN_LOSS])
    return found


def explains(mark: Mark, report: Mark) -> bool:
    """Whether a weak sign stands beside a report of failure that gives no reason of its own."""
    if not (is_report(report) and mark.finding.path == report.finding.path) or is_report(mark):
        return False
    if mark.severity is Severity.HINT:
        return -NEAR / 2 < report.start - mark.end < NEAR
    return mark.severity is Severity.NOTE and -1 <= report.start - mark.end < NEAR and _is_last_word(mark)


def is_report(mark: Mark) -> bool:
    """A launcher's word that something failed, or an abort."""
    if mark.severity is Severity.PEER:
        return mark.cause is Cause.EXCEPTION and not mark.raised
    return (mark.severity is Severity.ECHO and mark.cause is Cause.EXCEPTION) or (
        mark.severity is Severity.HINT and mark.rule.block is Block.ABORT
    )


def _errors(log: Log) -> list[Mark]:
    """Without the CUDA errors that a program quotes as its reason for using the CPU."""
    warnings = [mark.offset for mark in log.marks.kept if mark.severity is Severity.WARNING]
    return [
        mark
        for mark in log.marks.kept
        if mark.severity is not Severity.WARNING
        and not (
            mark.cause is Cause.CUDA_ERROR and not mark.raised and any(abs(mark.offset - at) < 500 for at in warnings)
        )
    ]


def _this_attempts(marks: Sequence[Mark], task: Task | None) -> Sequence[Mark]:
    """In a log that is appended to, Slurm's notice that the job is over may be about an earlier run."""
    ends = [
        index for index, mark in enumerate(marks) if mark.severity >= Severity.STOP and "*** JOB " in mark.finding.line
    ]
    went_on = task and (task.executing or task.phase is Phase.COMPLETED or (task.exited_with_error and task.restarts))
    if ends and not went_on:
        ends.pop()
    return marks[ends[-1] + 1 :] if ends else marks


def _last_burst(marks: Sequence[Mark], log: Log) -> Sequence[Mark]:
    """The errors that belong with the program's last own one. A loss that stays NaN belongs with any."""
    serious = [mark for mark in marks if mark.severity > Severity.NOTE and mark.cause is not Cause.NAN_LOSS]
    own = [index for index, mark in enumerate(serious) if Severity.CRASH <= mark.severity < Severity.STOP]
    for index in range(own[-1] if own else 0, 0, -1):
        earlier = serious[index - 1]
        if _are_apart(earlier, serious[index], serious[own[-1]], log):
            return [mark for mark in marks if mark.offset > earlier.offset or mark.cause is Cause.NAN_LOSS]
    return marks


def _are_apart(earlier: Mark, later: Mark, last: Mark, log: Log) -> bool:
    ranks = {rank_of(earlier.finding.line), rank_of(last.finding.line)}
    between = range(earlier.end, later.start)
    loop = log.progress.main
    if len(ranks - {None}) > 1:  # one rank may write much, and take a last step, before it learns of another's death
        return len(between) > AFTERMATH or bool(loop and loop.worked_at - BUFFER in between)
    if loop and loop.moves and loop.worked_at in between:
        return True
    # The next command of a script may open as the first did, and then miss its output.
    return len(between) > APART or (log.openings.latest in between and last.cause is not Cause.MISSING_FILE)


def _with_failed_rule(kept: list[Mark], marks: Sequence[Mark], log: Log) -> list[Mark]:
    """A workflow finishes its other rules after one has failed, and only then gives up."""
    loop = log.progress.main
    rules = [mark for mark in marks if mark.rule.block is Block.RULE]
    if not (loop and loop.role is Role.WORKFLOW and rules and any(map(is_report, kept))):
        return kept
    first = next(mark for mark in rules if mark.finding.line == rules[-1].finding.line)  # it is told again at the end
    return [mark for mark in marks if mark in kept or 0 <= first.start - mark.end < NEAR or mark is first]


def _before_the_end(marks: list[Mark]) -> list[Mark]:
    """Without what only follows from the job's being ended."""
    exited = min((mark.offset for mark in marks if "Exited with exit code" in mark.finding.line), default=math.inf)
    marks = [
        mark for mark in marks if mark.severity is not Severity.KILL or mark.offset < exited
    ]  # srun kills the other tasks
    for index, mark in enumerate(marks):
        if mark.severity >= Severity.STOP or mark.cause is Cause.CANCELLED:
            most = Severity.USERS if mark.severity >= Severity.STOP else Severity.KILL
            return marks[: index + 1] + [later for later in marks[index + 1 :] if later.severity > most]
    return marks


def _outlived(mark: Mark, marks: Sequence[Mark], log: Log, phase: Phase | None) -> bool:
    """Whether the run went on after the error."""
    loop = log.progress.main
    if mark.cause is Cause.NAN_LOSS:
        reported = loop and not all(map(math.isfinite, loop.metrics.values()))
        passing = loop and not reported and loop.moved_offset > log.marks.last_nan + BUFFER
        return bool(log.progress.sane_offset >= mark.offset or passing)
    moved_on = loop.moved_offset - mark.offset if loop and (loop.moves or mark.severity <= Severity.HINT) else 0
    if moved_on > BUFFER:
        return True
    if phase is Phase.FAILED:
        return False
    if (
        mark.severity in (Severity.NOTE, Severity.HINT)
        and moved_on <= 0
        and any(explains(mark, other) for other in marks)
    ):
        return False
    if mark.severity is Severity.NOTE:
        return moved_on > 0 or not _is_last_word(mark) or _went_on_writing(mark, log)
    last = next(each for each in reversed(marks) if each.severity > Severity.NOTE)
    is_followed = moved_on > 0 and mark.severity < Severity.STOP  # other steps can outlast Slurm's notice
    if is_followed and (mark.severity is Severity.HINT or phase is Phase.RUNNING or _worked_after(mark, last, log)):
        return True
    # With no progress to go by: it went on to write other things.
    if phase is Phase.RUNNING and (log.changed_at or 0) > (log.erred_at or 0) + 2 * MINUTE:
        return True
    if mark.severity is Severity.HINT:
        return _went_on_writing(mark, log)
    return log.size - last.end > (AFTERMATH if loop or mark.severity is Severity.PEER else 4 * BUFFER)


def _worked_after(mark: Mark, last: Mark, log: Log) -> bool:
    """Whether the steps after an error were taken after it. They may be buffered lines that came out at the exit."""
    loop = log.progress.main
    assert loop
    if loop.tick.loop.startswith("bar") and loop.moved_offset > mark.offset + 256:
        return True
    if loop.worked_at < mark.offset:
        return False
    if mark.caught or mark.offset < log.openings.latest < loop.worked_at:
        return True
    # Steps before it that fill no buffer were written at once.
    is_unbuffered = 0 < mark.start - loop.first_offset < BUFFER / 2 and rank_of(mark.finding.line) is None
    return is_unbuffered or (last.offset < loop.moved_offset and (loop.finished or not mark.raised))


def _is_last_word(mark: Mark) -> bool:
    return not _BYSTANDERS.search(mark.finding.line)


def _went_on_writing(mark: Mark, log: Log) -> bool:
    """A weak sign counts only at the end of a log, where a site's epilogue may still follow it."""
    line = mark.finding.line
    if _OFTEN_OUTLIVED.match(line):
        allowance = 4
    elif mark.rule.block or _GRAVE.search(line):
        allowance = NEAR
    else:
        allowance = 1000 if mark.severity is Severity.HINT else 300
    if log.size - mark.end > allowance:
        return True
    after = []
    room = log.size - mark.end
    for line in reversed(log.last_lines):
        if (room := room - len(line) - 1) >= 0:
            after.append(line)
    return any(map(_SUCCESS.search, after))
