"""Takes snapshots of one JOB, with its logs read to their ends."""

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, LinkError, NoSlurmError
from svigil.backend.logs.scanner import HUNG
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.watch.scope import LogFolder, narrowed


class Lookout:
    def __init__(self, cluster: Cluster, ref: JobRef, log_folder: LogFolder | None) -> None:
        self._monitor = Monitor(cluster, 0, [ref])
        self.ledger = self._monitor.ledger
        self._link = cluster.link
        self._ref = ref
        self._log_folder = log_folder
        self._files: list[str] = []
        self._folder_problem: HostError | None = None

    async def look(self, max_age: float) -> Snapshot:
        """Raises LinkError. Any other outage is part of the snapshot."""
        queue = await self.ledger.poll(max_age)
        for outage in (queue.outage, queue.accounting_outage):
            if isinstance(outage, LinkError | NoSlurmError):
                raise outage
        jobs = await self._with_named_logs(queue.jobs)
        queue = structs.replace(queue, jobs=tuple(part for job in jobs if (part := narrowed(job, self._ref))))
        await self._monitor.reader.read_all(queue)
        snapshot = self._monitor.snapshot()
        notices = [*snapshot.notices, *filter(None, (queue.outage, queue.accounting_outage, self._folder_problem))]
        return structs.replace(snapshot, queue=queue, notices=tuple(map(str, notices)))

    def is_whole(self, snapshot: Snapshot) -> bool:
        """Whether no outage, lag or hung filesystem may be hiding something."""
        hung = any(HUNG in reading.problem for reading in snapshot.readings.values())
        unlisted = self._folder_problem and self._folder_problem.errno is None
        return not (snapshot.queue.outage or hung or unlisted) and all(map(self.ledger.is_settled, snapshot.jobs))

    async def close(self) -> None:
        await self._monitor.reader.close()

    async def _with_named_logs(self, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
        if not self._log_folder:
            return jobs
        try:
            self._files, self._folder_problem = await self._log_folder.files(self._link), None
        except HostError as problem:
            self._folder_problem = problem
        return tuple(self._log_folder.applied(job, self._files) for job in jobs)
