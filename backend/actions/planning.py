"""The way in: look at the jobs, then plan any number of times, at no cost to Slurm."""

from collections.abc import Sequence
from contextlib import suppress

from svigil.backend.actions.adjust import plan_hold, plan_release, plan_update
from svigil.backend.actions.cancel import plan_cancel
from svigil.backend.actions.execute import settle
from svigil.backend.actions.extend import plan_extend
from svigil.backend.actions.intents import Cancel, Extend, Hold, Intent, Release, Requeue, Update
from svigil.backend.actions.plan import Plan, short
from svigil.backend.actions.requeue import plan_requeue
from svigil.backend.actions.situation import RERUNS, Situation
from svigil.backend.actions.survey import survey
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.snapshot import Snapshot


async def look(cluster: Cluster, verb: str, refs: Sequence[JobRef], snapshot: Snapshot | None = None) -> Situation:
    if verb in RERUNS:
        with suppress(HostError):
            await settle(cluster)  # an interrupted action may have made a job that this one has to know of
    return await survey(cluster, verb, refs, snapshot)


def make_plan(situation: Situation, intent: Intent) -> Plan:
    """Raises InputError if there is nothing to do, or if it would not be allowed."""
    plan = _plan(situation, intent)
    is_filter = getattr(intent, "failed_only", False) or getattr(intent, "pending_only", False)
    plan.refusals += [f"{short(name)} is not in the queue." for name in situation.absent if not is_filter]
    return plan


def _plan(situation: Situation, intent: Intent) -> Plan:
    match intent:
        case Cancel():
            return plan_cancel(situation, intent)
        case Requeue():
            return plan_requeue(situation, intent)
        case Extend():
            return plan_extend(situation, intent)
        case Hold():
            return plan_hold(situation, intent)
        case Release():
            return plan_release(situation, intent)
        case Update():
            return plan_update(situation, intent)
