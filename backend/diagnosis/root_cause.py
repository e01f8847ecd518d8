"""Weighs a task's error lines and Slurm's record against each other. Pure."""

import posixpath
import re
import signal
from collections.abc import Sequence

from msgspec import structs

from svigil.backend.diagnosis.fatal_errors import BUFFER, explains, fatal_errors, is_report, reports_a_dead_rank
from svigil.backend.diagnosis.own_lines import GIVES_UP, last_words, remarks_before
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.logs.catalog import Block, Severity
from svigil.backend.logs.log import Log
from svigil.backend.logs.marks import Mark
from svigil.backend.logs.rules import compiled, rule_for
from svigil.backend.model.findings import Cause, Detail, Diagnosis, Finding, Fix
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.setup import Flow
from svigil.backend.model.text import plain
from svigil.backend.model.units import format_duration, format_size

SILENT_FAILURE = "It wrote nothing that tells why: look at the program's own files, or run the script with `set -x`."
NO_LOG_READ = "svigil has read no log of it, so it cannot say why."
UNKNOWN_WORDS = "svigil does not know this error, so these are the last lines that its program wrote."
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
NOT_FOUND = 127  # the shell's exit code for a command that is not there
_LAUNCH_FAILED = 53  # the signal that Slurm records when it cannot open a job's log
_EXCEPTION = re.compile(r"^(?!Exception in thread|ERROR).*\w(?:Error|Exception): ")
_CONSEQUENCES = (Cause.MISSING_FILE, Cause.MISSING_MODULE)  # after a crash, the next command misses its output


def diagnose_logs(logs: Sequence[Log]) -> Diagnosis | None:
    """Diagnose from the logs alone, with no word of how the job ended or whether it has."""
    marks = fatal_errors(logs)
    root = _root_of_failure(logs) if any(map(is_report, marks)) else root_of(marks)
    return _with_last_words(told(root), logs, Flow()) if root else None


def diagnose_rule(workflows: Diagnosis, log: Log) -> Diagnosis:
    """Diagnose from the log of the rule that a workflow says has failed."""
    if root := _root_of_failure([log]):
        return structs.replace(told(root), is_fatal=workflows.is_fatal)
    if not (lines := last_words([log], Flow())):
        return workflows
    last = lines[-1]
    own = diagnosis_of(cause_of_exception(last.line), f"{workflows.evidence} {last.line}", last)
    return structs.replace(own, is_fatal=workflows.is_fatal)


def gpu_unused(logs: Sequence[Log]) -> Finding | None:
    return next((mark.finding for log in logs for mark in log.marks.kept if mark.severity is Severity.WARNING), None)


def diagnose(task: Task, logs: Sequence[Log] = (), earlier: Sequence[Task] = ()) -> Diagnosis | None:
    """Diagnose a task that runs, or that Slurm does not call completed. `earlier` are its previous attempts.

    With no logs, this is what Slurm's record alone can tell.
    """
    if task.phase is Phase.FAILED and task.state not in _STATES:
        return explain_failure(task, logs)
    marks = fatal_errors(logs, task)
    if task.phase is Phase.CANCELLED and task.step is not None and any(map(reports_a_dead_rank, marks)):
        died = explain_failure(task, logs)  # `srun -K` ends a step when one of its ranks dies
        if died.finding and died.kind != Detail.KILLED:
            return structs.replace(died, is_fatal=True)
    if said := _STATES.get(task.state):
        return _when_slurm_ended_it(task, said, marks, earlier)
    if task.phase is Phase.RUNNING:
        root = root_of([mark for mark in marks if mark.severity >= Severity.PEER])
        return told(root) if root and root.cause is not Cause.CANCELLED else None
    return told(root) if (root := root_of(marks)) else None


