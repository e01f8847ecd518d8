"""The whole answer to "why is it waiting?"."""

from msgspec import Struct, field

from svigil.backend.cluster import Cluster
from svigil.backend.errors import SlurmError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.scope import Scope
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.resources.priority import FairShare, Priority
from svigil.backend.waiting.blockers import Blocker, ahead_of, competitors, holdup_of
from svigil.backend.waiting.facts import Facts, gather
from svigil.backend.waiting.sooner import Option, sooner
from svigil.backend.waiting.usage_limits import owner_of, spelled


class Place(Struct, frozen=True):
    position: int  # from 1
    of: int  # the tasks that wait for their turn on the same resources


class Explanation(Struct, kw_only=True):
    id: str
    name: str
    state: str
    reason: str | None = None  # Slurm's code
    blocker: Blocker | None = None  # None if it does not wait
    summary: str
    details: list[str] = field(default_factory=list)
    place: Place | None = None
    priority: Priority | None = None
    by_arrival: bool = False  # the site has no priorities
    fair_share: FairShare | None = None
    budgets: list[str] = field(default_factory=list)
    expected_start: float | None = None
    sooner: list[Option] = field(default_factory=list)
    no_sooner: list[str] = field(default_factory=list)  # the changes that were tried in vain
    untried: list[str] = field(default_factory=list)  # those whose trial Slurm refused, with its words
    hidden: list[str] = field(default_factory=list)  # by the site
    unread: list[str] = field(default_factory=list)


async def explain(cluster: Cluster, ref: JobRef) -> Explanation:
    """Of an array, its first task that waits."""
    ledger = Ledger(cluster.slurm, Scope.only([ref]))
    queue = await ledger.poll_queue(0)
    if queue.outage:
        raise queue.outage
    task = next((task for job in queue.jobs for task in job.select(ref) if task.phase is Phase.PENDING), None)
    if not task:
        tasks = [task for _, named in (await ledger.poll_accounting(0)).resolve([ref]) for task in named]
        task = next((task for task in tasks if task.active), tasks[0])
        return Explanation(id=str(ref), name=task.name, state=task.state, summary=f"not waiting: it is {task.state}")
    facts = await gather(cluster.slurm, task)
    explanation = _explanation(task, facts)
    try:
        trials = await sooner(cluster.slurm, facts, holdup_of(facts).blocker)
        explanation.sooner, explanation.no_sooner, explanation.untried = trials
    except SlurmError as error:
        explanation.unread.append(f"what would start it sooner ({error.message})")
    return explanation


def _explanation(task: Task, facts: Facts) -> Explanation:
    holdup = holdup_of(facts)
    is_in_line = facts.sees_others and facts.own and facts.own.competes and holdup.blocker is not Blocker.NEVER
    ahead = sum(each.count for each in ahead_of(facts))
    return Explanation(
        id=task.id,
        name=task.name,
        state=task.state,
        reason=task.reason or None,
        blocker=holdup.blocker,
        summary=holdup.summary,
        details=list(holdup.details),
        place=Place(ahead + 1, sum(each.count for each in competitors(facts))) if is_in_line else None,
        priority=facts.priority,
        by_arrival=facts.by_arrival,
        fair_share=facts.fair_share,
        budgets=[
            f"{owner_of(each)} has {spelled(max(0, each.limit - each.used), each)} left of {spelled(each.limit, each)}"
            for each in facts.allowances
            if each.measure == "budget"
        ],
        expected_start=task.expected_start,
        hidden=facts.hidden,
        unread=facts.unread,
    )
