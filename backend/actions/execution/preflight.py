"""The last look before anything is stopped."""

from contextlib import suppress

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import Plan, label
from svigil.backend.actions.rerun.limits import refusal
from svigil.backend.actions.rerun.resubmit import with_dependency
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, SlurmError
from svigil.backend.history.lineage import read_origins
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.sbatch import Request, try_out
from svigil.backend.slurm.client import failure_of
from svigil.backend.slurm.control import Change

MOST_TRIALS = 5
NOTHING_DONE = "Nothing was done."


class ChangedError(InputError):
    """The plan no longer fits. Nothing was done."""


async def check_unchanged(cluster: Cluster, context: ActionContext, plan: Plan) -> None:
    """A task that has finished meanwhile must not be rerun, nor a limit lowered that someone has just raised."""

    def essence(task: Task | None) -> object:
        return task and task.queued and (task.phase, task.restarts, task.time_limit)

    tasks = [task for task in plan.tasks if task.step is None and task.queued]
    now = await control.queued_tasks(cluster.slurm, {task.job_id for task in tasks})
    # A task that was to be submitted anew can be forgotten meanwhile, which changes nothing.
    requeued = {name for e in plan.expectations if e.goal == "requeued" for name in e.ids}
    changed = [
        task
        for task in tasks
        if essence(task) != essence(now.get(task.id)) and (task.id in now or task.active or requeued)
    ]
    with suppress(HostError):
        for child, origin in (await read_origins(cluster.store)).items():
            if child not in context.known_origins:
                changed += [task for task in plan.tasks if task.job_id == origin.ref.job_id]
    if changed:
        raise ChangedError(f"{label(changed)} has changed since the plan was made", NOTHING_DONE)


async def check_with_slurm(cluster: Cluster, context: ActionContext, plan: Plan) -> None:
    """Ask whether Slurm would take the changes: a node's name, or a site's filter, is beyond what svigil can check."""
    for task, change in plan.trials[:MOST_TRIALS]:
        with suppress(SlurmError):
            trial = await try_out(cluster.slurm, _like(task, change))
            can_wait = trial.nodes_away and task.phase is not Phase.RUNNING
            # A site may refuse this stand-in for reasons of its own, so only the difference counts.
            if trial.refusal and not can_wait and not (await try_out(cluster.slurm, _like(task, Change()))).refusal:
                raise InputError(f"Slurm would not take {task.id} with that change: {trial.refusal}", NOTHING_DONE)
    for step in [step for step in plan.launches if step.name in plan.routed][:MOST_TRIALS]:
        with suppress(SlurmError):
            trial = await try_out(cluster.slurm, with_dependency(step.request, ""))
            if trial.refusal and not trial.nodes_away:
                raise InputError(f"Slurm would not take the new job: {trial.refusal}", NOTHING_DONE)
            shape = structs.replace(plan.routed[step.name], partition=trial.partition)
            if objections := context.limits.objections(shape):
                raise refusal(context.limits, f"The new job for {step.origin.parent}", shape, objections[0])


async def check_with_filter(cluster: Cluster, context: ActionContext, plan: Plan) -> None:
    """A site's filter judges an update before Slurm does. So one that changes nothing shows what it would say."""
    running = [(task, change) for task, change in plan.trials if task.executing and context.site.filters_jobs]
    for task, change in running[:MOST_TRIALS]:
        had = (context.placements.get(task.id) or control.Placement()).memory or 0
        harmless = Change(
            time_limit=task.time_limit if change.time_limit else None,
            memory=max(change.memory, had) if change.memory else None,  # Slurm can take memory from a running job
            partition=change.partition,
            excluded=change.excluded,
        )
        argv = control.update([task.id], harmless)
        output = await cluster.slurm.run(argv) if harmless else None
        if output and (failure := failure_of(argv, output)) and not control.is_not_pending(output.stderr):
            if failure.hint:  # the controller is away
                raise failure
            raise InputError(
                f"The site would not let {task.id} be changed: {control.complaints(output.stderr)}",
                f"{NOTHING_DONE} A new job may take its place: `svigil requeue` has --new.",
                option="--new",
            )


def _like(task: Task, change: Change) -> Request:
    limit = change.time_limit or task.time_limit
    memory = change.memory or (task.memory or 0) / task.node_count
    options = {
        "partition": change.partition or task.partition,
        "account": task.account,
        "qos": change.qos or task.qos,
        "nodes": task.node_count,
        "gpus": task.gpus,
        "time": limit and control.minutes(limit),
        "mem": memory and f"{control.megabytes(memory)}M",
        "exclude": ",".join(change.excluded or ()),
    }
    return Request(script="#!/bin/sh\n", directory="/", options={k: str(v) for k, v in options.items() if v})
