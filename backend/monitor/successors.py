"""The jobs that take over from others without svigil's doing: a script's next leg, and a workflow's retry."""

from collections.abc import Mapping, Sequence

from svigil.backend.model.findings import Cause, Detail
from svigil.backend.model.jobs import Job
from svigil.backend.model.lineage import Origin
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.workflows import Workflow


def observed_origins(
    jobs: Sequence[Job], readings: Mapping[str, Reading], workflows: Sequence[Workflow]
) -> dict[str, Origin]:
    """By the id of the later job. They are worked out from what is in view, and never stored."""
    by_id = {job.id: job for job in jobs}
    origins = {
        retry: Origin(kind="rerun", parent=failed, made=by_id[retry].submitted, guessed_environment=False)
        for workflow in workflows
        for failed, retry in workflow.retries.items()
        if failed in by_id and retry in by_id
    }
    for job in jobs:
        reading = readings.get(job.id, UNREAD)
        diagnosis = reading.diagnosis
        is_a_leg = not diagnosis or diagnosis.cause is Cause.TIME_LIMIT or diagnosis.kind == Detail.ENDED_EARLY
        if reading.successor and is_a_leg:
            made = by_id.get(reading.successor, job).submitted
            origins[reading.successor] = Origin(kind="follow-on", parent=job.id, made=made, guessed_environment=False)
    return origins
