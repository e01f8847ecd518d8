"""The user's jobs, kept up to date with as few queries as will do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from svigil.backend.errors import HostError, InputError, SlurmError, SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.snapshot import Queue
from svigil.backend.model.text import listed
from svigil.backend.slurm import sacct, squeue
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.join import JobRecords
from svigil.backend.slurm.logpaths import Naming, Patterns, patterns_as_submitted
from svigil.backend.slurm.scripts import fetch_scripts
from svigil.backend.store import JobShelf

PATTERNS = JobShelf("log-patterns", Patterns)
RECENT = 240  # seconds that the shared accounting query looks back
LAG = 60  # by which accounting may trail the controller
SCRIPTS_AT_ONCE = 100


class Ledger:
    """Holds what ended within `since` seconds, and the jobs in `refs` however old. With `since` 0, only those."""

    def __init__(self, slurm: Slurm, since: float, refs: Sequence[JobRef] = ()) -> None:
        self.queue = Queue()
        self.asked_at = 0.0  # when any instance last tried squeue
        self.has_history = False
        self._slurm = slurm
        self._since = since
        self._refs = refs
        self._records: dict[str, JobRecords] = defaultdict(JobRecords)
        self._naming = Naming("", (), {})
        self._min_job_age = 0
        self._polled_at: float | None = None
        self._outage: SvigilError | None = None
        self._accounting_outage: SvigilError | None = None
        self._accounted_at = 0.0
        self._busy_at = 0.0  # when something last ran or changed
        self._remembered: dict[str, Patterns | None] = {}  # None: looked for, and lost

    async def poll(self, max_age: float) -> Queue:
        """Never raises: an outage is part of the result, beside the last good data."""
        await self.poll_queue(max_age)
        return await self.poll_accounting(max_age)

    async def poll_queue(self, max_age: float) -> Queue:
        try:
            await self._read_queue(max_age)
            if max_age and not self.has_history and self._unknown_refs():
                await self._read_queue(0)
        except SvigilError as outage:
            self._outage, self.asked_at = outage, self._slurm.link.now()
        return self._rebuild()

    async def poll_accounting(self, max_age: float) -> Queue:
        if self._polled_at is None:
            return self.queue
        try:
            await self._read_accounting(max_age)
            self._accounting_outage = None
        except SvigilError as outage:
            self._accounting_outage = outage
        with suppress(SvigilError):
            await self._settle_log_paths()
        return self._rebuild()

    def resolve(self, refs: Sequence[JobRef]) -> list[tuple[Job, tuple[Task, ...]]]:
        """What each JOB names, or an error that tells "no such job" from "cannot say"."""
        found = [[(job, tasks) for job in self.queue.jobs if (tasks := job.select(ref))] for ref in refs]
        if unknown := [str(ref) for ref, matches in zip(refs, found, strict=True) if not matches]:
            if self._outage:
                raise self._outage
            if self._accounting_outage:
                raise SlurmError(f"Job {listed(unknown)} is not in the queue", str(self._accounting_outage))
            raise InputError(f"You have no job {listed(unknown)}", "`svigil jobs` lists yours.")
        return [match for matches in found for match in matches]

    async def _read_queue(self, max_age: float) -> None:
        site, host = await self._slurm.site(), await self._slurm.link.host()
        self._naming, self._min_job_age = Naming(host.user, site.version, self._naming.hostnames), site.min_job_age
        answer = await self._slurm.shared(squeue.command(), max_age)
        self.asked_at, self._outage = answer.asked_at, answer.error
        if answer.answered_at is None or answer.answered_at == self._polled_at:
            return
        self._polled_at = answer.answered_at
        live: dict[str, list[Task]] = defaultdict(list)
        for task in squeue.parse(answer.stdout, answer.answered_at):
            live[task.job_id].append(task)
        await self._learn_hostnames(task for tasks in live.values() for task in tasks)
        for job_id in self._records.keys() | live.keys():
            tasks = live.get(job_id, [])
            if self._records[job_id].set_live(tasks) or any(task.phase is Phase.RUNNING for task in tasks):
                self._busy_at = answer.answered_at

    async def _read_accounting(self, max_age: float) -> None:
        if not (await self._slurm.site()).has_accounting:
            raise SlurmError("Accounting is off on this cluster", "Steps and older jobs cannot be shown.")
        fields, now = await sacct.available(self._slurm), self._slurm.link.now()
        if not self.has_history:
            await self._read_history(fields, max_age)
        elif self._busy_at + LAG < self._accounted_at:
            pass  # nothing has happened that squeue could not tell
        elif (gap := now - self._accounted_at + LAG) + max(max_age, self._slurm.poll_floor) > RECENT:
            await self._note(await self._slurm.ask(sacct.command(fields, *sacct.of_last(gap))), fields)
        else:
            answer = await self._slurm.shared(sacct.command(fields, *sacct.of_last(RECENT, pending_too=False)), max_age)
            await self._note(answer.checked(), fields)
            now = answer.asked_at
        self._accounted_at, self.has_history = now, True

    async def _read_history(self, fields: Sequence[str], max_age: float) -> None:
        polled_at, tasks = self._polled_at or 0, []
        if self._since:
            window = sacct.of_last(self._since)
            tasks = await self._note(await self._slurm.ask(sacct.command(fields, *window), timeout=180), fields)
        # An array that began before the window would have holes.
        start = self._slurm.link.now() - self._since
        whole = {job.id for job in self._rebuild().jobs if job.is_array and job.submitted < start and self._since}
        if whole := whole | {ref.leader for ref in self._refs}:
            query = sacct.command(fields, *sacct.of_jobs(sorted(whole)), f"--user={self._naming.user}")
            tasks += await self._note(await self._slurm.ask(query, timeout=180), fields)
        moments = (moment for task in tasks for moment in (task.submitted, task.started, task.ended) if moment)
        if max_age and not self._outage and max(moments, default=0) >= int(polled_at):
            await self._read_queue(1e-3)  # the shared poll is young, but already overtaken

    async def _note(self, output: str, fields: Sequence[str]) -> list[Task]:
        tasks = sacct.parse(output, fields)
        await self._learn_hostnames(tasks)
        for task in tasks:
            # What began after the last squeue waits for the next one, or it would seem lost.
            too_new = task.active and (task.submitted or 0) >= int(self._polled_at or 0)
            if not too_new if task.step is None else task.job_id in self._records:
                self._records[task.job_id].note(task)
        return tasks

    async def _learn_hostnames(self, tasks: Iterable[Task], patterns: str = "") -> None:
        """Before 25.11, `%N` is the node's host name, which need not be its name in Slurm."""
        if self._naming.hostnames or self._naming.version >= (25, 11):
            return
        if "%N" in patterns or any("%N" in t.stdout_pattern + t.stderr_pattern + t.submit_line for t in tasks):
            with suppress(SlurmError):
                nodes = (await self._slurm.fact(["sinfo", "--all", "--Node", "--noheader", "--format=%N %n"])).split()
                hostnames = {node: host.partition(".")[0] for node, host in zip(nodes[::2], nodes[1::2], strict=False)}
                self._naming = Naming(self._naming.user, self._naming.version, hostnames)

    async def _settle_log_paths(self) -> None:
        """Remember where running jobs write, and work that out for the jobs that Slurm has forgotten."""
        started = [job for job in self._rebuild().jobs if any(task.started and task.batch for task in job.tasks)]
        new = [job for job in started if job.id not in self._remembered]
        with suppress(HostError):
            self._remembered |= await PATTERNS.read(self._slurm.store, new)
        lost = [job for job in new if job.id not in self._remembered and not self._records[job.id].patterns]
        lost = sorted(lost, key=lambda job: (not self._is_named(job), job.phase is not Phase.FAILED))[:SCRIPTS_AT_ONCE]
        scripts = await fetch_scripts(self._slurm, lost)
        found = {job.id: patterns_as_submitted(job.tasks[0], scripts.get(job.id)) for job in lost}
        found |= {
            job.id: seen for job in new if job.id not in self._remembered and (seen := self._records[job.id].patterns)
        }
        self._remembered |= found
        for job in new:
            if patterns := self._remembered.get(job.id):
                await self._learn_hostnames((), patterns.stdout + patterns.stderr)
                self._records[job.id].set_patterns(patterns)
        await PATTERNS.write(self._slurm.store, [(job, known) for job in new if (known := found.get(job.id))])

    def _rebuild(self) -> Queue:
        cutoff, jobs = self._slurm.link.now() - self._since, []
        everything = [records.job(self._naming, self._min_job_age) for records in self._records.values()]
        for job in everything:
            if self._is_named(job) or (self._since and (job.active or _last_seen(job) >= cutoff)):
                jobs.append(job)
            elif not any(task.queued for task in job.tasks):
                del self._records[job.id]
                self._remembered.pop(job.id, None)
        running = (task for job in everything if job.active for task in job.tasks if task.phase is Phase.RUNNING)
        self.queue = Queue(
            jobs=tuple(sorted(jobs, key=lambda job: [int(part) for part in job.id.split("+")])),
            polled_at=self._polled_at,
            outage=self._outage,
            accounting_outage=self._accounting_outage,
            gpus_in_use=sum(task.gpus for task in running if task.state != "SUSPENDED"),
        )
        return self.queue

    def _is_named(self, job: Job) -> bool:
        return any(ref.names_job(job.id) for ref in self._refs)

    def _unknown_refs(self) -> bool:
        return any(not any(map(ref.names_job, self._records)) for ref in self._refs)


def _last_seen(job: Job) -> float:
    """When it ended or, where that is unknown, the latest that it can have ended."""
    return max(task.ended or (task.started or job.submitted) + (task.time_limit or 0) for task in job.tasks)
