"""Whose jobs, and which of them."""

from collections.abc import Iterable

from msgspec import Struct, structs

from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, tally_of


class LogFolder(Struct, frozen=True):
    """Holds `NAME-%A_%a.out` for an array's tasks, `NAME-%j.out` for a job and `NAME-%j_RUN.out` for its steps."""

    path: str
    name: str | None = None  # None: any


class Scope(Struct, frozen=True, kw_only=True):
    """The user's jobs that a ledger or a monitor follows. Those in `refs` are followed however old they are."""

    refs: tuple[JobRef, ...] = ()
    since: float | None = None  # all that ended within this many seconds too; None for no other job at all
    part: JobRef | None = None  # the rest of its job is left out
    log_folder: LogFolder | None = None

    @classmethod
    def recent(cls, seconds: float, refs: Iterable[JobRef] = ()) -> "Scope":
        return cls(since=seconds, refs=tuple(refs))

    @classmethod
    def live(cls) -> "Scope":
        return cls(since=0)

    @classmethod
    def only(cls, refs: Iterable[JobRef]) -> "Scope":
        return cls(refs=tuple(refs))

    @classmethod
    def exactly(cls, refs: tuple[JobRef, ...], log_folder: LogFolder | None = None) -> "Scope":
        """Several have to be whole jobs."""
        return cls(refs=refs, part=None if refs[1:] else refs[0], log_folder=log_folder)

    @property
    def has_all_jobs(self) -> bool:
        return self.since is not None

    def names(self, job_id: str) -> bool:
        return any(ref.names_job(job_id) for ref in self.refs)

    def covers(self, job_id: str) -> bool:
        return self.has_all_jobs or self.names(job_id)


def narrowed(job: Job, ref: JobRef) -> Job | None:
    """The job, cut down to what `ref` names. If that is a step, the step is the only task."""
    if ref.spans is None and ref.step is None:
        return job
    if not (tasks := job.select(ref)):
        return None
    ids = {task.id for task in tasks}
    lead = next((task for phase in (Phase.RUNNING, Phase.PENDING) for task in tasks if task.phase is phase), tasks[0])
    attempts = structs.replace(job, tasks=job.attempts).select(ref) if ref.step is None else ()
    steps = tuple(step for step in job.steps if step.parent_id in ids)
    requeued = {run.id for run in attempts}
    job = structs.replace(
        job, earlier_failed_steps=tuple(s for s in job.earlier_failed_steps if s.parent_id in requeued)
    )
    return structs.replace(
        job, state=lead.state, phase=lead.phase, tasks=tasks, steps=steps, attempts=attempts, tally=tally_of(tasks)
    )
