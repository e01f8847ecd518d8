"""The last look before anything is stopped."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import Plan, label
from svigil.backend.actions.rerun.later_runs import fetch_later_runs
from svigil.backend.actions.rerun.limits import refusal
from svigil.backend.actions.rerun.overwritten_logs import fetch_writers
from svigil.backend.actions.rerun.resubmit import with_dependency
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, SlurmError
from svigil.backend.history.lineage import read_origins
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.sbatch import Request, try_out
from svigil.backend.slurm.client import Slurm, failure_of
from svigil.backend.slurm.control import Change

MOST_TRIALS = 5
NOTHING_DONE = "Nothing was done."


class ChangedError(InputError):
    """The plan no longer fits. Nothing was done."""


async def check_unchanged(cluster: Cluster, context: ActionContext, plan: Plan) -> None:
    """Consent was for the plan as it was shown. Raises ChangedError if a fact that it rests on no longer holds."""
    changed = await _with_other_facts(cluster.slurm, plan)
    changed = changed or await _with_other_exclusions(cluster.slurm, context, plan)
    changed = changed or await _with_new_offspring(cluster, context, plan)
    if plan.reruns and not changed:
        queue = await control.whole_queue(cluster.slurm, 0)
        changed = await _rerun_meanwhile(cluster.slurm, context, plan, queue)
        changed = changed or await _with_new_log_writers(cluster, context, plan, queue)
    if changed:
        raise ChangedError(f"{label(changed)} has changed since the plan was made", NOTHING_DONE)


async def _with_other_facts(slurm: Slurm, plan: Plan) -> list[Task]:
    tasks = [task for task in (*plan.tasks, *plan.follow_ons) if task.step is None and task.queued]
    now = await control.queued_tasks(slurm, {task.job_id for task in tasks})
    if plan.reruns:
        # A task that was to be submitted anew can be forgotten meanwhile, which changes nothing.
        is_in_place = any(expected.goal == "requeued" for expected in plan.expectations)
        tasks = [task for task in tasks if task.id in now or task.active or is_in_place]
    else:
        # No command harms a task that has ended, so that matters only once there is nothing left to act on.
        tasks = [task for task in tasks if task.id in now and now[task.id].active] or tasks

    def differs(task: Task) -> bool:
        if task.id not in now:
            return True
        if task.id in plan.may_start and now[task.id].phase is Phase.RUNNING:
            return False
        return any(getattr(task, fact) != getattr(now[task.id], fact) for fact in plan.rests_on)

    return list(filter(differs, tasks))


async def _with_other_exclusions(slurm: Slurm, context: ActionContext, plan: Plan) -> list[Task]:
    """A command that sets the excluded nodes spells out those that a task had when the plan was made."""
    if not any("ExcNodeList=" in str(step) for step in plan.steps):
        return []
    now = await control.placements(slurm, {task.job_id for task in plan.tasks})
    known = [task for task in plan.tasks if task.id in now and task.id in context.placements]
    return [task for task in known if now[task.id].excluded != context.placements[task.id].excluded]


async def _with_new_offspring(cluster: Cluster, context: ActionContext, plan: Plan) -> list[Task]:
    """Return the tasks of the jobs for which svigil has meanwhile submitted a rerun or a follow-on."""
    parents = set()
    with suppress(HostError):
        origins = await read_origins(cluster.store)
        parents = {origin.ref.job_id for child, origin in origins.items() if child not in context.known_origins}
    return [task for task in plan.tasks if task.job_id in parents]


async def _rerun_meanwhile(slurm: Slurm, context: ActionContext, plan: Plan, queue: list[Task]) -> list[Task]:
    later = await fetch_later_runs(slurm, plan.tasks, context.jobs, context.recipes, queue, context.known_origins)
    return [task for task in plan.tasks if task.id in later.of and task.id not in context.later_runs.of]


async def _with_new_log_writers(cluster: Cluster, context: ActionContext, plan: Plan, queue: list[Task]) -> list[Task]:
    if not plan.shared_logs:
        return []
    own = {task.job_id for task in plan.tasks}

    def live(writers: Mapping[str, list[Task]]) -> set[tuple[str, str, Phase]]:
        others = ((path, task) for path in plan.shared_logs for task in writers.get(path, ()) if task.active)
        return {(path, task.job_id, task.phase) for path, task in others if task.job_id not in own}

    now = await fetch_writers(cluster, context.login, queue, plan.tasks)
    return plan.tasks if live(now) - live(context.log_writers or {}) else []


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
