"""All that a plan depends on, fetched afresh and in one go. Planning itself asks Slurm nothing."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec import Struct, field, structs

from svigil.backend.actions.attempts import ATTEMPTS, Attempt, numbers
from svigil.backend.actions.lineage import Origin, read_origins
from svigil.backend.actions.recipes import Recipe, fetch_recipes
from svigil.backend.cluster import Cluster
from svigil.backend.config import Profile
from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.ids import JobRef, array_id
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.partitions import Partition
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.snapshot import Queue, Snapshot
from svigil.backend.slurm import control, squeue
from svigil.backend.slurm.client import Site, Slurm
from svigil.backend.slurm.dependencies import Dependency
from svigil.backend.slurm.ledger import Ledger
from svigil.backend.slurm.partitions import partitions
from svigil.backend.slurm.preludes import FOLLOWS

RERUNS = ("requeue", "extend")  # the verbs that may have to submit a job again
YOUNG = 60
CATCHING_UP = (2, 1, 1, 2)  # seconds before each further look for a job that accounting does not have yet


class Situation(Struct, kw_only=True, dict=True):
    """Every Task in it is a single one: pending ranges are spread out."""

    cluster: str = ""
    user: str = ""
    now: float = 0
    profile: Profile = Profile()
    targets: list[Task]
    named: set[str] = field(default_factory=set)  # the targets that were given by more than their array's id
    absent: list[str] = field(default_factory=list)  # indices that were named, but that Slurm does not know
    jobs: dict[str, Job]  # those of the targets, and the reruns and follow-ons that stem from them
    queued: dict[str, Task] = field(default_factory=dict)  # the controller's tasks of these and of related jobs
    queue: list[Task] = field(default_factory=list)  # all that the user has, in squeue's folded rows
    readings: Mapping[str, Reading] = field(default_factory=dict)
    shown: dict[str, Phase] = field(default_factory=dict)  # of each target, when the user chose it
    origins: dict[str, Origin] = field(default_factory=dict)
    known_origins: frozenset[str] = frozenset()  # every job that svigil had made by then
    partitions: dict[str, Partition] = field(default_factory=dict)
    recipes: dict[str, Recipe] = field(default_factory=dict)
    placements: dict[str, control.Placement] = field(default_factory=dict)
    attempts: dict[str, list[Attempt]] = field(default_factory=dict)
    log_folder: str = ""

    @cached_property
    def tasks(self) -> dict[str, dict[int | None, Task]]:
        """By job id and index."""
        return {job.id: {t.index: t for t in spread(job.tasks, self.queued)} for job in self.jobs.values()}

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {task_id: number for job in self.jobs.values() for task_id, number in numbers(job).items()}

    @cached_property
    def _offspring(self) -> dict[str, list[Task]]:
        found = defaultdict(list)
        for child, origin in sorted(self.origins.items(), key=lambda item: item[1].made):
            step = "" if origin.ref.step is None else f".{origin.ref.step}"
            for index, task in self.tasks.get(child, {}).items():
                moved = task.comment.partition(FOLLOWS)[2]
                parent = moved if moved.isdigit() else origin.ref.job_id
                found[parent + ("" if index is None else f"_{index}") + step].append(task)
        return found

    def reading(self, task: Task) -> Reading:
        return self.readings.get(task.id, UNREAD)

    def number(self, task: Task) -> int:
        """Which attempt of its job this is."""
        return self._numbers.get(task.parent_id, task.restarts + 1)

    def runs(self, task: Task) -> int:
        """How often it has run, counting the jobs that it stems from."""
        return self.number(task) + (self.origins[task.job_id].runs if task.job_id in self.origins else 0)

    def is_edited(self, task: Task) -> bool:
        """Whether its script's file now differs from what was submitted."""
        return task.job_id in self.recipes and bool(self.recipes[task.job_id].edited)

    def is_follow_on(self, task: Task) -> bool:
        return task.job_id in self.origins and self.origins[task.job_id].kind == "follow-on"

    def follow_ons(self, task: Task) -> list[Task]:
        """Those that still wait for it, and theirs."""
        waiting = [t for t in self._offspring[task.id] if self.is_follow_on(t) and t.phase is Phase.PENDING]
        return [found for follow_on in waiting for found in (follow_on, *self.follow_ons(follow_on))]

    def was_rerun(self, task: Task) -> bool:
        """Whether another job was ever made to take over from it, even one that has been cancelled since."""
        job, is_timeout = self.jobs[task.job_id], task.state == "TIMEOUT"
        origins = (origin for origin in self.origins.values() if origin.kind == "rerun" or is_timeout)
        return any(own.id == task.id for origin in origins for own in job.select(origin.ref))

    def successor(self, task: Task) -> Task | None:
        """The task of another job that has taken over from this one."""
        for child in reversed(self._offspring[task.id]):
            took_over = task.state == "TIMEOUT" if self.is_follow_on(child) else not task.active
            if took_over and (later := self.successor(child) or child).phase is not Phase.CANCELLED:
                return later
        return None


def spread(tasks: Iterable[Task], queued: Mapping[str, Task]) -> Iterator[Task]:
    """Each task on its own. A range hides what differs between its tasks, so the controller's word is taken."""
    for task in tasks:
        if not task.spans or task.step is not None or (task.count == 1 and task.phase is not Phase.PENDING):
            yield task
            continue
        for index in task.indices:
            task_id = f"{task.job_id}_{index}"
            own = queued.get(task_id) or structs.replace(task, id=task_id, spans=(range(index, index + 1),))
            yield structs.replace(own, submit_line=task.submit_line)


