"""`svigil diagnose`. A FILE needs no cluster, so nothing that reaches one is imported for it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from svigil.backend.diagnosis.culprit import with_culprit
from svigil.backend.diagnosis.divergence import exploded_loss
from svigil.backend.diagnosis.root_cause import diagnose_logs, diagnose_rule, gpu_unused
from svigil.backend.errors import InputError, SvigilError
from svigil.backend.logs.local import find_beside, read_file
from svigil.backend.logs.log import runaway_notice
from svigil.backend.model.ids import JobRef
from svigil.backend.model.reading import Reading
from svigil.backend.model.scope import Scope
from svigil.backend.model.text import plain
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.monitor.documents import TaskDiagnosisJson
from svigil.backend.monitor.export import diagnosis_json
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.names import AmbiguousNameError, is_group, refs_of
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.verdicts import Case, block, cases_in, grouped, log_of, rows_of, text_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from svigil.backend.cluster import Cluster
    from svigil.backend.model.jobs import Job
    from svigil.backend.model.snapshot import Snapshot

MOST_COMPARED = 3  # kinds of failure, with the job that worked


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
    diagnosis = diagnose_logs([log]) or exploded_loss([log.progress.trace])
    if diagnosis and diagnosis.finding and (rules_log := find_beside(path, diagnosis.finding.leads_to)):
        diagnosis = diagnose_rule(diagnosis, read_file(rules_log, invocation.config.logs)[0])
    elsewhere = diagnosis.finding.path if diagnosis and diagnosis.finding and diagnosis.finding.path != log.path else ""
    reading = Reading(
        findings=log.marks.findings, gpu_unused=gpu_unused([log]), error_count=log.marks.count, trace=log.progress.trace
    )
    problem = diagnosis and with_culprit(diagnosis, [log])
    # Without Slurm's record there is no outcome, and no job for a remedy to apply to.
    verdict = Verdict(
        Outcome.UNKNOWN, problem, None, problem.culprit if problem else None, problem.advice if problem else ""
    )
    if as_json:
        where = os.path.abspath(elsewhere or path) if elsewhere or str(path) != "-" else None
        print_json({**diagnosis_json(reading, verdict, where), "outcome": None})
        return
    title = problem.title if problem else "No sign of failure" if log.size else "The log is empty"
    click.echo(block(title, "red" if problem else None, "", rows_of(reading, verdict) | {"Log": plain(elsewhere)}))


def _diagnose_jobs(invocation: Invocation, names: tuple[str, ...], as_json: bool) -> None:
    from svigil.backend.monitor.one_snapshot import one_snapshot
    from svigil.backend.slurm.queue.ledger import JUST_NOW

    async def read(cluster: Cluster) -> list[Case]:
        refs = await refs_of(cluster, names)
        snapshot = await one_snapshot(cluster, Scope.only(refs), JUST_NOW)
        headed = (each.workflow for each in snapshot.campaigns if each.workflow and each.workflow.head)
        failures = [
            JobRef.parse(task.id) for each in headed if JobRef(each.job_ids[0]) in refs for task in each.failures
        ]
        if failures := [ref for ref in failures if JobRef(ref.job_id) not in refs]:
            refs += failures
            snapshot = await one_snapshot(cluster, Scope.only(refs))
        for notice in snapshot.notices:
            click.echo(f"svigil: {notice}", err=True)
        cases = await _with_changes(cluster, snapshot, cases_in(snapshot, refs))
        return cases if as_json else await _with_last_looks(cluster, snapshot.jobs, cases)

    cases = invocation.run(read)
    if as_json:
        tasks = [_task_json(case) for alike in grouped(cases) for case in alike]
        print_json({**tasks[0], "tasks": tasks})
    else:
        click.echo(text_of(cases))


async def _with_changes(cluster: Cluster, snapshot: Snapshot, cases: list[Case]) -> list[Case]:
    from svigil.backend.changes.last_success import changes_of, may_have_worked_before

    firsts = [first.task for first, *_ in grouped(cases) if may_have_worked_before(first.task, snapshot)]
    found = {task.id: await changes_of(cluster, snapshot, task) for task in firsts[:MOST_COMPARED]}
    return [case._replace(changes=found.get(case.task.id)) for case in cases]


async def _with_last_looks(cluster: Cluster, jobs: Sequence[Job], cases: list[Case]) -> list[Case]:
    """Only the first task of each group is told in full."""
    firsts = [first for first, *_ in grouped(cases)]
    stopped = [case.task for case in firsts if case.verdict.problem and not case.task.active]
    if not stopped:
        return cases
    from svigil.backend.inspection.look import kept_looks
    from svigil.tui.view.looks import moment

    looks = await kept_looks(cluster, jobs, stopped)

    def told(case: Case) -> Case:
        if not (look := looks.get(case.task.id)) or not look.kept_from:
            return case
        words = f"At {moment(look.kept_from, case.now)}, {look.headline}. `svigil inspect {case.task.id}` shows it."
        return case._replace(last_look=words)

    return [*map(told, cases)]


def _task_json(case: Case) -> TaskDiagnosisJson:
    from svigil.backend.slurm.reasons import why_waiting

    task, reading, verdict, *_ = case
    reason = why_waiting(task) if verdict.outcome is Outcome.PENDING else None
    diagnosis = diagnosis_json(reading, verdict, log_of(case))
    return {"id": task.id, "state": task.state, "reason": reason, **diagnosis, "changes": case.changes}
