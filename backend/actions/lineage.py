"""Which job is a rerun or a follow-on of which."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job
from svigil.backend.store import Store

KIND = "origins"
_SLACK = 120  # between a plan's start and its job's submit time, which a slow controller or another clock may cause


class Origin(Struct, frozen=True, kw_only=True):
    """Where a job that svigil submitted comes from. Its tasks have the indices of those that they stand for."""

    kind: Literal["rerun", "follow-on"]
    parent: str  # 811, 812_[3,9] or 811.2
    made: float = 0
    runs: int = 1  # the most that any of those tasks has had, in all the jobs before this one

    @property
    def ref(self) -> JobRef:
        return JobRef.parse(self.parent)

    def made_job(self, job: Job) -> bool:
        return job.was_submitted_at(self.made + _SLACK)

    def stems_from(self, job: Job) -> bool:
        return self.ref.job_id == job.id and job.was_submitted_at(self.made + _SLACK)


class Relation(Struct, frozen=True):
    other: str  # a job id
    words: str  # rerun of 812_[3,9]
    replaces: JobRef | None = None  # on the old job: its tasks that the other one reruns


async def read_origins(store: Store) -> dict[str, Origin]:
    """By the id of the new job."""
    return await store.read(KIND, Origin)


async def lineage(store: Store, jobs: Iterable[Job]) -> dict[str, tuple[Relation, ...]]:
    """By job id, for the old job and the new one alike."""
    by_id = {job.id: job for job in jobs}
    found: dict[str, list[Relation]] = defaultdict(list)
    for child, origin in sorted((await read_origins(store)).items(), key=lambda item: item[1].made):
        parent = origin.ref.job_id
        if child in by_id and origin.made_job(by_id[child]):
            found[child].append(Relation(parent, f"{origin.kind} of {origin.parent}"))
        if parent in by_id and origin.stems_from(by_id[parent]):
            rerun, follow_on = Relation(child, f"rerun as {child}", origin.ref), Relation(child, f"followed by {child}")
            found[parent].append(rerun if origin.kind == "rerun" else follow_on)
    return {job_id: tuple(relations) for job_id, relations in found.items()}
