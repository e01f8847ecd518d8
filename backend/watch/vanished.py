"""Tasks that are cancelled out of a pending range leave no record. Only one who saw them wait can miss them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from msgspec import structs

from svigil.backend.model.ids import JobRef, format_indices, parse_indices
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.watch.scope import narrowed


def expected(snapshot: Snapshot, known: Mapping[str, str]) -> dict[str, str]:
    """By array, the indices that it had when it was first seen."""
    new = (job for job in snapshot.jobs if job.is_array and _key(job) not in known)
    return {**known, **{_key(job): format_indices(_indices(job)) for job in new}}


def with_vanished(snapshot: Snapshot, jobs: Sequence[Job], ref: JobRef, known: Mapping[str, str]) -> Snapshot:
    """`jobs` are the whole ones, since all that `ref` names may be gone from the snapshot."""
    parts = {job.id: job for job in snapshot.jobs}
    for job in jobs:
        if _key(job) in known and (gone := set(chain(*parse_indices(known[_key(job)]))) - _indices(job)):
            task = Task(id="", job_id=job.id, name=job.name, state="CANCELLED", phase=Phase.CANCELLED)
            task = structs.replace(task.narrowed(list(gone)), submitted=job.submitted)
            part = parts.get(job.id) or structs.replace(job, tasks=(), steps=(), attempts=(), tally={})
            tally = Counter(part.tally) + Counter({Phase.CANCELLED: task.count})
            # Without its indices, an array that was cancelled whole shows as one plain job.
            tasks = tuple(each for each in part.tasks if each.spans)
            tally -= Counter(each.phase for each in part.tasks if not each.spans)
            if whole := narrowed(structs.replace(part, tasks=(*tasks, task), tally=dict(tally)), ref):
                parts[job.id] = whole
    return structs.replace(snapshot, queue=structs.replace(snapshot.queue, jobs=tuple(parts.values())))


def _indices(job: Job) -> set[int]:
    return set(chain.from_iterable(task.indices for task in job.tasks))


def _key(job: Job) -> str:
    return f"{job.id} {job.submitted:.0f}"
