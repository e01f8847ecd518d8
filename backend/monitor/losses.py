"""Gives the runs of a report their verdicts, and finds those whose hours were lost."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.diagnosis.judge import Evidence, judge
from svigil.backend.diagnosis.self_requeue import is_a_leg
from svigil.backend.errors import SvigilError
from svigil.backend.locators.setups import Setups
from svigil.backend.model.findings import Cause, Detail, Diagnosis
from svigil.backend.model.ids import JobRef
from svigil.backend.model.roles import Role
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import MINUTE
from svigil.backend.model.usage import AttemptUsage, JobUsage
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.monitor.one_snapshot import one_snapshot
from svigil.backend.slurm.batch.scripts import fetch_scripts
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.srun import allocation
from svigil.backend.usage.report import Report, report_on_jobs, with_verdicts

UNEXPLAINED = "unexplained"  # it failed, and no log that was read says why
REQUEUED = "requeued"  # accounting overwrites how such an attempt ended
MOST_JOBS = 50  # whose scripts are read to tell their legs
MOST_JUDGED = 500  # jobs
MOST_TASKS = 3000
_OF_A_LEG = (Detail.WARNING_SIGNAL, Detail.ENDED_EARLY)

RunKey = tuple[str, float | None]


async def judged(cluster: Cluster, report: Report) -> Report:
    """Return the report with the verdicts of its costliest jobs. For the others, Slurm's record has to do."""
    refs = _worth_judging(report)
    return await _judged_by(one_snapshot(cluster, Scope.only(refs)), report) if refs else report


async def judged_report_on_jobs(cluster: Cluster, refs: Sequence[JobRef]) -> Report:
    """The logs are read while accounting adds up what was used, and given up if that shows them not to be needed."""
    reading = asyncio.create_task(one_snapshot(cluster, Scope.only(refs)))
    try:
        report = await report_on_jobs(cluster, refs)
        if set(_worth_judging(report)) == set(refs):
            return await _judged_by(reading, report)
    finally:
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)
    return await judged(cluster, report)


async def _judged_by(reading: Awaitable[Snapshot], report: Report) -> Report:
    try:
        return with_verdicts(report, await reading)
    except SvigilError:
        return report


def _worth_judging(report: Report) -> list[JobRef]:
    def importance(job: JobUsage) -> tuple[bool, float]:
        return any(run.outcome is Outcome.FAILED for run in job.runs), sum(map(_weight, job.runs))

    def has_news(run: AttemptUsage) -> bool:
        return bool(run.task.started and (run.task.ended or (run.sampled and run.sampled.spin)))

    refs: list[JobRef] = []
    room = MOST_TASKS
    for job in sorted(report.jobs, key=importance, reverse=True):
        if len(refs) < MOST_JUDGED and len(job.runs) <= room and any(map(has_news, job.runs)):
            refs.append(JobRef.parse(job.id))
            room -= len(job.runs)
    return refs


async def with_their_workflows(cluster: Cluster, report: Report) -> Report:
    """Return a judged report on named jobs, with the jobs of each workflow whose head is among them."""

    def may_be_a_head(run: AttemptUsage) -> bool:
        if run.verdict:
            return run.verdict.role is Role.MANAGER
        return run.task.executing and not (run.task.gpus or run.task.spans or run.task.step is not None)

    heads = [JobRef.parse(job.id) for job in report.jobs if not job.is_array and may_be_a_head(job.runs[0])]
    with suppress(SvigilError):
        snapshot = await one_snapshot(cluster, Scope.only(heads)) if heads else None
        workflows = (snapshot.workflow_of(head.job_id) for head in heads if snapshot)
        known = {job.id for job in report.jobs}
        ids = {task.job_id for each in workflows if each for task in each.children if task.started} - known
        if ids:
            children = await report_on_jobs(cluster, list(map(JobRef, sorted(ids, key=int))))
            return structs.replace(report, jobs=[*report.jobs, *children.jobs])
    return report


async def lost_runs(cluster: Cluster, report: Report) -> dict[str, list[AttemptUsage]]:
    legs: set[RunKey] = set()
    with suppress(SvigilError):
        legs = await _legs(cluster, report)
    lost = defaultdict(list)
    for run in (run for job in report.jobs for run in job.every_run if _attempt(run) not in legs):
        verdict = run.verdict or judge(run.task, Evidence())
        if _is_lost(run, verdict):
            lost[_cause(run, verdict.problem)].append(run)
    return lost


async def _legs(cluster: Cluster, report: Report) -> set[RunKey]:
    """The runs that requeued themselves on their warning signal, and so handed their work on."""
    refs = [JobRef(job.id) for job in report.jobs if any(run.task.was_requeued for run in job.every_run)][:MOST_JOBS]
    if not refs:
        return set()
    jobs = (await Ledger(cluster.slurm, Scope.only(refs)).poll(MINUTE)).jobs
    setups = Setups(cluster)
    scripts = await fetch_scripts(cluster.slurm, jobs, ask_controller=False)
    legs = set()
    for job in jobs:
        setup = await setups.work_out(job.tasks[0], scripts.get(job.id, ""))
        if setup.warning_signal:
            legs |= {(run.id, run.started) for run in job.attempts if is_a_leg(run, setup.warning_time)}
    return legs


def _is_lost(run: AttemptUsage, verdict: Verdict) -> bool:
    if allocation.without_suffix(run.task.name) == allocation.NAME:  # cancelled once it has served
        return False
    if verdict.role.stands_by and verdict.outcome is Outcome.CANCELLED:  # so is a service
        return False
    problem = verdict.problem
    was_run_anew = verdict.outcome is Outcome.CONTINUED and problem and problem.kind not in _OF_A_LEG
    return verdict.outcome in (Outcome.FAILED, Outcome.CANCELLED) or bool(was_run_anew) or run.task.was_requeued


def _cause(run: AttemptUsage, diagnosis: Diagnosis | None) -> str:
    if run.task.was_requeued:
        return REQUEUED
    if not (diagnosis and diagnosis.cause) or (diagnosis.cause is Cause.EXCEPTION and not diagnosis.finding):
        return UNEXPLAINED
    return diagnosis.cause.value


def _weight(run: AttemptUsage) -> float:
    return run.gpu_hours * 100 + run.cpu_hours


def _attempt(run: AttemptUsage) -> RunKey:
    return run.task.id, run.task.started
