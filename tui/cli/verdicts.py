"""Verdicts as `svigil diagnose` and `svigil submit --wait` print them."""

import os
import shutil
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import click
from msgspec import structs

from svigil.backend.model.changes import Changes
from svigil.backend.model.findings import Cause
from svigil.backend.model.ids import JobRef, folded
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import Outlook, Progress
from svigil.backend.model.reading import Reading
from svigil.backend.model.roles import Role
from svigil.backend.model.silence import Reason
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import counted, listed, plain
from svigil.backend.model.units import format_duration, format_range
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.model.work import work_of
from svigil.backend.monitor.needs_you.same_error import TOLD_BY_THEIR_ERROR, error_of, shape_of
from svigil.tui.view.evidence import awaited_words, changes_words, evidence_rows

_SILENCES = {
    Reason.BUFFERED: "Running, with its output buffered",
    Reason.STUCK: "Stalled: stuck",
    Reason.DEAD_RANK: "Stalled: a rank died",
    Reason.STEP_WAITING: "Stalled: a step cannot start",
    Reason.FINISHED: "Stalled: finished, but still running",
    Reason.NO_TOKENS: "Stalled: its engine makes no tokens",
    Reason.UNKNOWN: "Stalled",
}
_OUTLOOKS = {Outlook.STALLED: "Stalled", Outlook.WILL_TIME_OUT: "Will time out", Outlook.AT_RISK: "May time out"}
_COLOURS = {Outcome.FAILED: "red", Outcome.DOUBTFUL: "yellow"}
NEEDS_NOBODY = 3  # the urgency from which a group is only listed


class Case(NamedTuple):
    task: Task
    reading: Reading
    verdict: Verdict
    now: float
    last_look: str = ""
    changes: Changes | None = None


def cases_in(snapshot: Snapshot, refs: Sequence[JobRef]) -> list[Case]:
    """Return the named tasks, and their steps."""
    cases = []
    for job, tasks in snapshot.queue.resolve(refs):
        named = {task.id for task in tasks}
        steps = [step for step in job.cells if step.step is not None and step.parent_id in named]
        cases += [
            Case(task, snapshot.reading(task), snapshot.verdict(task), snapshot.taken_at) for task in (*tasks, *steps)
        ]
    return cases


def grouped(cases: Sequence[Case]) -> list[list[Case]]:
    """Return the tasks that have the same to say together, the most urgent first."""
    groups: dict[tuple[Outcome, str, str], list[Case]] = {}
    for case in sorted(
        cases, key=lambda case: (_urgency(case), not (case.verdict.problem and case.verdict.problem.finding))
    ):
        problem = case.verdict.problem
        error = shape_of(error_of(problem)) if problem and problem.cause in TOLD_BY_THEIR_ERROR else ""
        groups.setdefault((case.verdict.outcome, _title(case), error), []).append(case)
    return [*groups.values()]


def text_of(cases: Sequence[Case]) -> str:
    """A step that writes to its job's log is left out, unless it has a trouble of its own."""
    ids = {case.task.id for case in cases}
    told = [case for case in cases if not (case.task.shares_log and case.task.parent_id in ids) or case.verdict.trouble]
    blocks = []
    for first, *others in grouped(told):
        is_troubled = first.verdict.trouble and first.task.active
        colour = _COLOURS.get(first.verdict.outcome, "yellow" if is_troubled else None)
        rows = _task_rows(first, _remedy([first, *others])) if not others or _urgency(first) < NEEDS_NOBODY else {}
        blocks.append(block(_title(first), colour, _ids([case.task for case in (first, *others)]), rows))
    return "\n\n".join(blocks)


def log_of(case: Case) -> str | None:
    """Return the log with the evidence, or else the one that tells the most."""
    finding = case.verdict.problem and case.verdict.problem.finding
    return finding.path if finding else (case.reading.main_log or case.task.stdout) if case.task.started else None


def rows_of(reading: Reading, verdict: Verdict) -> dict[str, str]:
    silence = reading.silence
    has_own_errors = not verdict.problem and not verdict.role.stands_by
    outlived = [finding for finding in reading.findings if finding != reading.gpu_unused] if has_own_errors else []
    return {
        **evidence_rows(verdict),
        "Warning": reading.warning,
        "Silence": plain(f"{format_duration(silence.seconds)}: {silence.evidence}") if silence else "",
        "Advice": plain(verdict.advice),
        "Progress": _progress(reading.progress) if reading.progress else "",
        "Errors": f"{counted(reading.error_count, 'line')} that it went on from. The last: {outlived[-1].line}"
        if outlived
        else "",
    }


def block(title: str, colour: str | None, subject: str, rows: dict[str, str]) -> str:
    heading = click.style(title, fg=None if os.environ.get("NO_COLOR") else colour, bold=True)
    printed = [f"{heading}  {subject}".rstrip()]
    width = max(40, min(120, shutil.get_terminal_size().columns)) - 12
    for label, text in rows.items():
        # Paths are left whole, to be copied.
        wrapper = textwrap.TextWrapper(width, max_lines=4, break_long_words=False, break_on_hyphens=False)
        lines = [line for paragraph in text.split("\n") for line in wrapper.wrap(paragraph)]
        for index, line in enumerate(lines):
            heading = "" if index else label
            printed.append(f"  {click.style(f'{heading:<10}', dim=True)}{line}")
    return "\n".join(printed)


