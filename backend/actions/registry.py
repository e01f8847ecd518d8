"""The way in: look at the jobs, then plan any number of times, at no cost to Slurm."""

from collections.abc import Sequence
from contextlib import suppress

from svigil.backend.actions.context import RERUNS, ActionContext
from svigil.backend.actions.execution.execute import settle
from svigil.backend.actions.fetch_context import fetch_context
from svigil.backend.actions.intents import Cancel, Extend, Hold, Intent, Release, Requeue, Update
from svigil.backend.actions.plan import Plan, short
from svigil.backend.actions.verbs.adjust import plan_hold, plan_release, plan_update
from svigil.backend.actions.verbs.cancel import plan_cancel
from svigil.backend.actions.verbs.extend import plan_extend
from svigil.backend.actions.verbs.requeue import plan_requeue
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.snapshot import Snapshot


async def look(cluster: Cluster, verb: str, refs: Sequence[JobRef], snapshot: Snapshot | None = None) -> ActionContext:
    if verb in RERUNS:
        with suppress(HostError):
            await settle(cluster)  # an interrupted action may have made a job that this one has to know of
    return await fetch_context(cluster, verb, refs, snapshot)


def make_plan(context: ActionContext, intent: Intent) -> Plan:
    """Raises InputError if there is nothing to do, or if it would not be allowed."""
    plan = _plan(context, intent)
    is_filter = getattr(intent, "failed_only", False) or getattr(intent, "pending_only", False)
    plan.refusals += [f"{short(name)} is not in the queue." for name in context.absent if not is_filter]
    return plan


def _plan(context: ActionContext, intent: Intent) -> Plan:
    match intent:
        case Cancel():
            return plan_cancel(context, intent)
        case Requeue():
            return plan_requeue(context, intent)
        case Extend():
            return plan_extend(context, intent)
        case Hold():
            return plan_hold(context, intent)
        case Release():
            return plan_release(context, intent)
        case Update():
            return plan_update(context, intent)
