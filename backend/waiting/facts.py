"""All that Slurm will tell of a waiting job's prospects."""

from collections.abc import Awaitable
from itertools import product
from typing import TypeVar

from msgspec import Struct, field

from svigil.backend.errors import SlurmError
from svigil.backend.model.jobs import Task
from svigil.backend.model.limits import Limits, Shape
from svigil.backend.model.partitions import Capacity
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.resources.allowances import Allowance, allowances
from svigil.backend.slurm.resources.capacity import capacity
from svigil.backend.slurm.resources.limits import read_limits
from svigil.backend.slurm.resources.priority import FairShare, Priority, fair_share, priority_of
from svigil.backend.slurm.resources.rivals import Reservation, Rival, reservations, rivals
from svigil.backend.slurm.values import hosts

T = TypeVar("T")
FRESH = 5  # seconds
_PRIVATE = {
    "jobs": "other users' jobs",
    "reservations": "the reservations",
    "nodes": "the nodes",
    "usage": "others' use of your account",
}


class Facts(Struct, kw_only=True):
    task: Task
    user: str = ""
    now: float = 0
    limits: Limits = Limits()
    rivals: list[Rival] = field(default_factory=list)  # with the job itself
    reservations: list[Reservation] = field(default_factory=list)
    allowances: list[Allowance] = field(default_factory=list)
    capacity: Capacity | None = None
    priority: Priority | None = None
    fair_share: FairShare | None = None
    by_arrival: bool = False  # the site has no priorities
    sees_others: bool = True
    hidden: list[str] = field(default_factory=list)  # by the site
    unread: list[str] = field(default_factory=list)  # for a fault, with Slurm's words

    @property
    def shape(self) -> Shape:
        return Shape.of(self.task)

    @property
    def partitions(self) -> frozenset[str]:
        """Those that it waits in: not one whose limits it breaks, if another takes it."""
        return frozenset(self.limits.open_partitions(self.shape) or self.task.partition.split(","))

    @property
    def nodes(self) -> set[str]:
        """Those of its partitions."""
        known = self.limits.partitions
        return {node for name in self.partitions & known.keys() for node in hosts(known[name].nodes)}

    @property
    def own(self) -> Rival | None:
        return next((rival for rival in self.rivals if rival.raw_id == self.task.raw_id), None)


async def gather(slurm: Slurm, task: Task) -> Facts:
    """One query after another, since a site may limit their rate. One that fails costs only its part."""
    site = await slurm.site()
    facts = Facts(task=task, user=(await slurm.link.host()).user, now=slurm.link.now())

    async def attempt(what: str, query: Awaitable[T]) -> T | None:
        try:
            return await query
        except SlurmError as error:
            facts.unread.append(f"{what} ({error.message})")
            return None

    facts.hidden = [words for kind, words in _PRIVATE.items() if site.is_private(kind)]
    facts.sees_others = not site.is_private("jobs")
    facts.by_arrival = not site.settings.get("PriorityType", "").endswith("multifactor")
    facts.limits = await read_limits(slurm, FRESH)
    facts.unread += facts.limits.unread
    facts.rivals = await attempt("the queue", rivals(slurm)) or []
    facts.reservations = await attempt("the reservations", reservations(slurm)) or []
    facts.capacity = await attempt("what is free", capacity(slurm, FRESH))
    if task.account and site.enforces("limits"):
        accounts = [task.account, *facts.limits.accounts_above(facts.shape)]
        choices = product(facts.shape.under_each_qos, facts.partitions)
        qos = sorted({qos for shape, name in choices for qos in facts.limits.qos_names(shape, name)})
        facts.allowances = await attempt("its limits", allowances(slurm, facts.user, accounts, qos or [task.qos])) or []
    if not facts.by_arrival:
        facts.priority = await attempt("its priority", priority_of(slurm, task.raw_id))
    if not facts.by_arrival and task.account:
        facts.fair_share = await attempt("the fair share", fair_share(slurm, facts.user, task.account))
    return facts
