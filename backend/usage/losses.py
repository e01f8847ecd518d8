"""The runs whose hours were lost, by cause."""

from collections import defaultdict
from contextlib import suppress

from svigil.backend.cluster import Cluster
from svigil.backend.diagnosis.root_cause import diagnose
from svigil.backend.diagnosis.self_requeue import is_a_leg
from svigil.backend.errors import SvigilError
from svigil.backend.evidence.read_tasks import diagnose_tasks
from svigil.backend.locators.setups import Setups
from svigil.backend.model.findings import Cause, Diagnosis
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase
from svigil.backend.model.scope import Scope
from svigil.backend.model.units import MINUTE
from svigil.backend.model.usage import AttemptUsage, JobUsage
from svigil.backend.slurm.batch.scripts import fetch_scripts
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.srun import allocation
from svigil.backend.usage.report import Report

UNEXPLAINED = "unexplained"  # it failed, and no log that was read says why
REQUEUED = "requeued"  # accounting overwrites how such an attempt ended
MOST_LOGS = 300
MOST_JOBS = 50
MOST_RECORDS = 10_000

Attempt = tuple[str, float | None]


async def lost_runs(cluster: Cluster, report: Report) -> dict[str, list[AttemptUsage]]:
    """The logs of the costliest are read. For the rest, Slurm's record has to do."""
    told: dict[Attempt, Diagnosis | None] = {}
    with suppress(SvigilError):
        told = await _from_logs(cluster, report)
    legs: set[Attempt] = set()
    with suppress(SvigilError):
        legs = await _legs(cluster, report)
    lost = defaultdict(list)
    for job in report.jobs:
        for run in (run for run in job.every_run if _is_lost(run) and _attempt(run) not in legs):
            lost[_cause(run, told.get(_attempt(run)) or diagnose(run.task))].append(run)
    return lost


async def _legs(cluster: Cluster, report: Report) -> set[Attempt]:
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


async def _from_logs(cluster: Cluster, report: Report) -> dict[Attempt, Diagnosis | None]:
    jobs: list[JobUsage] = []
    room = MOST_RECORDS
    # An earlier attempt's log has been overwritten, or holds the later ones as well.
    failed = (job for job in report.jobs if any(map(_is_lost, job.runs)))
    for job in sorted(failed, key=lambda job: -sum(_weight(run) for run in job.runs if _is_lost(run))):
        if len(jobs) < MOST_JOBS and len(job.runs) <= room:
            jobs.append(job)
            room -= len(job.runs)
    if not jobs:
        return {}
    runs = sorted((run for job in jobs for run in job.runs if _is_lost(run)), key=_weight, reverse=True)
    wanted = set(map(_attempt, runs[:MOST_LOGS]))
    queue = await Ledger(cluster.slurm, Scope.only([JobRef(job.id) for job in jobs])).poll(
        MINUTE
    )  # it knows where logs are
    tasks = [task for job in queue.jobs for task in job.tasks if (task.id, task.started) in wanted]
    return dict(zip(((task.id, task.started) for task in tasks), await diagnose_tasks(cluster, tasks), strict=True))


def _is_lost(run: AttemptUsage) -> bool:
    if allocation.without_suffix(run.task.name) == allocation.NAME:  # cancelled once it has served
        return False
    return run.task.phase in (Phase.FAILED, Phase.CANCELLED) or run.task.was_requeued


def _cause(run: AttemptUsage, diagnosis: Diagnosis | None) -> str:
    if run.task.was_requeued:
        return REQUEUED
    if not diagnosis or (diagnosis.cause is Cause.EXCEPTION and not diagnosis.finding):
        return UNEXPLAINED
    return diagnosis.cause.value


def _weight(run: AttemptUsage) -> float:
    return run.gpu_hours * 100 + run.cpu_hours


def _attempt(run: AttemptUsage) -> Attempt:
    return run.task.id, run.task.started
