"""Carries out a plan: check, write it down, hand it to the probe whole, verify.

It is sent once. If svigil dies meanwhile, the next instance verifies and journals it.
"""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Final

import msgspec
from msgspec import Struct, field, structs

from svigil.backend import clock
from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.execution.preflight import check_unchanged, check_with_filter, check_with_slurm
from svigil.backend.actions.execution.verify import verify
from svigil.backend.actions.plan import Expectation, Launch, Plan, Step
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, LinkError, SlurmError, SvigilError
from svigil.backend.history import attempts, lineage
from svigil.backend.history.journal import Entry, Result, write_entry
from svigil.backend.link import Lane
from svigil.backend.probe.host import records, steps
from svigil.backend.probe.secrets import WITHHELD
from svigil.backend.slurm import control
from svigil.backend.slurm.batch import sbatch
from svigil.backend.slurm.batch.submissions import remember
from svigil.backend.slurm.client import NEUTRAL

UNFINISHED: Final = "unfinished"
BEGINS_WITHIN = 30  # seconds; the probe refuses a plan that reaches it later
STEP_TAKES_AT_MOST = 600
RECONNECT_FOR = 45


class Progress(Struct):
    at: float = 0
    done: bool = False
    errors: list[str | None] = field(default_factory=list)  # of each step so far: "" for none, None if left out
    jobs: dict[str, str] = field(default_factory=dict)  # the ids of the new ones


class Unfinished(Struct, frozen=True):
    """What it takes to see an action to its end."""

    entry: Entry
    job_ids: set[str]
    step_names: list[str]
    launches: list[Launch]
    expectations: list[Expectation]
    refusals: list[str]


def refuse_if_read_only(cluster: Cluster) -> None:
    if cluster.config.read_only:
        raise InputError("svigil is read-only", "Start it without --read-only, or unset read_only in the config.")


async def carry_out(
    cluster: Cluster, context: ActionContext, plan: Plan, by: str, on_begin: Callable[[], object] = lambda: None
) -> Entry:
    """The verified outcome. Doubts are the caller's to settle. Raises ChangedError if the plan has been overtaken.

    Until `on_begin` has been called, it can be cancelled and leave nothing behind.
    """
    refuse_if_read_only(cluster)
    if any(WITHHELD in word for step in plan.launches for word in step.request.words):
        raise InputError(f"{WITHHELD} stands for a secret that was not stored", "Put the value in its place.")
    await check_with_slurm(cluster, context, plan)
    await check_with_filter(cluster, context, plan)
    if not plan.reruns:  # a rerun is checked once it has its turn, so that two cannot both pass
        await check_unchanged(cluster, context, plan)
    on_begin()
    work, recorded = await _begin(cluster, context, plan, by)
    spelled = [await _spelled(cluster, step, work.entry.id) for step in plan.steps]
    within = max(STEP_TAKES_AT_MOST, steps.COMMAND_TIMEOUT * len(spelled))
    try:
        answer = await cluster.link.remote(steps.perform, Lane.COMMIT, within)(
            steps=spelled,
            folder=await _folder(cluster, work) if recorded else "",
            not_after=work.entry.at + BEGINS_WITHIN,
            options=NEUTRAL,
        )
        progress = msgspec.convert(answer, Progress)
    except (LinkError, HostError) as error:
        progress = await _await_progress(cluster, work, error)
    try:
        return await _finish(cluster, work, progress, plan.steps)
    except SvigilError as error:
        said = "; ".join(_complaints(progress))
        raise SlurmError(
            f"{plan.title} was sent, but its effect could not be checked: {said or error.message}",
            "Do not repeat it blindly: look at `svigil jobs`, or at the journal once Slurm answers.",
        ) from None


async def settle(cluster: Cluster) -> list[Entry]:
    """Verify and record the actions that were interrupted, now that they have come to an end."""
    settled = []
    for work in (await cluster.store.read(UNFINISHED, Unfinished)).values():
        if _is_over(work, progress := await _progress(cluster, work), cluster.link.now()):
            settled.append(await _finish(cluster, work, progress))
    return settled