async def survey(cluster: Cluster, verb: str, refs: Sequence[JobRef], snapshot: Snapshot | None = None) -> Situation:
    """The snapshot gives the causes and forecasts, and says which tasks the user was looking at."""
    slurm, store, refs, origins = cluster.slurm, cluster.store, merged(refs), {}
    with suppress(HostError):
        origins = await read_origins(store)
    # A rerun has taken over the follow-ons of the jobs before it.
    leaders = {ref.leader for ref in refs}
    family = leaders | _family(_forebears(leaders, origins), origins)
    ledger = await _ledger(slurm, verb, refs, family)
    matches, jobs = ledger.resolve(refs), {job.id: job for job in ledger.queue.jobs}
    known_origins = frozenset(origins)
    origins = {
        child: origin
        for child, origin in origins.items()
        if child in jobs
        and origin.made_job(jobs[child])
        and (origin.ref.job_id not in jobs or origin.stems_from(jobs[origin.ref.job_id]))
    }
    queue = squeue.parse((await slurm.shared(squeue.command(), 30)).stdout, slurm.link.now())
    queued = await control.queued_tasks(slurm, _related(jobs, queue))
    chosen = [job for job in jobs.values() if job.id.partition("+")[0] in leaders]
    shown = (task for job in (snapshot.jobs if snapshot else ()) if job.id in jobs for task in job.tasks)
    situation = Situation(
        cluster=(await slurm.site()).name,
        user=(await slurm.link.host()).user,
        now=slurm.link.now(),
        profile=cluster.profile,
        targets=list({task.id: task for _, tasks in matches for task in spread(tasks, queued)}.values()),
        named={
            task.id
            for ref in refs
            for job in chosen
            if ref.spans or ref.step is not None or not job.is_array
            for task in spread(job.select(ref), {})
        },
        jobs=jobs,
        queued=queued,
        queue=queue,
        readings=snapshot.readings if snapshot else {},
        shown={task.id: task.phase for task in spread(shown, {})},
        origins=origins,
        known_origins=known_origins,
        log_folder=await store.folder("logs"),
    )
    situation.absent = _absent(refs, situation.targets)
    if verb in (*RERUNS, "update"):
        with suppress(SlurmError):
            situation.partitions = await partitions(slurm)
    if verb in (*RERUNS, "signal"):
        situation.recipes, situation.placements = await asyncio.gather(
            fetch_recipes(slurm, chosen), control.placements(slurm, (job.id for job in chosen))
        )
        with suppress(HostError):
            situation.attempts = await ATTEMPTS.read(store, chosen)
    return situation


async def _ledger(slurm: Slurm, verb: str, refs: Sequence[JobRef], family: set[str]) -> Ledger:
    for pause in (0, *CATCHING_UP):
        await asyncio.sleep(pause)
        ledger = Ledger(slurm, 0, [*refs, *map(JobRef, sorted(family))])
        queue = await ledger.poll_queue(0)
        if queue.outage:
            raise queue.outage
        if verb not in (*RERUNS, "signal") and all(any(job.select(ref) for job in queue.jobs) for ref in refs):
            break  # a cancel does not wait for accounting
        if not _accounting_lags(await ledger.poll_accounting(0), verb, refs, await slurm.site(), slurm.link.now()):
            break
    return ledger


def merged(refs: Sequence[JobRef]) -> list[JobRef]:
    """A thousand marked tasks are one question."""
    spans: dict[str, list[range]] = defaultdict(list)
    for ref in refs:
        spans[ref.job_id] += ref.spans or () if ref.step is None else ()
    others = [ref for ref in refs if ref.spans is None or ref.step is not None]
    return [JobRef(job_id, tuple(own)) for job_id, own in spans.items() if own] + others


def _absent(refs: Sequence[JobRef], targets: Sequence[Task]) -> list[str]:
    present = {task.id for task in targets}
    asked = (ref for ref in refs if ref.spans and ref.step is None)
    gaps = ((ref, [i for span in ref.spans or () for i in span if f"{ref.job_id}_{i}" not in present]) for ref in asked)
    return [array_id(ref.job_id, indices) for ref, indices in gaps if indices]


def _accounting_lags(queue: Queue, verb: str, refs: Sequence[JobRef], site: Site, now: float) -> bool:
    """Only accounting has a job's steps and command line, and it gets to hear of a new job some seconds late."""

    def lacks_something(job: Job) -> bool:
        if any(ref.step is not None and ref.names_job(job.id) and not job.select(ref) for ref in refs):
            return True
        has_line = any(task.submit_line for task in job.tasks + job.attempts)
        return verb in RERUNS and site.version >= (21, 8) and not has_line

    return not queue.accounting_outage and any(
        now - job.submitted < YOUNG and lacks_something(job) for job in queue.jobs
    )


def _forebears(job_ids: set[str], origins: Mapping[str, Origin]) -> set[str]:
    parents = {origins[job_id].ref.job_id for job_id in job_ids & origins.keys()} - job_ids
    return _forebears(job_ids | parents, origins) if parents else job_ids


def _family(job_ids: set[str], origins: Mapping[str, Origin]) -> set[str]:
    children = {child for child, origin in origins.items() if origin.ref.job_id in job_ids} - job_ids
    return children and children | _family(job_ids | children, origins)


def _related(jobs: Mapping[str, Job], queue: Sequence[Task]) -> set[str]:
    """These jobs, those that wait for them, and whatever else those wait for; as far as they are in the queue."""
    awaited: dict[str, set[str]] = defaultdict(set)
    for task in queue:
        awaited[task.job_id].update(term.job_id for term in Dependency.printed(task.dependency).terms)
    leaders = {job_id.partition("+")[0] for job_id in jobs}
    related = set(jobs).union(*({job_id, *others} for job_id, others in awaited.items() if others & leaders))
    return related & awaited.keys()
