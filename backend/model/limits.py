"""All that decides whether a job can ever start: its partition, its QOS, the partition's QOS and its association.

Slurm accepts most jobs that break one of these, and lets them wait for ever.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Literal

from msgspec import Struct, field, structs

from svigil.backend.model.jobs import Task
from svigil.backend.model.partitions import Partition
from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import MINUTE, format_duration, format_size

# What an amount applies to. "minutes" is the amount times the job's time limit, and "least" is a minimum.
Per = Literal["job", "node", "user", "account", "group", "minutes", "least"]
TIME = "time"
MEMORY = "mem"
ACCESS = "access"
_UNITS = {"cpu": "CPU", "node": "node", "gres/gpu": "GPU"}


class Shape(Struct, frozen=True, kw_only=True):
    """What one job, or each task of an array, asks for. An empty QOS or account is the user's default."""

    partition: str = ""  # one or several; none if the site will choose
    qos: str = ""  # one or several
    account: str = ""
    time_limit: float | None = None
    nodes: int = 1
    cpus: int = 0
    gpus: int = 0
    gpu_type: str = ""
    memory: int | None = None  # of all nodes together

    @classmethod
    def of(cls, task: Task) -> "Shape":
        return cls(
            partition=task.partition,
            qos=task.qos,
            account=task.account,
            time_limit=task.time_limit,
            nodes=task.node_count,
            cpus=task.cpus,
            gpus=task.gpus,
            memory=task.memory,
        )

    @property
    def under_each_qos(self) -> list["Shape"]:
        return [structs.replace(self, qos=name) for name in self.qos.split(",")]

    def amount(self, resource: str) -> float | None:
        """By Slurm's name for the resource."""
        amounts = {
            TIME: self.time_limit,
            MEMORY: self.memory or None,
            "cpu": self.cpus or None,
            "node": self.nodes,
            "gres/gpu": self.gpus,
            f"gres/gpu:{self.gpu_type}": self.gpus,
        }
        return amounts.get(resource)


class Cap(Struct, frozen=True):
    per: Per
    resource: str
    amount: float
    owner: str  # QOS normal


class Qos(Struct, frozen=True, kw_only=True):
    caps: tuple[Cap, ...] = ()
    outranks_partition_qos: bool = False
    lifts_partition_time: bool = False
    lifts_partition_nodes: bool = False
    is_relative: bool = False  # its amounts are shares of the cluster, and are left out of `caps`


class Association(Struct, frozen=True, kw_only=True):
    """The user in one account."""

    account: str
    partition: str = ""  # the only one that it is for
    qos: tuple[str, ...] = ()  # those that it may use
    default_qos: str = ""
    caps: tuple[Cap, ...] = ()  # with those of the accounts above it
    parents: tuple[str, ...] = ()  # the accounts above its own
    is_whole: bool = True  # False if the site hides the group limits of those accounts


class Objection(Struct, frozen=True):
    resource: str  # or ACCESS
    words: str  # a clause that stands alone
    allowed: float | None = None


