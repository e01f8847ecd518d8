"""Only accounting has a job's steps and command line, and it gets to hear of a new job some seconds late."""

from svigil.backend.model.jobs import Job
from svigil.backend.model.snapshot import Queue
from svigil.backend.slurm.client import Site

YOUNG = 60
CATCHING_UP = (2, 1, 1, 2)  # seconds before each further look


def young_jobs(queue: Queue, now: float) -> list[Job]:
    """Those of which accounting may yet tell more."""
    return [] if queue.accounting_outage else [job for job in queue.jobs if now - job.submitted < YOUNG]


def lacks_submit_line(job: Job, site: Site) -> bool:
    return site.features.has_submit_line and not any(task.submit_line for task in job.tasks + job.attempts)
