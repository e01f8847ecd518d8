"""Which job is a rerun or a follow-on of which."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Final, Literal

from msgspec import Struct

from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase
from svigil.backend.store import Store

KIND: Final = "origins"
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
    origin: Origin | None = None  # on the old job: that of the other one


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
            words = f"rerun as {child}" if origin.kind == "rerun" else f"followed by {child}"
            found[parent].append(Relation(child, words, origin))
    return {job_id: tuple(relations) for job_id, relations in found.items()}


def handed_over(jobs: Iterable[Job], relations: Mapping[str, Iterable[Relation]]) -> tuple[set[str], set[str]]:
    """The ids of the tasks that another job reruns, and of those that one continues if they time out."""
    by_id = {job.id: job for job in jobs if job.id in relations}
    rerun, continued = set[str](), set[str]()
    for job in by_id.values():
        for other, origin in ((by_id.get(each.other), each.origin) for each in relations[job.id]):
            if origin and origin.kind == "rerun":
                rerun.update(task.id for task in job.select(origin.ref) if not task.active)
            elif origin and other:
                standing = [task for task in other.tasks if task.phase is not Phase.CANCELLED]
                indices = {index for task in standing for index in (task.indices if task.spans else [None])}
                continued.update(task.id for task in job.select(origin.ref) if task.index in indices)
    return rerun, continued
