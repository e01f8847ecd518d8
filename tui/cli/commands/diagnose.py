"""`svigil diagnose`. A FILE needs no cluster, so nothing that reaches one is imported for it."""

from __future__ import annotations

import os
import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from svigil.backend.diagnosis.causes import evidence_rows, title_of
from svigil.backend.diagnosis.culprit import with_culprit
from svigil.backend.diagnosis.root_cause import diagnose_logs, diagnose_rule, gpu_unused
from svigil.backend.errors import InputError, SvigilError
from svigil.backend.logs.local import find_beside, read_file
from svigil.backend.logs.log import runaway_notice
from svigil.backend.model.findings import Cause
from svigil.backend.model.ids import array_id
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Outlook, Progress
from svigil.backend.model.reading import Reading
from svigil.backend.model.scope import Scope
from svigil.backend.model.silence import Reason
from svigil.backend.model.text import counted, listed, plain
from svigil.backend.model.units import format_duration, format_range
from svigil.backend.monitor.documents import TaskDiagnosisJson
from svigil.backend.monitor.export import diagnosis_json
from svigil.backend.monitor.needs_you.same_error import TOLD_BY_THEIR_ERROR, error_of, shape_of
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.names import AmbiguousNameError, is_group, refs_of
from svigil.tui.cli.output import JSON, print_json

if TYPE_CHECKING:
    from svigil.backend.cluster import Cluster

Case = tuple[Task, Reading]
_SILENCES = {
    Reason.BUFFERED: "Running, with its output buffered",
    Reason.STUCK: "Stalled: stuck",
    Reason.DEAD_RANK: "Stalled: a rank died",
    Reason.STEP_WAITING: "Stalled: a step cannot start",
    Reason.FINISHED: "Stalled: finished, but still running",
    Reason.UNKNOWN: "Stalled",
}
_OUTLOOKS = {Outlook.STALLED: "Stalled", Outlook.WILL_TIME_OUT: "Will time out", Outlook.AT_RISK: "May time out"}


@click.command()
@click.argument("targets", metavar="FILE|JOB...", nargs=-1, required=True)
@JSON
@click.pass_obj
def diagnose(invocation: Invocation, targets: tuple[str, ...], as_json: bool) -> None:
    """Why a job or a log failed, and how far it got.

    FILE is a log on this machine, gzipped or not, or - for standard input. A file that is named like a job is ./812.
    """
    path = Path(os.path.expanduser(targets[0]))
    if targets[1:] or _is_ids(targets[0], path):
        _diagnose_jobs(invocation, targets, as_json)
    elif targets[0] == "-" or "/" in targets[0] or os.path.lexists(path) or not _is_campaign(invocation, targets[0]):
        _diagnose_file(invocation, path, as_json)
    else:
        _diagnose_jobs(invocation, targets, as_json)


def _is_ids(target: str, path: Path) -> bool:
    try:
        return not is_group(target) or (target[0].isdigit() and not os.path.lexists(path))
    except InputError:
        return False


def _is_campaign(invocation: Invocation, name: str) -> bool:
    try:
        return bool(invocation.run(lambda cluster: refs_of(cluster, [name])))
    except SvigilError as error:
        return isinstance(error, AmbiguousNameError)


def _diagnose_file(invocation: Invocation, path: Path, as_json: bool) -> None:
    log, runaways = read_file(path, invocation.config.logs)
    for pattern in runaways:
        click.echo(f"svigil: {runaway_notice(pattern)}", err=True)
    diagnosis = diagnose_logs([log])
    if diagnosis and diagnosis.finding and (rules_log := find_beside(path, diagnosis.finding.leads_to)):
        diagnosis = diagnose_rule(diagnosis, read_file(rules_log, invocation.config.logs)[0])
    elsewhere = diagnosis.finding.path if diagnosis and diagnosis.finding and diagnosis.finding.path != log.path else ""
    reading = Reading(
        diagnosis=diagnosis and with_culprit(diagnosis, [log]),
        findings=log.marks.findings,
        gpu_unused=gpu_unused([log]),
        error_count=log.marks.count,
        trace=log.progress.trace,
    )
    if as_json:
        print_json(
            diagnosis_json(reading, os.path.abspath(elsewhere or path) if elsewhere or str(path) != "-" else None)
        )
        return
    title = title_of(reading.diagnosis) if reading.diagnosis else "No sign of failure"
    _print(title if log.size else "The log is empty", "", reading, _rows(reading) | {"Log": plain(elsewhere)})


def _diagnose_jobs(invocation: Invocation, names: tuple[str, ...], as_json: bool) -> None:
    from svigil.backend.monitor.monitor import one_snapshot
    from svigil.backend.slurm.queue.ledger import JUST_NOW

    async def read(cluster: Cluster) -> list[Case]:
        refs = await refs_of(cluster, names)
        snapshot = await one_snapshot(cluster, Scope.only(refs), JUST_NOW)
        for notice in snapshot.notices:
            click.echo(f"svigil: {notice}", err=True)
        cases = []
        for job, tasks in snapshot.queue.resolve(refs):
            named = {task.id for task in tasks}
            steps = [step for step in job.cells if step.step is not None and step.parent_id in named]
            cases += [(task, snapshot.reading(task)) for task in (*tasks, *steps)]
        return cases

    groups: dict[tuple[str, str], list[Case]] = {}
    for case in sorted(invocation.run(read), key=_urgency):
        groups.setdefault((_title(*case), _error(case[1])), []).append(case)
    if as_json:
        tasks = [_task_json(*case) for cases in groups.values() for case in cases]
        print_json({**tasks[0], "tasks": tasks})
        return
    for number, ((title, _), cases) in enumerate(groups.items()):
        task, reading = cases[0]
        click.echo("\n" if number else "", nl=False)
        detailed = len(cases) == 1 or _urgency(cases[0])[0] < 3
        _print(title, _ids([task for task, _ in cases]), reading, _task_rows(task, reading) if detailed else {})


