"""The last look before anything is stopped."""

from contextlib import suppress

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import Plan, label
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, SlurmError
from svigil.backend.history.lineage import read_origins
from svigil.backend.model.jobs import Task
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.sbatch import Request, try_out
from svigil.backend.slurm.control import Change

MOST_TRIALS = 5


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
        raise ChangedError(f"{label(changed)} has changed since the plan was made", "Nothing was done.")


async def check_with_slurm(cluster: Cluster, plan: Plan) -> None:
    """Ask whether Slurm would take the changes, since a QOS or a node's name is beyond what svigil can check."""
    for task, change in plan.trials[:MOST_TRIALS]:
        with suppress(SlurmError):
            refusal = (await try_out(cluster.slurm, _like(task, change))).refusal
            # A site may refuse this stand-in for reasons of its own, so only the difference counts.
            if refusal and not (await try_out(cluster.slurm, _like(task, Change()))).refusal:
                raise InputError(f"Slurm would not take {task.id} with that change: {refusal}", "Nothing was done.")


def _like(task: Task, change: Change) -> Request:
    limit = change.time_limit or task.time_limit
    memory = change.memory or (task.memory or 0) / task.node_count
    options = {
        "partition": change.partition or task.partition,
        "account": task.account,
        "qos": task.qos,
        "nodes": task.node_count,
        "gpus": task.gpus,
        "time": limit and control.minutes(limit),
        "mem": memory and f"{control.megabytes(memory)}M",
        "exclude": ",".join(change.excluded or ()),
    }
    return Request(script="#!/bin/sh\n", directory="/", options={k: str(v) for k, v in options.items() if v})
