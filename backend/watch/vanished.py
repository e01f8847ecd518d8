"""Tasks that are cancelled out of a pending range leave no record. Only one who saw them wait can miss them."""

from collections.abc import Mapping
from itertools import chain

from msgspec import structs

from svigil.backend.events.detect import end_mark
from svigil.backend.model.ids import JobRef, format_indices, parse_indices
from svigil.backend.model.jobs import Job, Phase, Task, tally_of
from svigil.backend.model.scope import narrowed
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.watch.memory import Memory


def expected(snapshot: Snapshot, known: Mapping[str, str]) -> dict[str, str]:
    """By array, the indices that it had when it was first seen."""
    new = (job for job in snapshot.jobs if job.is_array and _key(job) not in known)
    return {**known, **{_key(job): format_indices(_indices(job)) for job in new}}


def with_vanished(snapshot: Snapshot, ref: JobRef, memory: Memory, certain: bool) -> Snapshot:
    """Unless `certain`, only those that have been reported are added. All that `ref` names may be gone."""
    parts = {job.id: job for job in snapshot.jobs}
    for job in (job for job in snapshot.whole_jobs if _key(job) in memory.indices):
        missing = set(chain(*parse_indices(memory.indices[_key(job)]))) - _indices(job)
        if gone := [
            index for index in missing if certain or end_mark(f"{job.id}_{index}", job.submitted) in memory.marks
        ]:
            task = Task(id="", job_id=job.id, name=job.name, state="CANCELLED", phase=Phase.CANCELLED)
            # An array that was cancelled whole, by its indices, shows as one plain job.
            tasks = (
                *(job.tasks if job.is_array else ()),
                structs.replace(task.narrowed(gone), submitted=job.submitted),
            )
            shown = {task.id: task for task in parts[job.id].tasks} if job.id in parts else {}
            steps = parts[job.id].steps if job.id in parts else ()
            whole = structs.replace(
                job, tasks=tuple(shown.get(task.id, task) for task in tasks), steps=steps, tally=tally_of(tasks)
            )
            parts[job.id] = narrowed(whole, ref) or whole
    return structs.replace(snapshot, queue=structs.replace(snapshot.queue, jobs=tuple(parts.values())))


def _indices(job: Job) -> set[int]:
    return set(chain.from_iterable(task.indices for task in job.tasks))


def _key(job: Job) -> str:
    return f"{job.id} {job.submitted:.0f}"
