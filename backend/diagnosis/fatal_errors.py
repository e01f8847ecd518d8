"""Finds the errors in a task's logs that its program did not go on from. Pure.

Facts come first: which attempt and which command wrote a line, and whether a launcher reported a death after it.
Only then does it count what else the log holds after the error.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from svigil.backend.diagnosis.own_lines import is_about_preparation, program_lines, was_outlived_by_the_script
from svigil.backend.logs.catalog import Block, Severity
from svigil.backend.logs.log import Log
from svigil.backend.logs.marks import Mark
from svigil.backend.logs.progress.tick import Purpose
from svigil.backend.logs.ranks import rank_of
from svigil.backend.model.findings import Cause
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.setup import Flow
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.logs.loglines import STEPD

BUFFER = 8192  # a program's buffered output can land this many bytes behind the error that killed it
NEAR = 2000  # bytes between an error and the report of failure that it explains
MANY_RANKS = 32  # whose last output may follow the error of one of them, a buffer each
MESSAGE_LINES = 6  # that may follow a program's last error line, to explain it
# These speak at the end of healthy jobs too.
_BYSTANDERS = re.compile(rf"wandb|{STEPD}|NCCL WARN|\.bashrc|PMIX|UCX|[Ee]pilog")
_GRAVE = re.compile(r"FATAL|CRITICAL|[Ff]atal|internal error|BAD NEWS")
# A script goes on after a failed copy. R says "Execution halted" if it does not go on.
_OFTEN_OUTLIVED = re.compile(r"(?:cp|mkdir|ln|tar|rsync|cat|tail|head): |Error in .* : ")
_SUCCESS = re.compile(
    r"(?i)successfully|without errors|(?:training|run|simulation|analysis) (?:complete|finished|done)|JOB DONE"
    r"|normal (?:termination|end)|\ball .{0,30}(?:done|complete|processed)"
)
_OF_A_CHORE = re.compile(r"(?:cp|mkdir|ln|tar|rsync|cat|tail|head|scp|gzip|touch): ")
_RANK_DIED = re.compile(r"srun: error: \S+ tasks? [\d,-]+: (?!Terminated|Force|Timed out)")


def fatal_errors(logs: Sequence[Log], task: Task | None = None, *, failed: bool = False) -> list[Mark]:
    """Return them in each log's order. If the program is known to have `failed`, weak signs are kept too."""
    flow = task.setup.flow if task else Flow()
    moved_at = max((loop.reached_at or 0 for log in logs if (loop := log.progress.main)), default=0)
    phase = Phase.FAILED if failed else Phase.RUNNING if task and task.executing else None
    found = []
    for log in logs:
        left_behind = not failed and moved_at > (log.changed_at or 0) + MINUTE  # stdout went on after stderr's error
        marks = _last_burst(errors_of(log, task), log)
        deaths = _rank_deaths(marks, log, phase)
        kept = [mark for mark in marks if mark in deaths or not _outlived(mark, marks, log, phase, flow)]
        marks = _with_failed_rule(_with_what_halted_r(kept, marks), marks, log)
        if log.ranks.killed_by_torchrun:
            marks = [mark for mark in marks if mark.severity is not Severity.KILL]
        found += _before_the_end([mark for mark in marks if not left_behind or mark.cause is Cause.NAN_LOSS])
    return found


def errors_of(log: Log, task: Task | None) -> Sequence[Mark]:
    """Return the errors of this attempt's programs, whether or not they went on from them."""
    flow = task.setup.flow if task else Flow()
    # Neither a step nor a script that exited with 0 has failed of a copy or the like.
    is_about_a_program = bool(task and flow.programs and (task.step is not None or task.phase is Phase.COMPLETED))
    warnings = [mark.offset for mark in log.marks.kept if mark.severity is Severity.WARNING]

    def is_an_error(mark: Mark) -> bool:
        if mark.cause is Cause.CUDA_ERROR and not mark.raised and any(abs(mark.offset - at) < 500 for at in warnings):
            return False  # the program quotes it as its reason for using the CPU
        if is_about_a_program and _OF_A_CHORE.match(mark.finding.line):
            return False
        if mark.severity < Severity.USERS and is_about_preparation(mark, flow):
            return not was_outlived_by_the_script(mark.finding.line, flow) and (
                flow.programs > 0 or _is_in_tail(mark, log)
            )
        return mark.severity is not Severity.WARNING

    return _this_attempts([*filter(is_an_error, log.marks.kept)], task)


