"""How far the snapshots of a JOB can be trusted, and whether it is over."""

from svigil.backend.logs.scanner import HUNG
from svigil.backend.model.ids import JobRef
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome
from svigil.backend.slurm.queue.sacct_feed import LAG


class JobState:
    def __init__(self, ref: JobRef) -> None:
        self._ref = ref
        self._answering_since: float | None = None  # the controller, and accounting if there is any

    def note(self, snapshot: Snapshot) -> None:
        queue = snapshot.queue
        if queue.outage or (queue.accounting_outage and queue.expects_accounting):
            self._answering_since = None
        elif self._answering_since is None:
            self._answering_since = snapshot.taken_at

    def is_active(self, snapshot: Snapshot) -> bool:
        step_is_to_come = self._ref.step is not None and not snapshot.jobs
        return any(job.active for job in (snapshot.whole_jobs if step_is_to_come else snapshot.jobs))

    def is_over(self, snapshot: Snapshot) -> bool:
        return (
            bool(snapshot.jobs) and not self.is_active(snapshot) and not self.problem(snapshot) and _is_whole(snapshot)
        )

    def has_all_records(self, snapshot: Snapshot, min_job_age: float) -> bool:
        """Whether a missing task cannot be one that the controller has forgotten and accounting has yet to get."""
        if self._answering_since is None:
            return False
        if all(snapshot.taken_at - job.submitted < min_job_age for job in snapshot.whole_jobs):
            return True
        caught_up = snapshot.taken_at - self._answering_since > LAG or not self.is_active(snapshot)
        return snapshot.queue.expects_accounting and caught_up and _is_whole(snapshot)

    def problem(self, snapshot: Snapshot) -> str | None:
        """Why the job cannot be followed. A controller that is down is no reason once the job is known: it runs on."""
        queue = snapshot.queue
        if queue.accounting_outage and queue.expects_accounting:
            return str(queue.accounting_outage)
        if queue.unknown and snapshot.jobs and any(not ref.spans and ref.step is None for ref in queue.unknown):
            return f"You have no job {queue.unknown[0]}. `svigil jobs` lists yours."
        if snapshot.jobs or self.is_active(snapshot):
            return None
        where = "and this cluster keeps no accounts" if queue.accounting_outage else "nor in accounting"
        return str(queue.outage or f"You have no such job in the queue, {where}. `svigil jobs` lists yours.")


def _is_whole(snapshot: Snapshot) -> bool:
    """Whether no outage, lag, hung filesystem or unread log may be hiding something."""
    hung = snapshot.may_lack_logs or any(HUNG in reading.problem for reading in snapshot.readings.values())
    unchecked = snapshot.total[Outcome.UNCHECKED]
    return not (snapshot.queue.outage or hung or unchecked) and all(map(snapshot.queue.is_settled, snapshot.jobs))