async def _begin(cluster: Cluster, context: ActionContext, plan: Plan, by: str) -> tuple[Unfinished, bool]:
    """The action's record, and whether it could be stored. A full home must not keep anyone from cancelling."""
    store = cluster.store
    job_ids = {task.job_id for task in plan.tasks}
    launches = [_for_the_record(step) for step in plan.launches]

    def now() -> Unfinished:
        entry = Entry(
            id=sbatch.new_ticket(),
            at=cluster.link.now(),
            title=plan.title,
            by=by,
            effects=tuple(plan.effects),
            commands=tuple(plan.commands),
        )
        return Unfinished(entry, job_ids, [s.name for s in plan.steps], launches, plan.expectations, plan.refusals)

    async def record() -> Unfinished:
        await attempts.record(store, [context.jobs[job_id] for job_id in job_ids], plan.attempts, replace=True)
        work = now()
        await write_entry(store, work.entry)
        await store.write(UNFINISHED, {work.entry.id: work})
        return work

    try:
        if not plan.reruns:
            return (now(), False) if cluster.slurm.sharing_problem else (await record(), True)
        while True:  # a holder that has died is replaced
            async with store.lease("actions", BEGINS_WITHIN) as ours:
                if ours:
                    await settle(cluster)
                    busy = (await store.read(UNFINISHED, Unfinished)).values()
                    if other := next((work.entry for work in busy if work.job_ids & job_ids), None):
                        raise InputError(f"{other.title} is still being carried out", "Look again in a moment.")
                    await check_unchanged(cluster, context, plan)
                    return await record(), True
            await asyncio.sleep(0.25)
    except HostError as problem:
        if launches:
            raise HostError(f"Nothing was done, since svigil cannot keep a record of it: {problem}") from None
        if plan.reruns:
            await check_unchanged(cluster, context, plan)
        return now(), False


async def _finish(cluster: Cluster, work: Unfinished, progress: Progress, sent: Sequence[Step] = ()) -> Entry:
    errors = dict(zip(work.step_names, progress.errors, strict=False))
    jobs = dict(progress.jobs)
    results = []
    for step in sent:
        if isinstance(step, Launch) and errors.get(step.name):
            with suppress(SlurmError):  # this submits nothing: it looks for a job whose id sbatch did not tell
                jobs[step.name] = await sbatch.submit(cluster.slurm, step.request, _ticket(work.entry.id, step))
    for step in work.launches:
        if step.name in jobs:
            origin = structs.replace(step.origin, made=work.entry.at)
            with suppress(HostError):
                await lineage.write_origin(cluster.store, jobs[step.name], origin, len(step.request.components))
                await remember(cluster.store, jobs[step.name], step.submission, step.request.base)
        else:
            results.append(Result(step.origin.parent, False, "no new job was found"))
    expected = [resolved for each in work.expectations if (resolved := each.resolved(jobs))]
    failed = {name for name in work.step_names if errors.get(name) != ""}
    results += await verify(cluster.slurm, expected, failed)
    results += [Result("", False, refusal.rstrip(".")) for refusal in work.refusals]
    complaints = _complaints(progress)
    if not progress.done:
        complaints.append("it was interrupted on the login host")
    entry = structs.replace(
        work.entry,
        results=tuple(results),
        complaints=tuple(complaints),
        new_jobs=tuple(jobs[step.name] for step in work.launches if step.name in jobs),
        denied=any(map(control.is_denial, complaints)),
    )
    with suppress(HostError):
        await write_entry(cluster.store, entry)
        await cluster.store.write(UNFINISHED, {entry.id: None})
    return entry


def _complaints(progress: Progress) -> list[str]:
    return list(dict.fromkeys(filter(None, (control.complaints(error or "") for error in progress.errors))))


async def _await_progress(cluster: Cluster, work: Unfinished, error: SvigilError) -> Progress:
    deadline = clock.monotonic() + RECONNECT_FOR
    while clock.monotonic() < deadline:
        with suppress(SvigilError):
            if _is_over(work, progress := await _progress(cluster, work), cluster.link.now()):
                return progress
        await asyncio.sleep(1)
    raise LinkError(
        f"Lost touch during '{work.entry.title}': {error.message}",
        "The login host finishes what it has begun. Look at the journal before you repeat it.",
    )


async def _progress(cluster: Cluster, work: Unfinished) -> Progress:
    files = await cluster.link.remote(records.read)(folder=await _folder(cluster, work), names=[steps.PROGRESS])
    with suppress(KeyError, ValueError, msgspec.ValidationError):
        return msgspec.convert(json.loads(files[steps.PROGRESS]), Progress)
    return Progress()


def _is_over(work: Unfinished, progress: Progress, now: float) -> bool:
    return progress.done or now > (
        progress.at + STEP_TAKES_AT_MOST if progress.at else work.entry.at + BEGINS_WITHIN + 5
    )


async def _folder(cluster: Cluster, work: Unfinished) -> str:
    return await cluster.store.folder("receipts", work.entry.id)


async def _spelled(cluster: Cluster, step: Step, entry_id: str) -> dict[str, Any]:
    tag = step.__struct_config__.tag
    if not isinstance(step, Launch):
        return {"type": tag, **structs.asdict(step)}
    order = await sbatch.order(cluster.slurm, step.request, _ticket(entry_id, step))
    return {"type": tag, "name": step.name, "needs": step.needs, "order": order}


def _ticket(entry_id: str, step: Launch) -> str:
    return f"{entry_id}-{step.name.strip('<>')}"


def _for_the_record(step: Launch) -> Launch:
    """Leave out what only sbatch needs. The store masks the rest."""
    return structs.replace(step, request=structs.replace(step.request, script="", environment={}))