def _urgency(case: Case) -> tuple[int, bool]:
    _, reading = case
    cause = reading.diagnosis and reading.diagnosis.cause
    level = 1 if cause is Cause.NAN_LOSS else 0 if cause and cause is not Cause.CANCELLED else 3
    if level == 3 and (reading.outlook in _OUTLOOKS or reading.silence):
        level = 2
    elif not cause:
        level = 4
    return level, not (reading.diagnosis and reading.diagnosis.finding)


def _title(task: Task, reading: Reading) -> str:
    if reading.silence and not reading.failure:
        return _SILENCES[reading.silence.reason]
    if reading.diagnosis:
        return title_of(reading.diagnosis)
    if reading.outlook:
        return _OUTLOOKS.get(reading.outlook, "On track")
    return {Phase.UNKNOWN: "Ended, but Slurm has not said how"}.get(task.phase, task.phase.capitalize())


def _error(reading: Reading) -> str:
    diagnosis = reading.diagnosis
    return shape_of(error_of(diagnosis)) if diagnosis and diagnosis.cause in TOLD_BY_THEIR_ERROR else ""


def _ids(tasks: list[Task]) -> str:
    whole = [task for task in tasks if task.spans and task.step is None]
    arrays = dict.fromkeys(task.job_id for task in whole)
    ids = [array_id(job, (index for task in whole if task.job_id == job for index in task.indices)) for job in arrays]
    others = [f"{task.id} {plain(task.name)}" for task in tasks if not task.spans or task.step is not None]
    return textwrap.shorten(listed(ids + others), 400)


def _task_json(task: Task, reading: Reading) -> TaskDiagnosisJson:
    from svigil.backend.slurm.reasons import why_waiting

    reason = why_waiting(task) if task.phase is Phase.PENDING else None
    return {"id": task.id, "state": task.state, "reason": reason, **diagnosis_json(reading, _log(task, reading))}


def _log(task: Task, reading: Reading) -> str | None:
    finding = reading.diagnosis and reading.diagnosis.finding
    return finding.path if finding else (reading.main_log or task.stdout) if task.started else None


def _rows(reading: Reading) -> dict[str, str]:
    silence = reading.silence
    diagnosis = reading.diagnosis
    outlived = [finding for finding in reading.findings if finding != reading.gpu_unused] if not diagnosis else []
    return {
        **(evidence_rows(diagnosis) if diagnosis else {}),
        "Warning": reading.warning,
        "Culprit": plain(str(reading.culprit)) if reading.failure and reading.culprit else "",
        "Silence": plain(f"{format_duration(silence.seconds)}: {silence.evidence}") if silence else "",
        "Advice": plain(reading.advice),
        "Progress": _progress(reading.progress) if reading.progress else "",
        "Errors": f"{counted(reading.error_count, 'line')} that it went on from. The last: {outlived[-1].line}"
        if outlived
        else "",
    }


def _task_rows(task: Task, reading: Reading) -> dict[str, str]:
    from svigil.backend.slurm.reasons import why_waiting

    on_its_way = reading.outlook not in (None, Outlook.STALLED) or task.timed_out
    needs = reading.forecast.range if reading.forecast and on_its_way else None
    legs = reading.forecast and reading.forecast.legs
    limit = f", and its limit is {format_duration(task.time_limit)}" if task.time_limit else ""
    return {
        **_rows(reading),
        "Forecast": f"It needs {format_range(*needs)} in all{limit}" if needs else "",
        "Legs": f"It goes on by itself, for about {counted(legs, 'more leg')}" if legs else "",
        "Waiting": plain(why_waiting(task)) if task.phase is Phase.PENDING else "",
        "Log": reading.problem or plain(_log(task, reading) or (task.log_note if task.started else "")),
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


def _print(title: str, subject: str, reading: Reading, rows: dict[str, str]) -> None:
    cause = reading.diagnosis and reading.diagnosis.cause
    colour = "red" if cause and cause is not Cause.CANCELLED else "yellow" if reading.outlook in _OUTLOOKS else None
    heading = click.style(title, fg=None if os.environ.get("NO_COLOR") else colour, bold=True)
    click.echo(f"{heading}  {subject}".rstrip())
    width = max(40, min(120, shutil.get_terminal_size().columns)) - 12
    for label, text in rows.items():
        # Paths are left whole, to be copied.
        wrapper = textwrap.TextWrapper(width, max_lines=4, break_long_words=False, break_on_hyphens=False)
        lines = [line for paragraph in text.split("\n") for line in wrapper.wrap(paragraph)]
        for index, line in enumerate(lines):
            heading = "" if index else label
            click.echo(f"  {click.style(f'{heading:<10}', dim=True)}{line}")