def explains(mark: Mark, report: Mark) -> bool:
    """Whether a weak sign stands beside a report of failure that gives no reason of its own."""
    if not (is_report(report) and mark.finding.path == report.finding.path) or is_report(mark):
        return False
    if mark.severity is Severity.HINT:
        return -NEAR / 2 < report.start - mark.end < NEAR
    is_before = -1 <= report.start - mark.end < NEAR
    return mark.severity is Severity.NOTE and is_before and not _BYSTANDERS.search(mark.finding.line)


def is_report(mark: Mark) -> bool:
    """Whether it is an abort, or a launcher's word that something failed."""
    if mark.severity is Severity.PEER:
        return mark.cause is Cause.EXCEPTION and not mark.raised
    return (mark.severity is Severity.ECHO and mark.cause is Cause.EXCEPTION) or (
        mark.severity is Severity.HINT and mark.rule.block is Block.ABORT
    )


def reports_a_dead_rank(mark: Mark) -> bool:
    return bool(_RANK_DIED.search(mark.finding.line))


def ended_with(mark: Mark, report: Mark) -> bool:
    """Whether an error belongs to a report of a death. A launcher may pass on either of them first."""
    if mark.severity >= Severity.PEER and mark.cause is not Cause.NAN_LOSS and not mark.caught:
        return abs(report.start - mark.end) < 2 * BUFFER
    return mark is report or (mark.cause is not Cause.CANCELLED and explains(mark, report))


def _this_attempts(marks: Sequence[Mark], task: Task | None) -> Sequence[Mark]:
    """In a log that is appended to, Slurm's notice that the job is over may be about an earlier run."""
    ends = [n for n, mark in enumerate(marks) if mark.severity >= Severity.STOP and "*** JOB " in mark.finding.line]
    went_on = task and (task.executing or task.phase is Phase.COMPLETED or (task.exited_with_error and task.restarts))
    if ends and not went_on:
        ends.pop()
    return marks[ends[-1] + 1 :] if ends else marks


def _last_burst(marks: Sequence[Mark], log: Log) -> Sequence[Mark]:
    """Return the errors that belong with the program's last own one. A loss that stays NaN belongs with any."""
    serious = [mark for mark in marks if mark.severity > Severity.NOTE and mark.cause is not Cause.NAN_LOSS]
    own = [index for index, mark in enumerate(serious) if Severity.CRASH <= mark.severity < Severity.STOP]
    for index in range(own[-1] if own else 0, 0, -1):
        earlier = serious[index - 1]
        if _are_apart(earlier, serious[index], serious[own[-1]], log):
            return [mark for mark in marks if mark.offset > earlier.offset or mark.cause is Cause.NAN_LOSS]
    return marks


def _are_apart(earlier: Mark, later: Mark, last: Mark, log: Log) -> bool:
    """Whether the program did other work between two errors."""
    ranks = {rank_of(earlier.finding.line), rank_of(last.finding.line)}
    between = range(earlier.end, later.start)
    loop = log.progress.main
    if len(ranks - {None}) > 1:  # one rank may write much, and take a last step, before it learns of another's death
        return len(between) > MANY_RANKS * BUFFER or bool(loop and loop.worked_at - BUFFER in between)
    if loop and loop.moves and loop.worked_at in between:
        return True
    # The next command of a script may open as the first did, and then miss its output.
    return len(between) > BUFFER or (log.openings.latest in between and last.cause is not Cause.MISSING_FILE)


def _with_what_halted_r(kept: list[Mark], marks: Sequence[Mark]) -> list[Mark]:
    """R halts at once, so any steps after that error are those of another process that writes to the log."""
    halts = {mark for mark in kept if mark.finding.line.startswith("Execution halted")}
    errors = {mark for mark, following in pairwise(marks) if following in halts and explains(mark, following)}
    wanted = errors.union(kept)
    return [mark for mark in marks if mark in wanted]


def _with_failed_rule(kept: list[Mark], marks: Sequence[Mark], log: Log) -> list[Mark]:
    """A workflow finishes its other rules after one has failed, and only then gives up."""
    loop = log.progress.main
    rules = [mark for mark in marks if mark.rule.block is Block.RULE]
    if not (loop and loop.purpose is Purpose.WORKFLOW and rules and any(map(is_report, kept))):
        return kept
    first = next(mark for mark in rules if mark.finding.line == rules[-1].finding.line)  # it is told again at the end
    return [mark for mark in marks if mark in kept or 0 <= first.start - mark.end < NEAR or mark is first]


