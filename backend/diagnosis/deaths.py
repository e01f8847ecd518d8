"""Finds proof that a program died, in a task whose script exited with 0 all the same. Pure.

A proof is a failed step, or a line that only a death writes. It stands however much the log holds after it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from msgspec import structs

from svigil.backend.diagnosis.failed_steps import failed_steps, working_steps
from svigil.backend.diagnosis.fatal_errors import (
    ended_with,
    errors_of,
    is_report,
    reports_a_dead_rank,
)
from svigil.backend.diagnosis.own_lines import is_about_a_program
from svigil.backend.diagnosis.root_cause import explain_failure, root_of, told
from svigil.backend.logs.catalog import Severity
from svigil.backend.logs.log import Log
from svigil.backend.logs.marks import Mark
from svigil.backend.model.findings import Cause, Diagnosis
from svigil.backend.model.jobs import Phase, Task, may_hold_earlier_runs

# A runtime writes these only as it dies.
_DYING_WORDS = re.compile(r'^Execution halted|Exception in thread "main"|^Error termination|forrtl: severe|^panic: ')
_SHELL_SAW_IT_DIE = re.compile(r"slurm_script: line \d+: +\d+ (?!Terminated|Done|Exit )|^\d+ [A-Z][a-z ()]+ \| ")


def proven_death(task: Task, steps: Sequence[Task], logs: Sequence[Log]) -> Diagnosis | None:
    # Whatever dies after a step was told to end is only obeying.
    unasked = [(mark, log) for log in logs for mark in takewhile(_is_no_cancel, errors_of(log, task))]
    errors = [mark for mark, _ in unasked]
    working = working_steps(task, steps)
    deaths = _dead_ranks(errors, task, steps, logs)
    deaths += [mark for mark, log in unasked if _is_a_death(mark, log, task, working)]
    dead_step = next((step for step in failed_steps(task, steps) if step.shares_log), None)
    return _explain(deaths[0] if deaths else None, errors, dead_step or task, logs) if deaths or dead_step else None


def _is_no_cancel(mark: Mark) -> bool:
    return mark.cause is not Cause.CANCELLED


def is_of_the_last_try(mark: Mark, task: Task) -> bool:
    """A try that empties its log leaves nothing of the tries before it."""
    emptied = {log.path for log in task.logs if log.found}.difference(task.setup.appended)
    return task.setup.flow.empties_log_each_try and mark.finding.path in emptied


def _explain(death: Mark | None, errors: Sequence[Mark], dead: Task, logs: Sequence[Log]) -> Diagnosis:
    """Say why a program died. Later programs may have written much since, so the place of its death is the lead."""
    if death:
        if not (is_report(death) or reports_a_dead_rank(death)):
            return told(death)
        beside = [mark for mark in errors if mark.finding.path == death.finding.path and ended_with(mark, death)]
        if (root := root_of(beside)) and not is_report(root):
            return told(root)
    # The step's state would make a cancel its cause.
    diagnosis = explain_failure(structs.replace(dead, state="FAILED") if dead.step is not None else dead, logs)
    return told(death) if death and not diagnosis.finding else diagnosis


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
    if reports and is_of_the_last_try(reports[-1], task):
        return reports
    if flow.retries:
        excused = max(excused, sum(step.submit_line == working[-1].submit_line for step in working) - 1)
    most = max(Counter(mark.finding.line.rpartition(" task")[2] for mark in reports).values(), default=0)
    if not working and (flow.retries or not flow.programs):
        return []  # nothing tells whether it was tried again
    return reports if most > excused else []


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
    return not steps_succeeded(task, steps) and bool((is_uncaught and not went_on) or _DYING_WORDS.search(line))


def steps_succeeded(task: Task, steps: Sequence[Task]) -> bool:
    """Whether Slurm has the exit code of each program whose failure the script would hide, and each was 0."""
    flow = task.setup.flow
    ends = {step.phase for step in steps} - {Phase.CANCELLED}  # a cancelled one is a monitor, or has been told by now
    return flow.programs > 0 and flow.hides_only_steps and ends == {Phase.COMPLETED}
