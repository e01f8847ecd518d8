"""Finds the jobs that Slurm cancelled because a job that they waited for had failed (`--kill-on-invalid-dep`)."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from svigil.backend.errors import InputError, SlurmError
from svigil.backend.model.ids import job_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm import values
from svigil.backend.slurm.batch.dependencies import Dependency, Term
from svigil.backend.slurm.batch.options import read_submit_line
from svigil.backend.slurm.client import Slurm

KILLED_WITHIN = 15 * MINUTE  # of the parent's end
FIELDS = ("JobID", "State", "SubmitLine")


async def killed_by(slurm: Slurm, failed: list[Task], queue: Iterable[Task]) -> dict[str, Dependency]:
    """By job id, with what each waited for. A job comes after those that it waited for."""
    if not failed:
        return {}
    cancelled = await _accounted(slurm, failed) | {
        task.job_id: Dependency.printed(task.dependency)
        for task in queue
        if task.phase is Phase.CANCELLED and task.reason == "DependencyNeverSatisfied"
    }
    parents = {task.leader_id for task in failed}
    found = {}
    for job_id in sorted(filter(str.isdigit, cancelled), key=int):
        if any(term.job_id in parents and _needs_success(term) for term in cancelled[job_id].terms):
            found[job_id] = cancelled[job_id]
            parents.add(job_id)
    return found


def as_of_now(dependency: Dependency, jobs: Mapping[str, Job]) -> Dependency:
    """As the controller would print it: without the terms that have been met, and with the broken ones marked."""
    terms = []
    for term in dependency.terms:
        job = jobs.get(term.job_id)
        tasks = [task for task in job.tasks if term.index in (None, task.index)] if job else []
        is_broken = _needs_success(term) and any(task.phase in (Phase.FAILED, Phase.CANCELLED) for task in tasks)
        if is_broken or term.failed or not term.job_id or any(task.active for task in tasks):
            terms.append(Term(term.kind, term.job_id, term.index, term.delay, is_broken or term.failed))
    return Dependency(tuple(terms), dependency.any_of)


def _needs_success(term: Term) -> bool:
    return term.kind in ("afterok", "aftercorr")


async def _accounted(slurm: Slurm, failed: list[Task]) -> dict[str, Dependency]:
    """Accounting has a dependency only in the command line. It names whoever cancelled a job, unless Slurm did."""
    site = await slurm.site()
    # While the controller has the parent, it has the jobs that ended after it.
    ends = [task.ended for task in failed if task.ended and not task.queued]
    now = slurm.link.now()
    if not ends or not (site.has_accounting and site.features.has_submit_line):
        return {}
    window = [
        f"--starttime=now-{now - min(ends) + MINUTE:.0f}",
        f"--endtime=now-{max(0, now - max(ends) - KILLED_WITHIN):.0f}",
    ]
    layout = ["--noheader", "--parsable", f"--delimiter={values.SEPARATOR}", f"--format={','.join(FIELDS)}"]
    found = {}
    with suppress(SlurmError):
        output = await slurm.ask(["sacct", "--allocations", "--state=CANCELLED", *window, *layout])
        for row in values.rows(output, FIELDS):
            spelled = read_submit_line(row["SubmitLine"])[0].get("dependency")
            if spelled and row["State"] == "CANCELLED":
                with suppress(InputError):
                    found[job_of(row["JobID"])] = Dependency.typed(spelled)
    return found
