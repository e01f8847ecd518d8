"""Says what is wrong, if anything, with a task that Slurm calls completed. Pure."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from msgspec import structs

from svigil.backend.diagnosis.failed_steps import failed_steps, working_steps
from svigil.backend.diagnosis.fatal_errors import (
    MESSAGE_LINES,
    ended_with,
    errors_of,
    fatal_errors,
    is_report,
    reports_a_dead_rank,
)
from svigil.backend.diagnosis.own_lines import is_about_a_program, is_about_preparation, program_lines
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.diagnosis.root_cause import explain_failure, is_printed, root_of, told
from svigil.backend.logs.catalog import Severity
from svigil.backend.logs.log import Log
from svigil.backend.logs.marks import Mark
from svigil.backend.model.findings import Cause, Detail, Diagnosis
from svigil.backend.model.jobs import Phase, Task, may_hold_earlier_runs
from svigil.backend.model.text import plain

HINT_WORDS = ("did not deliver", "encountered errors in user code", "encountered error in user code")  # R's `parallel`
ENDS_WITHIN = 2  # seconds from a program's last line to the end of a script that only tidies up
_HIDDEN_BECAUSE = {
    "": "the script went on after the error: add `set -e -o pipefail`",
    "later": "the script went on after the error: add `set -e -o pipefail`",
    "pipe": "a pipe ends with the status of its last command: add `set -o pipefail`",
    "background": "a plain `wait` ignores failures: wait for each process by its id",
    "wrapper": "what started the program went on after the error",
}
# A runtime writes these only as it dies.
_DYING_WORDS = re.compile(r'^Execution halted|Exception in thread "main"|^Error termination|forrtl: severe|^panic: ')
_OF_A_CHORE = re.compile(r"\w+: (?:cannot|can't|failed)|\S*slurm_script: ")
_SHELL_SAW_IT_DIE = re.compile(r"slurm_script: line \d+: +\d+ (?!Terminated|Done|Exit )|^\d+ [A-Z][a-z ()]+ \| ")


def after_exit_zero(task: Task, steps: Sequence[Task], logs: Sequence[Log]) -> Diagnosis | None:
    """The diagnosis is fatal if a program died. Any other is a reason for doubt."""
    flow = task.setup.flow
    working = working_steps(task, steps)
    marks = [mark for log in logs for mark in errors_of(log, task)]
    if not flow.proves_success:
        # Whatever dies after a step was told to end is only obeying.
        unasked = [(mark, log) for log in logs for mark in takewhile(_is_no_cancel, errors_of(log, task))]
        leads = [mark for mark, _ in unasked]
        deaths = _dead_ranks(leads, task, steps, logs)
        deaths += [mark for mark, log in unasked if _is_a_death(mark, log, task, working)]
        dead_step = next((step for step in failed_steps(task, steps) if step.shares_log), None)
        if deaths or dead_step:
            return with_why_hidden(_explain(deaths[:1], leads, dead_step or task, logs), task)
    standing = [mark for mark in fatal_errors(logs, task) if not _is_cleared(mark, task, working)]
    standing = [mark for mark in standing if not (steps and reports_a_dead_rank(mark))]  # these have been weighed above
    # Where the script tries again, one death may be the first try's.
    fatal = [*filter(_has_a_fatal_form, standing)]
    is_only_death = flow.retries and sum(map(_has_a_fatal_form, marks)) < 2
    has_died = fatal and (not is_only_death or _is_of_the_last_try(fatal[-1], task))
    if has_died and not flow.proves_success and (root := root_of(standing)):
        return with_why_hidden(told(root), task)
    root = root_of([mark for mark in standing if _casts_doubt(mark, logs, task)])
    return (root and told(root)) or _lost_worker(marks, logs) or _ranks_alone(task, logs)


def with_why_hidden(diagnosis: Diagnosis, task: Task) -> Diagnosis:
    advice = f"{diagnosis.advice} Slurm calls it completed because {_HIDDEN_BECAUSE[task.setup.flow.hidden_by]}."
    return structs.replace(diagnosis, advice=advice, is_fatal=True)


def _is_no_cancel(mark: Mark) -> bool:
    return mark.cause is not Cause.CANCELLED


def _is_of_the_last_try(mark: Mark, task: Task) -> bool:
    """A try that empties its log leaves nothing of the tries before it."""
    emptied = {log.path for log in task.logs if log.found}.difference(task.setup.appended)
    return task.setup.flow.empties_log_each_try and mark.finding.path in emptied


def _explain(deaths: Sequence[Mark], errors: Sequence[Mark], dead: Task, logs: Sequence[Log]) -> Diagnosis:
    """Say why a program died. Later programs may have written much since, so the place of its death is the lead."""
    for death in deaths:
        if not (is_report(death) or reports_a_dead_rank(death)):
            return told(death)
        beside = [mark for mark in errors if mark.finding.path == death.finding.path and ended_with(mark, death)]
        if (root := root_of(beside)) and not is_report(root):
            return told(root)
    # The step's state would make a cancel its cause.
    diagnosis = explain_failure(structs.replace(dead, state="FAILED") if dead.step is not None else dead, logs)
    return told(deaths[0]) if deaths and not diagnosis.finding else diagnosis


def _dead_ranks(errors: Sequence[Mark], task: Task, steps: Sequence[Task], logs: Sequence[Log]) -> list[Mark]:
    """Return srun's reports of dead ranks. Accounting calls a step completed if its last rank to end exits with 0."""
    flow = task.setup.flow
    working = working_steps(task, steps)
    appended = {log.path: log for log in logs if may_hold_earlier_runs(log.path, task)}
    reports = [
        mark
        for mark in errors
        if reports_a_dead_rank(mark) and not (mark.severity is Severity.KILL and flow.sends_sigkill)
        if mark.finding.path not in appended or mark.offset >= appended[mark.finding.path].openings.latest
    ]
    # Each step that failed without failing its job, such as a first try, accounts for one report of each rank.
    excused = sum(step.phase is Phase.FAILED for step in steps) - len(failed_steps(task, steps))
    if reports and _is_of_the_last_try(reports[-1], task):
        return reports
    if flow.retries:
        excused = max(excused, sum(step.submit_line == working[-1].submit_line for step in working) - 1)
    most = max(Counter(mark.finding.line.rpartition(" task")[2] for mark in reports).values(), default=0)
    is_known = bool(working) if flow.retries or not flow.programs else True
    return reports if is_known and most > excused else []


