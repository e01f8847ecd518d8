"""A rerun that died for want of the environment that its first job had."""

import re

from msgspec import structs

from svigil.backend.model.findings import Cause, Diagnosis

NOT_ITS_OWN = "It did not get the environment"
_MISSING_VARIABLE = re.compile(
    r"KeyError: '[A-Z][A-Z0-9_]+'|unbound variable|parameter (?:null or )?not set|Undefined variable"
    r"|: [A-Z][A-Z0-9_]+: .*\b(?:set|required)\b|\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b.* (?:not (?:set|defined)|must be set)"
    r"|(?i:environment variable|env var|api[_ ]key|conda (?:init|activate))"
)


def with_environment_advice(diagnosis: Diagnosis, job_id: str, parent_id: str) -> Diagnosis:
    """For a job whose environment was a guess at its parent's."""
    is_plain_error = diagnosis.cause is Cause.EXCEPTION
    if diagnosis.cause is Cause.MISSING_MODULE or (is_plain_error and _MISSING_VARIABLE.search(diagnosis.evidence)):
        advice = (
            f"{NOT_ITS_OWN} of {parent_id}, which svigil did not know in full. "
            f"Activate that, and run `svigil requeue {job_id} --env current`."
        )
        return structs.replace(diagnosis, advice=advice)
    return diagnosis
