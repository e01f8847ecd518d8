"""A job's relatives, in words."""

from svigil.backend.model.lineage import Lineage


def relatives(lineage: Lineage, job_id: str) -> str:
    """`rerun of 812_[3,9], followed by 830`."""
    words = []
    if origin := lineage.origins.get(job_id):
        words.append(f"{origin.kind} of {origin.parent}")
    for child, origin in lineage.children(job_id).items():
        words.append(f"rerun as {child}" if origin.kind == "rerun" else f"followed by {child}")
    return ", ".join(words)