def _before_the_end(marks: list[Mark]) -> list[Mark]:
    """Leave out what only follows from the job's being ended."""
    exited = min((mark.offset for mark in marks if "Exited with exit code" in mark.finding.line), default=math.inf)
    # Once one task has exited with an error, srun kills the others.
    marks = [mark for mark in marks if mark.severity is not Severity.KILL or mark.offset < exited]
    for index, mark in enumerate(marks):
        if mark.severity >= Severity.STOP or mark.cause is Cause.CANCELLED:
            most = Severity.USERS if mark.severity >= Severity.STOP else Severity.KILL
            return marks[: index + 1] + [later for later in marks[index + 1 :] if later.severity > most]
    return marks


def _rank_deaths(marks: Sequence[Mark], log: Log, phase: Phase | None) -> set[Mark]:
    """Return the errors that ended a rank. The other ranks' work after them says nothing of that rank."""
    loop = log.progress.main
    # Unless it is known to have failed, a run that began after them has taken their place.
    since = 0 if phase is Phase.FAILED else max(loop.began_again_at if loop else 0, log.openings.latest)
    reports = [] if phase is Phase.RUNNING else [*filter(reports_a_dead_rank, marks)]
    return {mark for mark in marks if mark.offset >= since and any(ended_with(mark, each) for each in reports)}


def _outlived(mark: Mark, marks: Sequence[Mark], log: Log, phase: Phase | None, flow: Flow) -> bool:
    """Whether the program went on after the error."""
    loop = log.progress.main
    if mark.cause is Cause.NAN_LOSS:
        reported = loop and not all(map(math.isfinite, loop.metrics.values()))
        passing = loop and not reported and loop.moved_offset > log.marks.last_nan + BUFFER
        ended_so = flow.runs_several and any(
            run.diverged and mark.offset < run.end for run in log.progress.earlier_runs
        )
        return bool(log.progress.sane_offset >= mark.offset or passing) and not ended_so
    is_weak = mark.severity in (Severity.NOTE, Severity.HINT)
    moved_on = loop.moved_offset - mark.offset if loop and (loop.moves or mark.severity <= Severity.HINT) else 0
    if moved_on > BUFFER:
        return True
    if phase is Phase.FAILED:
        return is_weak and moved_on > 0 and bool(loop and loop.moves > 1 and loop.worked_at > mark.offset)
    if is_weak:
        if moved_on > 0 or not any(explains(mark, other) for other in marks):
            return moved_on > 0 or _is_stale(log, phase) or not _is_last_word(mark, log, flow)
        return False
    last = next(each for each in reversed(marks) if each.severity > Severity.NOTE)
    is_followed = moved_on > 0 and mark.severity < Severity.STOP  # other steps can outlast Slurm's notice
    if is_followed and (phase is Phase.RUNNING or _worked_after(mark, last, log)):
        return True
    buffers = MANY_RANKS if loop or mark.severity is Severity.PEER else 4
    return _is_stale(log, phase) or log.size - last.end > buffers * BUFFER


def _is_stale(log: Log, phase: Phase | None) -> bool:
    """Whether a running task has gone on writing for minutes since its last error."""
    return phase is Phase.RUNNING and (log.changed_at or 0) > (log.erred_at or 0) + 2 * MINUTE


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
    return is_unbuffered or (last.offset < loop.moved_offset and (loop.ends_lap or not mark.raised))


def _is_in_tail(mark: Mark, log: Log) -> bool:
    return bool(log.tail) and mark.end >= log.tail[0][0]


def _is_last_word(mark: Mark, log: Log, flow: Flow) -> bool:
    """Whether the program said no more after a weak sign than the rest of that message."""
    line = mark.finding.line
    if not _is_in_tail(mark, log) or (mark.severity is Severity.NOTE and _BYSTANDERS.search(line)):
        return False
    if _OFTEN_OUTLIVED.match(line):
        return log.tail[-1][0] < mark.end
    after = [text for offset, text in program_lines(log, flow) if offset > mark.end]
    is_grave = mark.rule.block or mark.severity is Severity.HINT or _GRAVE.search(line)
    return len(after) <= MESSAGE_LINES * (4 if is_grave else 1) and not any(map(_SUCCESS.search, after))
