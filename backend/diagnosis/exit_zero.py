"""Says what is wrong, if anything, with a task that Slurm calls completed. Pure."""

import re
from collections.abc import Sequence

from msgspec import structs

from svigil.backend.diagnosis.deaths import is_of_the_last_try, proven_death, steps_succeeded
from svigil.backend.diagnosis.failed_steps import working_steps
from svigil.backend.diagnosis.fatal_errors import (
    MESSAGE_LINES,
    errors_of,
    fatal_errors,
    is_report,
    reports_a_dead_rank,
)
from svigil.backend.diagnosis.own_lines import is_about_preparation, program_lines
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.diagnosis.root_cause import explain_failure, is_printed, root_of, told
from svigil.backend.logs.catalog import Severity
from svigil.backend.logs.log import Log
from svigil.backend.logs.marks import Mark
from svigil.backend.model.findings import Cause, Detail, Diagnosis
from svigil.backend.model.jobs import Phase, Task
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
_OF_A_CHORE = re.compile(r"\w+: (?:cannot|can't|failed)|\S*slurm_script: ")


def after_exit_zero(task: Task, steps: Sequence[Task], logs: Sequence[Log]) -> Diagnosis | None:
    """Return a fatal diagnosis if a program died, or else any reason for doubt. The proofs come before the signs."""
    may_hide_a_death = not task.setup.flow.proves_success
    if may_hide_a_death and (death := proven_death(task, steps, logs)):
        return with_why_hidden(death, task)
    errors = [mark for log in logs for mark in errors_of(log, task)]
    standing = [mark for mark in fatal_errors(logs, task) if not _is_cleared(mark, task, steps)]
    if may_hide_a_death and _looks_dead(standing, errors, task) and (root := root_of(standing)):
        return with_why_hidden(told(root), task)
    if root := root_of([mark for mark in standing if _casts_doubt(mark, logs, task)]):
        return told(root)
    return _lost_worker(errors, logs) or _ranks_alone(task, logs)


def with_why_hidden(diagnosis: Diagnosis, task: Task) -> Diagnosis:
    advice = f"{diagnosis.advice} Slurm calls it completed because {_HIDDEN_BECAUSE[task.setup.flow.hidden_by]}."
    return structs.replace(diagnosis, advice=advice, is_fatal=True)


def _is_cleared(mark: Mark, task: Task, steps: Sequence[Task]) -> bool:
    """Whether the program that wrote the error is known to have exited with 0."""
    flow = task.setup.flow
    if mark.cause is Cause.CANCELLED or mark.of_worker or (mark.severity is Severity.KILL and flow.sends_sigkill):
        return True  # the script ended something itself, or only a worker ended
    if steps and reports_a_dead_rank(mark):
        return True  # it has been weighed against the steps, and was no proof
    if mark.cause is Cause.NAN_LOSS or mark.severity >= Severity.USERS:
        return False
    steps = working_steps(task, steps)
    if flow.proves_success or mark.entry in flow.shown_files:
        return True
    if steps and flow.retries and steps[-1].phase is Phase.COMPLETED:
        return True
    return steps_succeeded(task, steps) and not mark.finding.line.startswith("srun: ")


def _looks_dead(standing: Sequence[Mark], errors: Sequence[Mark], task: Task) -> bool:
    fatal = [*filter(_has_a_fatal_form, standing)]
    if fatal and task.setup.flow.retries:  # one death alone may be the first try's
        return sum(map(_has_a_fatal_form, errors)) > 1 or is_of_the_last_try(fatal[-1], task)
    return bool(fatal)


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


def after_wrapped_failure(task: Task, logs: Sequence[Log]) -> Diagnosis:
    """Diagnose a task whose wrapper has noted its command's exit code, and then exited with 0."""
    failed = structs.replace(task, state="FAILED", phase=Phase.FAILED, exit_code=task.wrapped_exit_code)
    diagnosis = explain_failure(failed, logs)
    evidence = diagnosis.evidence if diagnosis.finding else f"Its command exited with {task.wrapped_exit_code}"
    return structs.replace(diagnosis, evidence=evidence, is_fatal=True)
