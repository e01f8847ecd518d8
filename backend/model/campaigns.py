"""Jobs that are one piece of work without being an array."""

from msgspec import Struct

from svigil.backend.model.jobs import Job, Phase, tally_of
from svigil.backend.model.workflows import Workflow


class Campaign(Struct, frozen=True):
    name: str  # what a command takes for it
    job_ids: tuple[str, ...]  # in the order of submission; a rerun stands in its original's place
    workflow: Workflow | None = None


def as_one_job(campaign: Campaign, jobs: list[Job]) -> Job:
    """For a row and a grid. Its id is no id of Slurm's, so never act on it."""
    tasks = tuple(task for job in jobs for task in job.tasks)
    tally = tally_of(tasks)
    phase = next(phase for phase in (Phase.RUNNING, Phase.PENDING, Phase.FAILED, *Phase) if phase in tally)
    return Job(
        id=f"{jobs[0].id}…",
        name=campaign.workflow.title if campaign.workflow else campaign.name,
        state=next(task.state for task in tasks if task.phase is phase),
        phase=phase,
        project=jobs[0].project,
        submitted=jobs[0].submitted,
        tasks=tasks,
        tally=tally,
    )
