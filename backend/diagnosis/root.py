"""Weighs a task's error lines and Slurm's record against each other. Pure."""

import math
import posixpath
import re
import signal
from collections.abc import Sequence

from svigil.backend.diagnosis import causes
from svigil.backend.logs.catalog import KILLED, Rank
from svigil.backend.logs.log import Log
from svigil.backend.logs.marks import Mark
from svigil.backend.model.findings import Cause, Detail, Diagnosis
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.text import plain
from svigil.backend.model.units import MINUTE, format_duration, format_size

BUFFER = 8192  # a program's buffered output can land this far behind the error that killed it
AFTERMATH = 1 << 18  # and the other ranks' complaints this far
_STATES = {
    "OUT_OF_MEMORY": Cause.HOST_OOM,
    "TIMEOUT": Cause.TIME_LIMIT,
    "DEADLINE": Cause.TIME_LIMIT,
    "CANCELLED": Cause.CANCELLED,
    "PREEMPTED": Cause.PREEMPTED,
    "NODE_FAIL": Cause.NODE_FAILURE,
    "BOOT_FAIL": Cause.NODE_FAILURE,
}
_SIGNALS = {11: Cause.SEGFAULT, 7: Cause.SEGFAULT}
_LAUNCH_FAILED = 53  # the signal that Slurm records when it cannot open a job's log
_LAST_WORD = re.compile(r"^(?!.*(?:wandb|slurmstepd)).*(?:ERROR|FATAL|CRITICAL|[Ff]atal|Error|Permission denied)")
_HARDWARE = re.compile(r"ECC|NVLink|fallen off|busy or unavailable|launch failure|unknown error|driver init")


def diagnose_logs(logs: Sequence[Log]) -> Diagnosis | None:
    """From the logs alone, with no word of how the job ended or whether it has."""
    return _told(_root(_standing(logs)))


def diagnose(task: Task, logs: Sequence[Log] = (), earlier: Sequence[Task] = ()) -> Diagnosis | None:
    """`earlier` are the task's previous attempts. With no logs, this is what Slurm's record alone can tell."""
    said = _STATES.get(task.state)
    marks = _standing(logs, task)
    if task.phase in (Phase.RUNNING, Phase.COMPLETED):
        return _while_slurm_is_content(task, _root([mark for mark in marks if mark.rank >= Rank.PEER]))
    if said:
        return _when_slurm_ended_it(task, said, marks, earlier)
    if task.phase is not Phase.FAILED:
        return _told(_root(marks))
    # It did fail, so a weak sign is worth more than none.
    root = _root(marks) or _root(_standing(logs, task, failed=True))
    recorded = _recorded(task, logs)
    if not root or root.cause is Cause.CANCELLED:
        return recorded
    return _told(root) if root.rank >= Rank.KILL or recorded.cause in (Cause.EXCEPTION, root.cause) else recorded


def failed_by_itself(task: Task, logs: Sequence[Log]) -> bool:
    """Whether the logs show an error that no signal from outside explains."""
    return any(Rank.CRASH <= mark.rank < Rank.STOP for mark in _standing(logs, task))


def _while_slurm_is_content(task: Task, root: Mark | None) -> Diagnosis | None:
    if root and root.cause is Cause.CANCELLED:
        return None  # a step that the script ended
    if root and task.phase is Phase.COMPLETED and root.cause is not Cause.NAN_LOSS:
        return _told(root, " " + causes.EXITED_ZERO)
    return _told(root)


def _when_slurm_ended_it(task: Task, said: Cause, marks: list[Mark], earlier: Sequence[Task]) -> Diagnosis | None:
    notice = next((mark for mark in reversed(marks) if mark.cause is said and mark.rank >= Rank.STOP), None)
    root = _root(marks)
    if root and said in (Cause.TIME_LIMIT, Cause.CANCELLED) and root.rank >= Rank.PEER:
        # It hung after an error until it was ended; or a step was "cancelled" by its job's time limit.
        stopped_in_time = root.cause is not Cause.NAN_LOSS and (root.rank < Rank.STOP or said is Cause.CANCELLED)
        if stopped_in_time:
            return _told(root)
    again = said is Cause.TIME_LIMIT and any(attempt.timed_out for attempt in earlier)
    advice = causes.TIMED_OUT_AGAIN if again else causes.MEANINGS[said].advice
    return Diagnosis(said, notice.finding.line if notice else _record(task), advice, notice.finding if notice else None)