def explain_failure(task: Task, logs: Sequence[Log]) -> Diagnosis:
    """Say why a program died, given that it did."""
    root = _root_of_failure(logs, task)
    diagnosis = _recorded(task, logs)
    if root and root.severity < Severity.KILL and diagnosis.cause not in (Cause.EXCEPTION, Cause.CANCELLED):
        # The exit code or the signal names a cause, so of the weak signs only the last that agrees with it counts.
        causes = _CONSEQUENCES if task.exit_code == NOT_FOUND else (diagnosis.cause,)
        root = next((each for each in reversed(fatal_errors(logs, task, failed=True)) if each.cause in causes), None)
    if root and root.cause is not Cause.CANCELLED:
        diagnosis = told(root)
    return _with_last_words(diagnosis, logs, task.setup.flow)


def quoting(lines: tuple[Finding, ...], advice: str = UNKNOWN_WORDS) -> Diagnosis:
    """Return a diagnosis whose evidence is lines that no rule knows. Only one that sounds like an error gets a kind."""
    evidence = " | ".join(finding.line for finding in lines)
    if telling := next((each for each in reversed(lines) if compiled(GIVES_UP).search(each.line)), None):
        guess = diagnosis_of(cause_of_exception(telling.line), telling.line, telling)
        if guess.kind:
            return structs.replace(guess, evidence=evidence, unusual=lines)
    return Diagnosis(Cause.EXCEPTION, evidence, "Failed", advice, Fix.RERUN, telling or lines[-1], unusual=lines)


def failed_by_itself(task: Task, logs: Sequence[Log]) -> bool:
    """Whether the logs show an error that no signal from outside explains."""
    return any(Severity.CRASH <= mark.severity < Severity.STOP for mark in fatal_errors(logs, task))


def is_printed(mark: Mark) -> bool:
    """Whether it is an exception that the program caught, and printed itself."""
    return mark.caught or not (mark.raised or mark.rule.block or not _EXCEPTION.search(mark.finding.line))


def told(mark: Mark) -> Diagnosis:
    cause = mark.cause or cause_of_exception(mark.finding.line)
    kind = Detail.KILLED if mark.severity is Severity.KILL else None
    diagnosis = diagnosis_of(cause, mark.finding.line, mark.finding, kind)
    return structs.replace(diagnosis, advice=mark.rule.advice) if mark.rule.advice else diagnosis


def _with_last_words(diagnosis: Diagnosis, logs: Sequence[Log], flow: Flow) -> Diagnosis:
    """Where only an exit code or a launcher tells of the failure, quote the program."""
    if not diagnosis.names_no_error:
        return diagnosis
    if not (report := diagnosis.finding):
        return quoting(lines) if (lines := last_words(logs, flow)) else diagnosis
    # What follows a launcher's report is the output of other ranks or of later programs.
    remarks = remarks_before(report, logs, flow)
    if not remarks:
        return diagnosis
    own = quoting(remarks)
    return own if own.kind else structs.replace(own, evidence=f"{own.evidence} | {report.line}", kind=diagnosis.kind)


def _when_slurm_ended_it(task: Task, said: Cause, marks: list[Mark], earlier: Sequence[Task]) -> Diagnosis | None:
    notice = next((mark for mark in reversed(marks) if mark.cause is said and mark.severity >= Severity.STOP), None)
    root = root_of(marks)
    if root and said in (Cause.TIME_LIMIT, Cause.CANCELLED) and root.severity >= Severity.PEER:
        # It hung after an error until it was ended; or a step was "cancelled" by its job's time limit.
        stopped_in_time = root.cause is not Cause.NAN_LOSS and (
            root.severity < Severity.STOP or said is Cause.CANCELLED
        )
        if stopped_in_time:
            return told(root)
    again = said is Cause.TIME_LIMIT and any(attempt.timed_out for attempt in earlier)
    evidence = notice.finding.line if notice else _record(task)
    return diagnosis_of(said, evidence, notice.finding if notice else None, Detail.TIMED_OUT_AGAIN if again else None)


