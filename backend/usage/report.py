"""What named jobs, or all those of a period, used."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct, structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import SlurmError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.silence import Reason
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import listed
from svigil.backend.model.usage import AttemptUsage, JobUsage
from svigil.backend.slurm.resources import usage_query
from svigil.backend.usage.flags import Flagger
from svigil.backend.usage.saved_samples import with_kept_samples

REQUEUE_SLACK = 120  # seconds by which the controller may outlive MinJobAge


class Report(Struct, frozen=True):
    jobs: Sequence[JobUsage]
    flagger: Flagger
    period: float | None = None  # None: the jobs were named


async def report_on_period(cluster: Cluster, seconds: float) -> Report:
    runs = await with_kept_samples(cluster.store, await usage_query.runs_of_period(cluster.slurm, seconds))
    site = await cluster.slurm.site()
    jobs = [_job(group[0].task.job_id, group) for group in grouped(runs, site.min_job_age)]
    return Report(jobs, Flagger(cluster.config.usage, site), seconds)


async def report_on_jobs(cluster: Cluster, refs: Sequence[JobRef], max_age: float = 0) -> Report:
    """A timed query has a `max_age`. Any other waits a little for a job that accounting has yet to hear of."""
    site = await cluster.slurm.site()
    for pause in (0,) if max_age else (0, 2, 5):
        await asyncio.sleep(pause)
        runs = await with_kept_samples(cluster.store, await usage_query.runs_of_jobs(cluster.slurm, refs, max_age))
        newest = {group[0].task.job_id: group for group in grouped(runs, site.min_job_age)}
        found = {ref: list(_named(ref, newest)) for ref in refs}
        if not (missing := [ref for ref, jobs in found.items() if not jobs]):
            return Report(list(chain.from_iterable(found.values())), Flagger(cluster.config.usage, site))
        if not max_age and not pause:
            await cluster.find(missing)  # which tells a job that does not exist
    raise SlurmError(f"Accounting has no record of {listed(list(map(str, missing)))} yet", "Try again in a minute.")


def with_verdicts(report: Report, snapshot: Snapshot) -> Report:
    """Add what only the monitor can tell, since it reads the logs: how each run ended, or that it makes no progress."""
    started = {task.id: task.started for job in snapshot.jobs for task in job.tasks}

    def told(run: AttemptUsage) -> AttemptUsage:
        if started.get(run.task.id) != run.task.started:
            return run
        silence = snapshot.reading(run.task).silence
        since = silence.since if silence and silence.reason is not Reason.BUFFERED else None
        verdict = None if run.task.active else snapshot.verdicts.get(run.task.id)
        return structs.replace(run, silent_since=since, verdict=verdict)

    seen = {job.id for job in snapshot.jobs}
    jobs = [
        structs.replace(job, runs=tuple(map(told, job.runs))) if job.runs[0].task.job_id in seen else job
        for job in report.jobs
    ]
    return structs.replace(report, jobs=jobs)


def grouped(runs: Iterable[AttemptUsage], min_job_age: float) -> Iterator[list[AttemptUsage]]:
    """The runs of each job, oldest job first. Ids are reused, but a job can be requeued only while it is remembered."""
    groups: list[list[AttemptUsage]] = []
    latest: dict[str, tuple[list[AttemptUsage], float]] = {}
    for run in sorted(runs, key=lambda run: (run.task.submitted or 0, len(run.task.job_id), run.task.job_id)):
        task = run.task
        group, remembered_until = latest.get(task.job_id, ([], 0))
        if not group or (min_job_age and (task.submitted or 0) > remembered_until and not task.restarts):
            groups.append(group := [])
        group.append(run)
        until = (task.ended or float("inf")) + min_job_age + REQUEUE_SLACK
        latest[task.job_id] = group, max(remembered_until, until)
    return iter(groups)


def _named(ref: JobRef, jobs: dict[str, list[AttemptUsage]]) -> Iterator[JobUsage]:
    wanted = set(chain.from_iterable(ref.spans or ()))
    for job_id, runs in jobs.items():
        chosen = [run for run in runs if ref.names_job(job_id) and run.task.step == ref.step]
        if ref.spans:
            overlaps = ((run, [index for index in run.task.indices if index in wanted]) for run in chosen)
            chosen = [_narrowed(run, indices) for run, indices in overlaps if indices]
        if chosen:
            yield _job(str(structs.replace(ref, job_id=job_id)), chosen)


def _narrowed(run: AttemptUsage, indices: list[int]) -> AttemptUsage:
    return run if len(indices) == run.task.count else structs.replace(run, task=run.task.narrowed(indices))


def _job(job_id: str, runs: Sequence[AttemptUsage]) -> JobUsage:
    """`runs` are in the order of their submission."""
    by_task: dict[str, list[AttemptUsage]] = defaultdict(list)
    for run in runs:
        by_task[run.task.id].append(run)
    latest = sorted((each[-1] for each in by_task.values()), key=lambda run: run.task.index or 0)
    earlier = (run for each in by_task.values() for run in each[:-1] if run.task.started)
    return JobUsage(job_id, tuple(latest), tuple(earlier))