def _recorded(task: Task, logs: Sequence[Log]) -> Diagnosis:
    """Why it failed, by its exit code and signal."""
    if task.signal == _LAUNCH_FAILED or (task.reason == "JobLaunchFailure" and all(log.missing for log in logs)):
        path = next((log.path for log in logs if log.missing), task.stdout)
        where = f"in {plain(posixpath.dirname(path))}" if path else "file"
        return Diagnosis(Cause.MISSING_FILE, f"Slurm could not create its log {where}", causes.NO_LOG_FOLDER)
    code = task.exit_code or 0
    if (task.signal or code - 128) == signal.SIGKILL:
        return Diagnosis(Cause.EXCEPTION, _record(task), KILLED, detail=Detail.KILLED)
    cause = _SIGNALS.get(task.signal or code - 128) or (Cause.MISSING_MODULE if code == 127 else Cause.EXCEPTION)
    advice = causes.SILENT_FAILURE if cause is Cause.EXCEPTION and logs else causes.MEANINGS[cause].advice
    return Diagnosis(cause, _record(task), advice)


def _record(task: Task) -> str:
    if task.timed_out and task.time_limit:
        detail = f" at its limit of {format_duration(task.time_limit)}"
    elif task.out_of_memory and task.memory:
        detail = f" with {format_size(task.memory)}"
    elif task.state in _STATES:
        detail = f" on {plain(task.nodes)}" if task.lost_node and task.nodes else ""
    elif task.signal:
        known = task.signal in signal.valid_signals() and task.signal < 32
        detail = f" on signal {task.signal}" + (f" ({signal.Signals(task.signal).name})" if known else "")
    else:
        detail = f" with exit code {task.exit_code}" if task.exit_code else ""
    return f"Slurm recorded {task.state}{detail}"


def _standing(logs: Sequence[Log], task: Task | None = None, *, failed: bool = False) -> list[Mark]:
    """The marks of this attempt that the run did not outlive."""
    moved_at = max((loop.reached_at or 0 for log in logs if (loop := log.progress.main)), default=0)
    phase = Phase.FAILED if failed else Phase.RUNNING if task and task.executing else None
    standing = []
    for log in logs:
        left_behind = not failed and moved_at > (log.changed_at or 0) + MINUTE  # stdout went on after stderr's error
        marks = _this_attempts(log.marks.kept, task) if task else log.marks.kept
        marks = [mark for mark in marks if not _outlived(mark, log, phase)]
        if log.ranks.killed_by_torchrun:
            marks = [mark for mark in marks if mark.rank is not Rank.KILL]
        standing += _before_the_end([mark for mark in marks if not left_behind or mark.cause is Cause.NAN_LOSS])
    return standing


def _this_attempts(marks: Sequence[Mark], task: Task) -> Sequence[Mark]:
    """In a log that is appended to, Slurm's notice that the job is over may be about an earlier run."""
    ends = [index for index, mark in enumerate(marks) if mark.rank >= Rank.STOP and "*** JOB " in mark.finding.line]
    if (
        ends
        and not task.executing
        and task.phase is not Phase.COMPLETED
        and not (task.exited_with_error and task.restarts)
    ):
        ends.pop()
    return marks[ends[-1] + 1 :] if ends else marks