def _is_a_death(mark: Mark, log: Log, task: Task, steps: Sequence[Task]) -> bool:
    """Whether the line proves that one of the script's programs died, whatever the log holds after it."""
    flow = task.setup.flow
    line = mark.finding.line
    is_appended = may_hold_earlier_runs(log.path, task)
    if flow.retries or not flow.programs or (is_appended and mark.offset < log.openings.latest):
        return False
    if mark.severity is Severity.KILL and flow.sends_sigkill:
        return False
    if _SHELL_SAW_IT_DIE.search(line) or is_about_a_program(mark, flow):
        return True
    if flow.programs == 1 or is_appended:
        return False  # whatever follows the error is then the same program's, and may show that it went on
    loop = log.progress.main
    went_on = loop and loop.began_again_at < mark.offset < loop.worked_at
    is_uncaught = mark.raised and not mark.caught and mark.entry in flow.hidden_files and mark.cause != Cause.CANCELLED
    return not _steps_succeeded(task, steps) and bool((is_uncaught and not went_on) or _DYING_WORDS.search(line))


def _steps_succeeded(task: Task, steps: Sequence[Task]) -> bool:
    """Whether Slurm has the exit code of each program whose failure the script would hide, and each was 0."""
    flow = task.setup.flow
    ends = {step.phase for step in steps} - {Phase.CANCELLED}  # a cancelled one is a monitor, or has been told by now
    return flow.programs > 0 and flow.hides_only_steps and ends == {Phase.COMPLETED}


def _is_cleared(mark: Mark, task: Task, steps: Sequence[Task]) -> bool:
    """Whether the program that wrote the error is known to have exited with 0."""
    flow = task.setup.flow
    if mark.cause is Cause.CANCELLED or mark.of_worker or (mark.severity is Severity.KILL and flow.sends_sigkill):
        return True  # the script ended something itself, or only a worker ended
    if mark.cause is Cause.NAN_LOSS or mark.severity >= Severity.USERS:
        return False
    if flow.proves_success or mark.entry in flow.shown_files:
        return True
    if steps and flow.retries and steps[-1].phase is Phase.COMPLETED:
        return True
    return _steps_succeeded(task, steps) and not mark.finding.line.startswith("srun: ")


def _has_a_fatal_form(mark: Mark) -> bool:
    if mark.severity in (Severity.NAN, Severity.USERS):
        return False
    is_an_abort = mark.severity is Severity.PEER and not mark.caught
    return is_report(mark) or is_an_abort or (mark.severity >= Severity.KILL and not is_printed(mark))


def _casts_doubt(mark: Mark, logs: Sequence[Log], task: Task) -> bool:
    """An error that a program catches or only logs counts if it is the last thing that the program did."""
    if mark.cause is Cause.NAN_LOSS or mark.severity >= Severity.USERS:
        return True
    flow = task.setup.flow
    log = next(each for each in logs if each.path == mark.finding.path)
    others = [each for each in logs if each is not log]
    if mark.finding.line.startswith("Error in ") and mark.severity <= Severity.HINT:
        return False  # R says "Execution halted" after an error that it does not go on from
    if is_about_preparation(mark, flow) or (task.ended or 0) > (log.changed_at or 0) + ENDS_WITHIN:
        return False
    if _OF_A_CHORE.match(mark.finding.line):
        # Where the script is known, a failure of one of its programs has been told by now.
        return not flow.programs and all(len(program_lines(each, flow)) <= MESSAGE_LINES for each in others)
    lines = program_lines(log, flow)
    return mark.severity <= Severity.HINT or not lines or lines[-1][0] <= mark.end


def _lost_worker(errors: Sequence[Mark], logs: Sequence[Log]) -> Diagnosis | None:
    """A library's own threads often die as a program exits, so only a worker that ran the user's code counts."""
    for mark in errors:
        if mark.of_worker and mark.finding.frame and mark.severity >= Severity.CRASH:
            return diagnosis_of(mark.cause, mark.finding.line, mark.finding, Detail.LOST_WORKER)
    lines = (line for log in logs for line, word in log.hints.items() if word in HINT_WORDS)
    line = next(lines, None)
    return diagnosis_of(Cause.EXCEPTION, plain(line.strip()), kind=Detail.LOST_WORKER) if line else None


def _ranks_alone(task: Task, logs: Sequence[Log]) -> Diagnosis | None:
    lines = [line for log in logs for line in log.ranks.alone]
    ranks = task.setup.ranks or 0
    if ranks < 2 or not lines or len(lines) % ranks:
        return None
    return diagnosis_of(Cause.NCCL, f"{ranks} ranks each wrote: {plain(lines[0].strip())}", kind=Detail.RANKS_ALONE)
