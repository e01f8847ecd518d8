"""A rerun that died for want of the environment that its first job had."""

from msgspec import structs

from svigil.backend.model.findings import Cause, Diagnosis, Fix


def with_environment_advice(diagnosis: Diagnosis, job_id: str, parent_id: str) -> Diagnosis:
    """For a job whose environment was a guess at its parent's."""
    if diagnosis.cause is Cause.MISSING_MODULE or diagnosis.kind in ("missing_variable", "not_logged_in"):
        advice = (
            f"It did not get the environment of {parent_id}, which svigil did not know in full. "
            f"Activate that, and run `svigil requeue {job_id} --env current`."
        )
        return structs.replace(diagnosis, advice=advice, fix=Fix.ENVIRONMENT)
    return diagnosis