def _urgency(case: Case) -> int:
    _, reading, verdict, *_ = case
    if verdict.outcome is Outcome.FAILED:
        return 0
    if verdict.problem and verdict.outcome in (Outcome.RUNNING, Outcome.DOUBTFUL):
        return 1 if verdict.outcome is Outcome.DOUBTFUL or verdict.problem.cause is Cause.NAN_LOSS else 0
    is_at_risk = reading.outlook in _OUTLOOKS or reading.silence or verdict.disk
    if is_at_risk or (verdict.problem and verdict.problem.cause != "cancelled"):
        return 2
    return NEEDS_NOBODY if verdict.problem else NEEDS_NOBODY + 1


def _title(case: Case) -> str:
    _, reading, verdict, *_ = case
    if verdict.successor:
        return f"Continued as {verdict.successor}"
    if verdict.role.stands_by and verdict.outcome in (Outcome.SUCCEEDED, Outcome.CONTINUED):
        return "Ended normally"
    if verdict.problem:
        return f"Doubtful: {verdict.problem.title}" if verdict.outcome is Outcome.DOUBTFUL else verdict.problem.title
    if reading.silence:
        return _SILENCES[reading.silence.reason]
    if verdict.trouble == "disk_filling":
        return "Its disk will fill"
    if reading.awaited and reading.outlook is not Outlook.AT_RISK:
        return awaited_words(reading.awaited).capitalize()
    if reading.outlook:
        return _OUTLOOKS.get(reading.outlook, "On track")
    if verdict.role is Role.SERVICE and case.task.executing:
        return "Up, and idle" if verdict.trouble == "idle" else "Up, and ends soon" if reading.is_ending else "Up"
    return "Ended, but Slurm has not said how" if verdict.outcome is Outcome.UNKNOWN else verdict.outcome.capitalize()


def _remedy(cases: Sequence[Case]) -> str:
    """Return one command for all the tasks whose remedy is the same as the first one's."""
    remedies = [case.verdict.remedy for case in cases if case.verdict.remedy]
    if not remedies:
        return ""
    first = remedies[0]
    ids = [
        each for remedy in remedies if (remedy.verb, remedy.change) == (first.verb, first.change) for each in remedy.ids
    ]
    command = structs.replace(first, ids=tuple(folded(ids))).command
    return plain(f"Once that is mended: {command}" if first.change == "edit" else command)


def _ids(tasks: list[Task]) -> str:
    ids = folded([task.id for task in tasks if task.spans and task.step is None])
    others = [f"{task.id} {plain(_name(task))}" for task in tasks if not task.spans or task.step is not None]
    return textwrap.shorten(listed(ids + others), 400)


def _name(task: Task) -> str:
    return work.label if (work := work_of(task)) else task.name


def _task_rows(case: Case, remedy: str) -> dict[str, str]:
    from svigil.backend.slurm.reasons import why_waiting

    task, reading, verdict, now, last_look, changes = case
    on_its_way = reading.outlook not in (None, Outlook.STALLED) or (task.timed_out and not verdict.hang)
    needs = reading.forecast.range if reading.forecast and on_its_way else None
    wrote_at = reading.moved_at if task.executing and not reading.silence else None
    legs = reading.forecast and reading.forecast.legs
    limit = f", and its limit is {format_duration(task.time_limit)}" if task.time_limit else ""
    return {
        **rows_of(reading, verdict),
        "Serves": plain(str(reading.service)) if reading.service and task.active else "",
        "Wrote": f"{format_duration(max(0, now - wrote_at))} ago" if wrote_at else "",
        "Last look": plain(last_look),
        "Changed": changes_words(changes) if changes else "",
        "Remedy": remedy,
        "Forecast": f"It needs {format_range(*needs)} in all{limit}" if needs else "",
        "Legs": f"It goes on by itself, for about {counted(legs, 'more leg')}" if legs else "",
        "Waiting": plain(why_waiting(task)) if verdict.outcome is Outcome.PENDING else "",
        "Log": reading.problem or plain(log_of(case) or (task.log_note if task.started else "")),
    }


def _progress(progress: Progress) -> str:
    parts = [f"{progress.unit} {progress.done:,.10g}" + (f" of {progress.total:,.10g}" if progress.total else "")]
    if progress.epoch is not None and progress.unit != "epoch":
        parts.append(f"epoch {progress.epoch:g}" + (f" of {progress.epochs:g}" if progress.epochs else ""))
    if progress.fraction is not None:
        parts.append(f"{int(progress.fraction * 100)}% of the run")
    if rate := progress.rate:
        parts.append(f"{rate:,.{0 if rate >= 100 else 2}f}/s" if rate >= 0.5 else f"{1 / rate:,.1f} s each")
    parts += [f"{name} {value:.4g}" for name, value in list(progress.metrics.items())[:3]]
    return plain(", ".join(parts))
