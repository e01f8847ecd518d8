"""Finds the latest success of a failed task's script, and gathers what is known of both."""

import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import structs

from svigil.backend.changes.differences import Side, differences
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, SlurmError, SvigilError
from svigil.backend.locators.setups import Setups
from svigil.backend.model.changes import Changes
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import DAY
from svigil.backend.model.verdict import Outcome
from svigil.backend.model.work import work_of
from svigil.backend.monitor.one_snapshot import one_snapshot
from svigil.backend.probe.host import repositories
from svigil.backend.probe.logs import search
from svigil.backend.slurm.batch import environments
from svigil.backend.slurm.batch.scripts import fetch_scripts, script_path
from svigil.backend.slurm.queue import sacct

REACH = 7 * DAY  # before the failure
REACH_BY_NAME = 60 * DAY
MOST_CANDIDATES = 3  # that exited with 0, and whose logs are read to see whether they worked


def may_have_worked_before(task: Task, snapshot: Snapshot) -> bool:
    has_failed = snapshot.verdict(task).outcome in (Outcome.FAILED, Outcome.DOUBTFUL)
    return has_failed and task.batch and task.step is None and bool(task.started) and not work_of(task)


async def changes_of(cluster: Cluster, snapshot: Snapshot, task: Task) -> Changes | None:
    """Return None where no success is known. Accounting is asked for those that the snapshot lacks."""
    with suppress(SvigilError):
        if changes := await changes_within(cluster, snapshot, task):
            return changes
        if earlier := await _completed_before(cluster, task):
            refs = [JobRef.parse(each.id) for each in earlier]
            return await _against(cluster, await one_snapshot(cluster, Scope.only(refs)), snapshot, task)
    return None


async def changes_within(cluster: Cluster, snapshot: Snapshot, task: Task) -> Changes | None:
    """Like `changes_of`, among the snapshot's jobs alone."""
    return await _against(cluster, snapshot, snapshot, task)


def success_in(snapshot: Snapshot, failed: Task) -> tuple[Job, Task] | None:
    jobs = {job.id: job for job in snapshot.jobs if job.tasks[0].work_dir == failed.work_dir}
    worked = (t for job in jobs.values() for t in job.tasks if snapshot.verdict(t).outcome is Outcome.SUCCEEDED)
    return next(((jobs[task.job_id], task) for task in _latest_of_each_job(worked, failed)), None)


async def _against(cluster: Cluster, earlier: Snapshot, snapshot: Snapshot, task: Task) -> Changes | None:
    if not (success := success_in(earlier, task)):
        return None
    job = next(job for job in snapshot.jobs if job.id == task.job_id)
    scripts = await fetch_scripts(cluster.slurm, [success[0], job])
    good, bad = [await _side(cluster, *each, scripts.get(each[0].id)) for each in (success, (job, task))]
    program = bad.task.setup.program
    [written_at] = await cluster.link.remote(search.changed_at)([program]) if program else [None]
    return Changes(success[0].id, differences(good, bad, written_at))


async def _side(cluster: Cluster, job: Job, task: Task, script: str | None) -> Side:
    environment = commit = None
    with suppress(HostError):
        if script and not task.setup.flow.is_known:  # the monitor follows the scripts of only the latest jobs
            setups = Setups(cluster)
            await setups.learn_variables([script])
            task = structs.replace(task, setup=(await setups.work_out_all([task], {job.id: script}))[task.id])
        folder = posixpath.dirname(task.setup.program) or task.work_dir
        commit = await cluster.link.remote(repositories.commit_at)(folder, task.started or 0)
        environment = (await environments.ENVIRONMENTS.read(cluster.store, [job])).get(job.id)
        environment = environment or await environments.from_accounting(cluster.slurm, task.id)
    return Side(task, script, environment.variables if environment else None, commit)


async def _completed_before(cluster: Cluster, failed: Task) -> list[Task]:
    slurm = cluster.slurm
    fields = [field for field in await sacct.available(slurm) if field not in sacct.NAMED_BY_THE_DATABASE]
    age = max(0, cluster.link.now() - (failed.submitted or 0) - 60)
    for reach, filters in ((REACH, []), (REACH_BY_NAME, [f"--name={failed.name}"])):
        window = sacct.of_last(age + reach, but_for=age)
        with suppress(SlurmError):  # such as a site's limit on the period
            output = await slurm.ask(sacct.command(fields, "--allocations", "--state=CD", *window, *filters))
            if found := _latest_of_each_job(sacct.parse(output, fields), failed):
                return found[:MOST_CANDIDATES]
    return []


def _latest_of_each_job(tasks: Iterable[Task], failed: Task) -> list[Task]:
    """Return the latest job first, of those with the same script. Of an array, the same index is preferred."""
    script = _script_of(failed)
    earlier: Sequence[Task] = [
        task
        for task in tasks
        if task.work_dir == failed.work_dir and _order(task) < _order(failed) and task.job_id != failed.job_id
    ]
    by_job = {task.job_id: task for task in sorted(earlier, key=lambda task: task.index == failed.index)}
    return sorted((task for task in by_job.values() if _script_of(task) == script), key=_order, reverse=True)


def _order(task: Task) -> tuple[float, int]:
    return task.submitted or 0, int(task.leader_id)


def _script_of(task: Task) -> str:
    """A job without a file, as from `--wrap`, is known by a name that the user has given it."""
    path = script_path(task)
    return posixpath.normpath(path) if path else task.name if task.name not in ("wrap", "sbatch") else task.submit_line