def _before_the_end(marks: list[Mark]) -> list[Mark]:
    """Without what only follows from the job's being ended."""
    exited = min((mark.offset for mark in marks if "Exited with exit code" in mark.finding.line), default=math.inf)
    marks = [mark for mark in marks if mark.rank is not Rank.KILL or mark.offset < exited]  # srun kills the other tasks
    for index, mark in enumerate(marks):
        if mark.rank >= Rank.STOP or mark.cause is Cause.CANCELLED:
            most = Rank.USERS if mark.rank >= Rank.STOP else Rank.KILL
            return marks[: index + 1] + [later for later in marks[index + 1 :] if later.rank > most]
    return marks


def _outlived(mark: Mark, log: Log, phase: Phase | None) -> bool:
    """Whether the run went on after the line. `phase` is FAILED to keep even weak signs."""
    loop = log.progress.main
    if mark.cause is Cause.NAN_LOSS:
        reported = loop and not all(map(math.isfinite, loop.metrics.values()))
        passing = loop and not reported and loop.moved_offset > log.marks.last_nan + BUFFER
        return bool(log.progress.sane_offset >= mark.offset or passing)
    moved_on = loop.moved_offset - mark.offset if loop and (loop.moves or mark.rank <= Rank.HINT) else 0
    if phase is Phase.FAILED:
        return moved_on > BUFFER
    after = log.size - mark.offset - len(mark.finding.line)
    if mark.rank is Rank.NOTE:  # unless it is the program's last word
        return moved_on > 0 or after > 200 or not _LAST_WORD.search(mark.finding.line)
    if moved_on > BUFFER:
        return True
    last = next(each for each in reversed(log.marks.kept) if each.rank > Rank.NOTE)
    if loop and moved_on > 0 and mark.rank < Rank.STOP:  # other steps can outlast Slurm's notice
        unbuffered = loop.tick.loop.startswith("bar") and moved_on > 256
        recovered = last.offset < loop.moved_offset and (loop.finished or not mark.raised)
        if unbuffered or recovered or mark.rank is Rank.HINT or phase is Phase.RUNNING:
            return True
    # With no progress to go by: it went on to write other things.
    if phase is Phase.RUNNING and (log.changed_at or 0) > (log.erred_at or 0) + 2 * MINUTE:
        return True
    if mark.rank is Rank.HINT:
        return after > 1000 and not any(_explains(mark, other) for other in log.marks.kept)
    return log.size - last.offset > (AFTERMATH if loop or mark.rank is Rank.PEER else 4 * BUFFER)


def _explains(hint: Mark, report: Mark) -> bool:
    """Whether a hint stands beside a report of failure that gives no reason of its own."""
    distance = hint.offset - report.offset
    near = -300 < distance < 2000 if report.rule.heading else report.rank is Rank.ECHO and abs(distance) < 1000
    return near and hint.rank is Rank.HINT and hint.finding.path == report.finding.path


def _root(marks: Sequence[Mark]) -> Mark | None:
    """The weightiest, and of those the first: what comes later is mostly its echo."""
    best = max(marks, key=lambda mark: (mark.rank, mark.cause in (Cause.GPU_OOM, Cause.NCCL)), default=None)
    if best and best.rank is Rank.NOTE:
        return marks[-1]
    if best and best.rank is Rank.STOP:
        fatal = [mark for mark in marks if Rank.PEER <= mark.rank < Rank.STOP and mark.cause is not Cause.NAN_LOSS]
        # A job that hangs after an error writes little more.
        hung = any(mark.finding.path != best.finding.path or best.offset - mark.offset < 2 * BUFFER for mark in fatal)
        return _root(fatal) if hung else best
    if best and best.rule.heading:
        return next((mark for mark in marks if _explains(mark, best) and mark.cause is not Cause.NCCL), best)
    return best


def _told(mark: Mark | None, more: str = "") -> Diagnosis | None:
    if not mark:
        return None
    cause = mark.cause or Cause.EXCEPTION
    line = mark.finding.line
    faulty = cause is Cause.CUDA_ERROR and _HARDWARE.search(line)
    advice = mark.rule.advice or (causes.FAULTY_GPU if faulty else causes.MEANINGS[cause].advice)
    return Diagnosis(cause, line, advice + more, mark.finding, Detail.KILLED if mark.rank is Rank.KILL else None)
