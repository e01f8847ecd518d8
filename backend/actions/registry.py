"""The way in: look at the jobs, then plan any number of times, at no cost to Slurm."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from svigil.backend.actions.context import ActionContext, Need
from svigil.backend.actions.execution.execute import settle
from svigil.backend.actions.fetch_context import fetch_context
from svigil.backend.actions.intents import Intent
from svigil.backend.actions.plan import Plan, short
from svigil.backend.actions.verbs.adjust import plan_hold, plan_release, plan_update
from svigil.backend.actions.verbs.cancel import plan_cancel
from svigil.backend.actions.verbs.extend import plan_extend
from svigil.backend.actions.verbs.requeue import plan_requeue
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.snapshot import Snapshot


class Verb(NamedTuple):
    name: str
    planner: Callable[[ActionContext, Any], Plan]  # takes the intent whose `verb` is this one's name
    needs: Need = Need.NOTHING
    reruns: bool = False  # it may run a task again, which must never happen twice


VERBS = {
    verb.name: verb
    for verb in (
        Verb("cancel", plan_cancel),
        Verb("signal", plan_cancel, Need.STEPS | Need.RECIPES),
        Verb("requeue", plan_requeue, ~Need.NOTHING, reruns=True),
        Verb("extend", plan_extend, ~Need.NOTHING, reruns=True),
        Verb("hold", plan_hold),
        Verb("release", plan_release),
        Verb("update", plan_update, Need.LIMITS),
    )
}


async def look(cluster: Cluster, verb: Verb, refs: Sequence[JobRef], snapshot: Snapshot | None = None) -> ActionContext:
    if verb.reruns:
        with suppress(HostError):
            await settle(cluster)  # an interrupted action may have made a job that this one has to know of
    return await fetch_context(cluster, verb.needs, refs, snapshot)


def make_plan(context: ActionContext, intent: Intent) -> Plan:
    """Raises InputError if there is nothing to do, or if it would not be allowed."""
    verb = VERBS[intent.verb]
    plan = verb.planner(context, intent)
    plan.reruns = verb.reruns
    if not intent.is_filter:
        plan.refusals += [f"{short(name)} is not in the queue." for name in context.absent]
    return plan
