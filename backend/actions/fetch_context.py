"""Fetches an ActionContext, afresh and in one go."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import structs

from svigil.backend.actions.context import ActionContext, Need
from svigil.backend.actions.rerun.killed_dependents import as_of_now, killed_by
from svigil.backend.actions.rerun.later_runs import fetch_later_runs
from svigil.backend.actions.rerun.original_submission import fetch_recipes
from svigil.backend.actions.rerun.saved_work import fetch_checkpoints, fetch_sources
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.history.attempts import ATTEMPTS
from svigil.backend.history.lineage import read_origins
from svigil.backend.locators.registry import with_known_logs
from svigil.backend.model.ids import JobRef, array_id, leader_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.scope import Scope
from svigil.backend.model.single_tasks import each_by_id, spread
from svigil.backend.model.snapshot import Queue, Snapshot
from svigil.backend.slurm import control
from svigil.backend.slurm.batch import environments
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.client import Site, Slurm
from svigil.backend.slurm.queue.lag import CATCHING_UP, lacks_submit_line, young_jobs
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.resources.limits import read_limits
from svigil.backend.slurm.values import hosts


async def fetch_context(
    cluster: Cluster,
    needs: Need,
    refs: Sequence[JobRef],
    snapshot: Snapshot | None = None,
    polled: Ledger | None = None,
) -> ActionContext:
    """The snapshot gives the causes and forecasts, and says which tasks the user was looking at.

    `polled` is a ledger of the same jobs that has just read accounting, which then need not be asked again.
    """
    slurm = cluster.slurm
    store = cluster.store
    refs = merged(refs)
    origins = {}
    unread = ""
    try:
        origins = await read_origins(store)
    except HostError as error:
        unread = error.message
    leaders = {ref.leader for ref in refs}
    family = {leader_of(job_id) for job_id in Lineage(origins).family([*leaders, *(f"{each}+0" for each in leaders)])}
    if Need.EARLIER_CHANGES in needs:  # recovery holds a failure against that of the job before
        family |= {origins[job_id].ref.leader for job_id in leaders & origins.keys()}
    ledger = await _ledger(slurm, needs, refs, family, polled if family <= leaders else None)
    prunes = Need.AWAITED_ARRAYS in needs and any(ref.spans for ref in refs)
    queue = await control.whole_queue(slurm, 0 if Need.LATER_RUNS in needs or prunes else 30)
    if Need.AWAITED_ARRAYS in needs and _awaits_an_array(queue, ledger.queue.jobs):
        await ledger.poll_accounting(0)  # the controller forgets the tasks that have ended
    seen = {job.id: job for job in (snapshot.jobs if snapshot else ())}
    jobs = {job.id: with_known_logs(job, seen.get(job.id)) for job in ledger.queue.jobs}
    matches = structs.replace(ledger.queue, jobs=tuple(jobs.values())).resolve(refs)
    failed = [task for _, tasks in matches for task in tasks if task.phase in (Phase.FAILED, Phase.CANCELLED)]
    seeks_killed = Need.KILLED_DEPENDENTS in needs and bool(failed)
    killed = await killed_by(slurm, failed, queue) if seeks_killed else {}
    if others := {*killed, *(term.job_id for each in killed.values() for term in each.terms if term.job_id)} - family:
        jobs |= {job.id: job for job in (await Ledger(slurm, Scope.only([*map(JobRef, sorted(others))])).poll(0)).jobs}
    queued = await control.queued_tasks(slurm, _related(jobs, queue))
    chosen = [job for job in jobs.values() if job.leader_id in leaders or job.id in killed]
    shown = (task for job in (snapshot.jobs if snapshot else ()) if job.id in jobs for task in job.tasks)
    context = ActionContext(
        site=await slurm.site(),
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
        shown=each_by_id(shown),
        verdicts=snapshot.verdicts if snapshot else {},
        workflows={job_id: own for job_id in jobs if snapshot and (own := snapshot.workflow_of(job_id))},
        lineage=Lineage.of(origins, jobs.values(), queued),
        unread_origins=unread,
        known_origins=frozenset(origins),
        log_folder=await store.folder("logs"),
    )
    context.absent = _absent(refs, context.targets)
    if Need.LIMITS in needs:
        ran_on = next((task.nodes for task in context.targets if task.started and task.nodes), "")
        context.fetched_limits = await read_limits(slurm, 0, next(iter(hosts(ran_on)), ""))
    if Need.KILLED_DEPENDENTS in needs:
        context.killed = {job_id: as_of_now(each, jobs) for job_id, each in killed.items() if job_id in jobs}
    if Need.RECIPES in needs:
        context.recipes = await fetch_recipes(slurm, chosen)
    if Need.LATER_RUNS in needs:
        ended = [*context.targets, *(task for job_id in killed.keys() & jobs.keys() for task in jobs[job_id].tasks)]
        context.later_runs = await fetch_later_runs(slurm, ended, jobs, context.recipes, queue, origins)
    if Need.LOGIN in needs:
        context.shell = await environments.present(slurm)
    if Need.SAVED_WORK in needs:
        context.sources = await fetch_sources(slurm.link, context)
        try:
            context.checkpoints = await fetch_checkpoints(slurm.link, context)
        except HostError as error:
            context.unread_checkpoints = error.message
    if Need.PLACEMENTS in needs:
        context.placements = await control.placements(slurm, (job.id for job in chosen))
    if Need.EARLIER_CHANGES in needs:
        context.attempts = {}
        with suppress(HostError):
            context.attempts = await ATTEMPTS.read(store, chosen)
    return context


async def _ledger(slurm: Slurm, needs: Need, refs: Sequence[JobRef], family: set[str], polled: Ledger | None) -> Ledger:
    if polled:
        queue = await polled.poll_queue(0)
        if not (queue.outage or _accounting_lags(queue, needs, refs, await slurm.site(), slurm.link.now())):
            return polled
    for pause in (0, *CATCHING_UP):
        await asyncio.sleep(pause)
        ledger = Ledger(slurm, Scope.only([*refs, *map(JobRef, sorted(family))]))
        queue = await ledger.poll_queue(0)
        if queue.outage:
            raise queue.outage
        if Need.STEPS not in needs and all(any(job.select(ref) for job in queue.jobs) for ref in refs):
            break  # a cancel does not wait for accounting
        if not _accounting_lags(await ledger.poll_accounting(0), needs, refs, await slurm.site(), slurm.link.now()):
            break
    return ledger


def _awaits_an_array(queue: Sequence[Task], jobs: Sequence[Job]) -> bool:
    arrays = {job.id for job in jobs if job.is_array}
    terms = (term for task in queue for term in Dependency.printed(task.dependency).terms)
    return any(term.kind == "afterok" and term.index is None and term.job_id in arrays for term in terms)


def merged(refs: Sequence[JobRef]) -> list[JobRef]:
    """The tasks of each array in one ref, however many were marked."""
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


def _accounting_lags(queue: Queue, needs: Need, refs: Sequence[JobRef], site: Site, now: float) -> bool:
    def lacks_something(job: Job) -> bool:
        if any(ref.step is not None and ref.names_job(job.id) and not job.select(ref) for ref in refs):
            return True
        return Need.SUBMIT_LINES in needs and lacks_submit_line(job, site)

    return any(map(lacks_something, young_jobs(queue, now)))


def _related(jobs: Mapping[str, Job], queue: Sequence[Task]) -> set[str]:
    """These jobs, those that wait for them, and whatever else those wait for; as far as they are in the queue."""
    awaited: dict[str, set[str]] = defaultdict(set)
    for task in queue:
        awaited[task.job_id].update(term.job_id for term in Dependency.printed(task.dependency).terms)
    leaders = {leader_of(job_id) for job_id in jobs}
    related = set(jobs).union(*({job_id, *others} for job_id, others in awaited.items() if others & leaders))
    return related & awaited.keys()
