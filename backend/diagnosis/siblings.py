"""The tasks that ran the same program as some that failed."""

from collections.abc import Collection, Iterator, Mapping

from svigil.backend.model.jobs import Job, Phase, Task


def healthy_siblings(job_ids: Collection[str], jobs: Mapping[str, Job]) -> Iterator[Task]:
    """Running or completed, in the same arrays, and then in other jobs with the same name and folder."""
    own = [jobs[job_id] for job_id in job_ids]
    likenesses = set(map(_likeness, own))
    others = (job for job in jobs.values() if job.id not in job_ids and _likeness(job) in likenesses)
    for job in (*own, *others):
        if job.tally.get(Phase.COMPLETED) or job.tally.get(Phase.RUNNING):
            yield from (task for task in job.tasks if task.phase in (Phase.RUNNING, Phase.COMPLETED))


def _likeness(job: Job) -> tuple[str, str]:
    """A loop around sbatch often numbers its names."""
    return "".join(filter(str.isalpha, job.name)), job.tasks[0].work_dir if job.tasks else ""