def _recorded(task: Task, logs: Sequence[Log]) -> Diagnosis:
    """Why it failed, by its exit code and signal."""
    if task.signal == _LAUNCH_FAILED or (task.reason == "JobLaunchFailure" and all(log.missing for log in logs)):
        path = next((log.path for log in logs if log.missing), task.stdout)
        where = f"in {plain(posixpath.dirname(path))}" if path else "file"
        return diagnosis_of(Cause.MISSING_FILE, f"Slurm could not create its log {where}", kind=Detail.NO_LOG_FOLDER)
    code = task.exit_code or 0
    if (task.signal or code - 128) == signal.SIGKILL:
        return diagnosis_of(Cause.EXCEPTION, _record(task), kind=Detail.KILLED)
    cause = _SIGNALS.get(task.signal or code - 128) or (Cause.MISSING_MODULE if code == NOT_FOUND else Cause.EXCEPTION)
    diagnosis = diagnosis_of(cause, _record(task))
    if diagnosis.kind:
        return diagnosis
    return structs.replace(diagnosis, title="Failed", advice=SILENT_FAILURE if logs else NO_LOG_READ, fix=Fix.RERUN)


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


def _root_of_failure(logs: Sequence[Log], task: Task | None = None) -> Mark | None:
    """It did fail, so a weak sign is worth more than none, and more than a launcher's report."""
    root = root_of(fatal_errors(logs, task))
    if root and not is_report(root) and root.severity >= Severity.PEER:
        return root
    weak = root_of(fatal_errors(logs, task, failed=True))
    says_little = not root or root.cause is Cause.CANCELLED
    return weak if weak and (says_little or weak.severity >= Severity.KILL) else root


def root_of(marks: Sequence[Mark]) -> Mark | None:
    """The weightiest, and of those the first: what comes later is mostly its consequence."""
    best = max(marks, key=_weight, default=None)
    if not best:
        return None
    if best.severity is Severity.NOTE:
        return _first_of_the_last(marks)
    if best.severity is Severity.STOP:
        fatal = [
            mark
            for mark in marks
            if Severity.PEER <= mark.severity < Severity.STOP and mark.cause is not Cause.NAN_LOSS
        ]
        # A job that hangs after an error writes little more.
        hung = any(mark.finding.path != best.finding.path or best.offset - mark.offset < 2 * BUFFER for mark in fatal)
        return root_of(fatal) if hung else best
    if is_report(best):
        reasons = [mark for mark in marks if any(explains(mark, report) for report in marks)]
        return root_of(reasons) or next((mark for mark in marks if mark.rule.block is Block.RULE), best)
    # A library's own complaint comes before the traceback that shows where the program met it.
    raised = (mark for mark in marks if mark.raised and mark.cause is best.cause and mark.severity is Severity.CAUSE)
    return next(raised, best) if best.severity is Severity.CAUSE else best


def _weight(mark: Mark) -> tuple[Severity, bool, bool]:
    severity = Severity.CRASH if mark.severity is Severity.CAUSE and mark.cause in _CONSEQUENCES else mark.severity
    return severity, mark.cause in (Cause.GPU_OOM, Cause.NCCL), severity is not Severity.CRASH or not is_printed(mark)


def _first_of_the_last(notes: Sequence[Mark]) -> Mark:
    """Of the error lines that stand together at the end."""
    first = notes[-1]
    for note in reversed(notes[:-1]):
        if note.finding.path != first.finding.path or first.start - note.end > 200:
            break
        first = note
    return first


def cause_of_exception(text: str) -> Cause:
    """For words that are known to be what ended a program."""
    rule = rule_for(f"Error: {text}", raised=True)
    names_one = rule and rule.cause not in (None, Cause.CANCELLED) and rule.severity < Severity.STOP and not rule.block
    return rule.cause if rule and rule.cause and names_one else Cause.EXCEPTION