class Limits(Struct, frozen=True, kw_only=True):
    partitions: Mapping[str, Partition] = field(default_factory=dict)
    qos: Mapping[str, Qos] = field(default_factory=dict)  # no caps where the site does not enforce them
    associations: tuple[Association, ...] = ()
    default_account: str = ""
    groups: frozenset[str] | None = None  # the user's
    reserved_memory: int = 0  # what a node keeps for itself
    unread: tuple[str, ...] = ()  # what could not be read, and why

    def objections(self, shape: Shape) -> list[Objection]:
        """Why it could not start, in any one of its partitions. There, one QOS that takes it is enough."""
        found: list[Objection] = []
        for name in shape.partition.split(","):
            by_qos = [list(self._objections(each, name)) for each in shape.under_each_qos]
            found += chain.from_iterable(by_qos) if all(by_qos) else ()
        return list(dict.fromkeys(found))

    def open_partitions(self, shape: Shape) -> list[str]:
        """Those of its partitions in which it could start."""
        names = shape.partition.split(",")
        return [name for name in names if not self.objections(structs.replace(shape, partition=name))]

    def longest_time(self, shape: Shape) -> tuple[float, str]:
        """The longest limit that all its partitions allow under its most generous QOS, and who says so."""
        return max(map(self._longest_time, shape.under_each_qos))

    def _longest_time(self, shape: Shape) -> tuple[float, str]:
        caps = (cap for name in shape.partition.split(",") for cap in self._caps(shape, name))
        return min(((most, cap.owner) for cap in caps if (most := _time_under(cap, shape))), default=(math.inf, ""))

    def most_memory(self, shape: Shape) -> int | None:
        """For each node."""
        caps = (cap for name in shape.partition.split(",") for cap in self._caps(shape, name))
        sizes = [
            cap.amount if cap.per == "node" else cap.amount / shape.nodes
            for cap in caps
            if cap.resource == MEMORY and cap.per not in ("least", "minutes")
        ]
        if largest := self._largest_node(shape):
            sizes.append(largest)
        return int(min(sizes)) >> 20 << 20 if sizes else None

    def default_qos(self, account: str, partition: str) -> str:
        """Empty if it is not known."""
        return self._job_qos(Shape(account=account), partition)

    def accounts_above(self, shape: Shape) -> tuple[str, ...]:
        association = self._association(shape, shape.partition.partition(",")[0])
        return association.parents if association else ()

    def unknown(self, shape: Shape, *, grows: bool) -> list[str]:
        """The limits that may bind it but could not be read. Those on its size matter only if it `grows`."""
        found = list(self.unread)
        name = shape.partition.partition(",")[0]
        association = self._association(shape, name)
        if grows and association and not association.is_whole:
            found.append(f"the group limits of account {association.account}, which the site hides")
        if grows:
            relative = (qos for qos in self.qos_names(shape, name) if self.qos[qos].is_relative)
            found += [f"the limits of QOS {qos}, which are shares of the cluster" for qos in relative]
        if grows and name in self.partitions and not self.partitions[name].node_kinds:
            found.append("the memory of the nodes, which the site hides")
        return found

    def _objections(self, shape: Shape, name: str) -> Iterator[Objection]:
        yield from (Objection(ACCESS, words) for words in self._barriers(shape, name))
        for cap in self._caps(shape, name):
            if objection := _objection(cap, shape):
                yield objection
        largest = self._largest_node(shape)
        if largest and (each := (shape.memory or 0) / shape.nodes) > largest:
            words = (
                f"no node in {shape.partition} has {format_size(each)} of memory; the most is {format_size(largest)}"
            )
            yield Objection(MEMORY, words, largest)

    def _barriers(self, shape: Shape, name: str) -> Iterator[str]:
        association = self._association(shape, name)
        account = shape.account or self.default_account
        qos = self._job_qos(shape, name)
        if association and qos and association.qos and qos not in association.qos:
            yield f"account {account} may use only QOS {listed(association.qos, separator=' or ')}, not {qos}"
        if not (partition := self.partitions.get(name)):
            return
        if qos and not partition.qos_rule.admits([qos]):
            yield f"partition {name} {partition.qos_rule.spelled('QOS')}, and the job's is {qos}"
        if account and not partition.account_rule.admits([account, *(association.parents if association else ())]):
            yield f"partition {name} {partition.account_rule.spelled('account')}, and the job's is {account}"
        if self.groups is not None and not partition.group_rule.admits(self.groups):
            yield f"partition {name} {partition.group_rule.spelled('group')}, which you are not in"

    def _caps(self, shape: Shape, name: str) -> list[Cap]:
        """Of each kind of limit, Slurm takes the first that is set: in either QOS, and else in the association."""
        association = self._association(shape, name)
        sources = [self.qos[qos].caps for qos in self.qos_names(shape, name)]
        caps: list[Cap] = []
        for source in [*sources, association.caps if association else ()]:
            taken = {(cap.per, cap.resource) for cap in caps}
            caps += [cap for cap in source if (cap.per, cap.resource) not in taken]
        if partition := self.partitions.get(name):
            own = self.qos.get(self._job_qos(shape, name), Qos())
            owner = f"partition {name}"
            if partition.max_time and not own.lifts_partition_time:
                caps.insert(0, Cap("job", TIME, partition.max_time, owner))
            if partition.max_nodes and not own.lifts_partition_nodes:
                caps.append(Cap("job", "node", partition.max_nodes, owner))
            if partition.max_memory:
                caps.append(Cap("node", MEMORY, partition.max_memory, owner))
        return caps

    def qos_names(self, shape: Shape, name: str) -> list[str]:
        """The partition's and the job's, the one that counts first."""
        own = self._job_qos(shape, name)
        names = [self.partitions[name].qos if name in self.partitions else "", own]
        if own in self.qos and self.qos[own].outranks_partition_qos:
            names.reverse()
        return [qos for qos in dict.fromkeys(names) if qos in self.qos]

    def _job_qos(self, shape: Shape, name: str) -> str:
        association = self._association(shape, name)
        if shape.qos or not association:
            return shape.qos
        return association.default_qos or (association.qos[0] if len(association.qos) == 1 else "normal")

    def _association(self, shape: Shape, name: str) -> Association | None:
        account = shape.account or self.default_account
        own = {each.partition: each for each in self.associations if each.account == account}
        return own.get(name) or own.get("")

    def _largest_node(self, shape: Shape) -> int:
        known = (self.partitions[name] for name in shape.partition.split(",") if name in self.partitions)
        most = max((partition.memory_per_node for partition in known), default=0)
        return most - self.reserved_memory if most else 0


def _time_under(cap: Cap, shape: Shape) -> float | None:
    """The longest time limit that a cap leaves the job, if it bears on that."""
    if cap.resource == TIME:
        return cap.amount
    if cap.per == "minutes" and (amount := shape.amount(cap.resource)):
        return max(1, cap.amount // amount) * MINUTE
    return None


def _objection(cap: Cap, shape: Shape) -> Objection | None:
    if longest := _time_under(cap, shape):
        if (shape.time_limit or 0) <= longest:
            return None
        asked = "no limit" if shape.time_limit == math.inf else f"a limit of {format_duration(shape.time_limit or 0)}"
        return Objection(TIME, f"{asked} is more than {cap.owner} allows: {format_duration(longest)}", longest)
    amount = shape.amount(cap.resource)
    if amount is None or cap.per == "minutes":
        return None
    if cap.per == "node":
        amount /= shape.nodes
    if cap.per == "least":
        if amount >= cap.amount:
            return None
        return Objection(cap.resource, f"{cap.owner} wants at least {_spelled(cap.amount, cap.resource)}", cap.amount)
    if amount <= cap.amount:
        return None
    whom = {"job": "a job", "node": "on a node", "user": "a user", "account": "an account", "group": "in all"}[cap.per]
    words = f"{cap.owner} allows {whom} only {_spelled(cap.amount, cap.resource)}, not {_spelled(amount, cap.resource)}"
    return Objection(cap.resource, words, cap.amount)


def _spelled(amount: float, resource: str) -> str:
    if resource == MEMORY:
        return f"{format_size(amount)} of memory"
    return counted(math.ceil(amount), _UNITS[resource.partition(":")[0]])
