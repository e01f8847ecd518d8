"""Takes snapshots of one JOB, with its logs read to their ends, and knows how far each can be trusted."""

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, LinkError, NoSlurmError
from svigil.backend.logs.scanner import HUNG
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.slurm.client import Site
from svigil.backend.slurm.queue.sacct_feed import LAG
from svigil.backend.watch.scope import LogFolder, narrowed


class JobState:
    def __init__(self, cluster: Cluster, ref: JobRef, log_folder: LogFolder | None) -> None:
        self._monitor = Monitor(cluster, 0, [ref])
        self.ledger = self._monitor.ledger
        self._cluster = cluster
        self._ref = ref
        self._log_folder = log_folder
        self._files: list[str] = []
        self._folder_problem: HostError | None = None
        self._site = Site({})
        self._answering_since: float | None = None  # the controller, and accounting if there is any

    async def look(self, max_age: float) -> Snapshot:
        """Raises LinkError. Any other outage is part of the snapshot."""
        queue = await self.ledger.poll(max_age)
        for outage in (queue.outage, queue.accounting_outage):
            if isinstance(outage, LinkError | NoSlurmError):
                raise outage
        if queue.polled_at:
            self._site = await self._cluster.slurm.site()
        is_answering = not queue.outage and not (queue.accounting_outage and self._site.has_accounting)
        self._answering_since = (self._answering_since or self._cluster.link.now()) if is_answering else None
        jobs = await self._with_named_logs(queue.jobs)
        queue = structs.replace(queue, jobs=tuple(part for job in jobs if (part := narrowed(job, self._ref))))
        await self._monitor.reader.read_all(queue, paced=True)
        snapshot = self._monitor.snapshot()
        notices = [*snapshot.notices, *filter(None, (queue.outage, queue.accounting_outage, self._folder_problem))]
        return structs.replace(snapshot, queue=queue, notices=tuple(map(str, notices)))

    def is_active(self, snapshot: Snapshot) -> bool:
        step_is_to_come = self._ref.step is not None and not snapshot.jobs
        return any(job.active for job in (self.ledger.queue.jobs if step_is_to_come else snapshot.jobs))

    def is_over(self, snapshot: Snapshot) -> bool:
        return bool(snapshot.jobs) and not self.is_active(snapshot) and self._is_whole(snapshot)

    def has_all_records(self, snapshot: Snapshot) -> bool:
        """Whether a missing task cannot be one that the controller has forgotten and accounting has yet to get."""
        if self._answering_since is None:
            return False
        if all(snapshot.taken_at - job.submitted < self._site.min_job_age for job in self.ledger.queue.jobs):
            return True
        caught_up = snapshot.taken_at - self._answering_since > LAG or not self.is_active(snapshot)
        return self._site.has_accounting and caught_up and self._is_whole(snapshot)

    def problem(self, snapshot: Snapshot) -> str | None:
        """Why the job cannot be followed. A controller that is down is no reason once the job is known: it runs on."""
        queue = snapshot.queue
        if queue.accounting_outage and self._site.has_accounting:
            return str(queue.accounting_outage)
        if snapshot.jobs or self.is_active(snapshot):
            return None
        where = "and this cluster keeps no accounts" if queue.accounting_outage else "nor in accounting"
        return str(queue.outage or f"You have no such job in the queue, {where}. `svigil jobs` lists yours.")

    async def close(self) -> None:
        await self._monitor.reader.close()

    def _is_whole(self, snapshot: Snapshot) -> bool:
        """Whether no outage, lag or hung filesystem may be hiding something."""
        hung = any(HUNG in reading.problem for reading in snapshot.readings.values())
        unlisted = self._folder_problem and self._folder_problem.errno is None
        return not (snapshot.queue.outage or hung or unlisted) and all(map(self.ledger.is_settled, snapshot.jobs))

    async def _with_named_logs(self, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
        if not self._log_folder:
            return jobs
        try:
            self._files, self._folder_problem = await self._log_folder.files(self._cluster.link), None
        except HostError as problem:
            self._folder_problem = HostError(f"The log folder cannot be listed: {problem}", errno=problem.errno)
        return tuple(self._log_folder.applied(job, self._files) for job in jobs)
