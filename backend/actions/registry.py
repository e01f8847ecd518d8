"""The way in: look at the jobs, then plan any number of times. Only a plan's first new job costs Slurm anything."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from svigil.backend.actions.context import ActionContext, Need
from svigil.backend.actions.execution.execute import settle
from svigil.backend.actions.fetch_context import fetch_context
from svigil.backend.actions.intents import Intent
from svigil.backend.actions.plan import STATE, STATE_AND_LIMIT, Plan, label, short
from svigil.backend.actions.rerun.original_submission import script_job
from svigil.backend.actions.rerun.originals import fetch_original
from svigil.backend.actions.rerun.overwritten_logs import fetch_writers
from svigil.backend.actions.verbs.adjust import plan_hold, plan_release, plan_update
from svigil.backend.actions.verbs.cancel import plan_cancel
from svigil.backend.actions.verbs.extend import plan_extend
from svigil.backend.actions.verbs.requeue import plan_requeue
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError
from svigil.backend.model.ids import JobRef, leader_of
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.reasons import whereabouts
from svigil.backend.store.store import Unreadable


class Verb(NamedTuple):
    name: str
    planner: Callable[[ActionContext, Any], Plan]  # takes the intent whose `verb` is this one's name
    rests_on: tuple[str, ...]  # the attributes of a task that must not have changed when its plan is carried out
    needs: Need = Need.NOTHING
    reruns: bool = False  # it may run a task again, which must never happen twice


VERBS = {
    verb.name: verb
    for verb in (
        Verb("cancel", plan_cancel, STATE, Need.AWAITED_ARRAYS),
        Verb("signal", plan_cancel, STATE, Need.STEPS | Need.RECIPES),
        Verb("requeue", plan_requeue, STATE_AND_LIMIT, ~Need.AWAITED_ARRAYS, reruns=True),
        Verb("extend", plan_extend, STATE_AND_LIMIT, ~Need.AWAITED_ARRAYS, reruns=True),
        Verb("hold", plan_hold, STATE),
        Verb("release", plan_release, ("held",)),
        Verb(
            "update", plan_update, (*STATE_AND_LIMIT, "partition", "gpus", "dependency"), Need.LIMITS | Need.PLACEMENTS
        ),
    )
}


async def look(
    cluster: Cluster, verb: Verb, refs: Sequence[JobRef], snapshot: Snapshot | None = None, polled: Ledger | None = None
) -> ActionContext:
    if verb.reruns:
        with suppress(HostError):
            await settle(cluster)  # an interrupted action may have made a job that this one has to know of
    return await fetch_context(cluster, verb.needs, refs, snapshot, polled)


async def plan_action(cluster: Cluster, context: ActionContext, intent: Intent) -> Plan:
    """Raises InputError if there is nothing to do, or if it would not be allowed."""
    may_look_inside = cluster.config.look_inside != "never" and not cluster.config.read_only
    return await complete_plan(cluster, context, lambda: make_plan(context, intent), may_look_inside=may_look_inside)


async def complete_plan(
    cluster: Cluster, context: ActionContext, planner: Callable[[], Plan], *, may_look_inside: bool = False
) -> Plan:
    """Plan, fetch whatever that plan turns out to depend on, and plan again until nothing more is needed."""
    plan = planner()
    while True:
        if plan.shared_logs and context.log_writers is None:
            context.log_writers = await fetch_writers(cluster, context.login, context.queue, context.targets)
        elif parents := {script_job(step.origin.ref.job_id) for step in plan.launches} - context.originals.keys():
            for job_id in sorted(parents):
                await _add_original(cluster, context, job_id, may_look_inside)
        else:
            break
        plan = planner()
    if plan.launches or any(expected.goal == "requeued" for expected in plan.expectations):
        _mind_records(plan, context, cluster.store.unreadable.values())
    return plan


async def _add_original(cluster: Cluster, context: ActionContext, job_id: str, may_look_inside: bool) -> None:
    recipe = context.recipes[job_id]
    original = await fetch_original(cluster, context.jobs[job_id], recipe, may_look_inside=may_look_inside)
    components = [each for each in context.recipes if script_job(each) == job_id]
    context.originals |= dict.fromkeys(components, original)
    context.recipes = {**context.recipes, **dict.fromkeys(components, recipe.with_arguments(original.arguments))}


def make_plan(context: ActionContext, intent: Intent) -> Plan:
    """From the context as it is, which lacks the environments until `plan_action` has been through it."""
    verb = VERBS[intent.verb]
    if verb.planner is not plan_cancel:
        _refuse_foreign(context.targets)
    plan = verb.planner(context, intent)
    plan.reruns = verb.reruns
    plan.rests_on = verb.rests_on
    if not intent.is_filter:
        plan.refusals += [f"{short(name)} is not in the queue." for name in context.absent]
    return plan


def _refuse_foreign(targets: list[Task]) -> None:
    if away := [task for task in targets if task.elsewhere]:
        raise InputError(f"{label(away)} is {whereabouts(away[0])}", "Reach that cluster with --host.")
    if entries := [task for task in targets if task.cron]:
        raise InputError(
            f"{label(entries)} is an entry of scrontab, and runs again by itself", "`scrontab -e` changes it."
        )


def _mind_records(plan: Plan, context: ActionContext, unreadable: Iterable[Unreadable]) -> None:
    """A record that cannot be read must not pass for one that is absent: a task could then run twice."""
    jobs = [context.jobs[job_id] for job_id in {task.job_id for task in plan.tasks}]
    if record := next((record for record in unreadable if _bears_on(record, jobs)), None):
        raise InputError(
            f"A record that may bear on {label(plan.tasks)} cannot be read: {record}",
            "Use the svigil that wrote it. Or see in `svigil jobs` that this has no rerun, and move the file away.",
        )
    if context.unread_origins:
        plan.warn(f"svigil cannot tell whether this has been rerun as another job: {context.unread_origins}.")


def _bears_on(record: Unreadable, jobs: Sequence[Job]) -> bool:
    """Whether it may tell that one of these jobs has been rerun, or how it was submitted."""
    if record.kind == "origins":  # which is filed under the new job, whose id is the greater
        child = leader_of(record.key)
        return not child.isdigit() or any(int(child) >= int(job.leader_id) for job in jobs)
    is_of_job = record.kind in ("submissions", "attempts", "environments") and any(j.id == record.key for j in jobs)
    return is_of_job or record.kind == "unfinished"
