"""What is free right now. These queries cover every node and every user's jobs: make them only for a person."""

import re
from collections import Counter, defaultdict

from svigil.backend.errors import SlurmError
from svigil.backend.model.nodes import Node, Nodes
from svigil.backend.model.partitions import Capacity, Outage, Partition, Room
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.resources.partitions import gpus_in, last_good, partitions, sinfo
from svigil.backend.slurm.values import Fields, integer

NODE_FIELDS = ("NodeList", "PartitionName", "StateLong", "CPUsState", "Gres", "GresUsed", "Timestamp", "Reason")
QUEUE_FIELDS = ("JobArrayID", "Partition", "Reason")
EVERY = MINUTE
# Neither power saving nor a plan of the backfill scheduler's stops a job. A planned node is an idle one.
_TAKES_JOBS = re.compile(r"(idle|planned|mixed|allocated|completing)[~#%!+-]*")
_OUT_OF_SERVICE = re.compile(r"drain|down|fail|maint|inval|reboot|unknown|\*|\$")
NOT_COMPETING = ("Dependency", "JobHeld", "BeginTime", "JobArrayTaskLimit", "PartitionTimeLimit", "launch failed")


async def capacity(slurm: Slurm, max_age: float = EVERY) -> Capacity:
    layout = ",".join(f"{field}:{values.SEPARATOR}" for field in QUEUE_FIELDS)
    known = await partitions(slurm)
    site = await slurm.site()
    # The partitions have their nodes all the same for an operator, from whom nothing is hidden.
    nodes_hidden = site.is_private("nodes") and not any(partition.node_kinds for partition in known.values())
    queue = await last_good(slurm, ["squeue", "--all", "--states=PD", "--noheader", f"--Format={layout}"], max_age)
    nodes = None if nodes_hidden else await last_good(slurm, sinfo(NODE_FIELDS, "--Node"), max_age)
    answers = [nodes, queue] if nodes else [queue]
    rows = [row for row in values.rows(nodes.stdout, NODE_FIELDS) if row["NodeList"]] if nodes else []
    return Capacity(
        rooms=rooms(known, rows, pending(queue.stdout)),
        outages=outages(rows),
        taken_at=min(answer.answered_at or 0 for answer in answers),
        own_jobs_only=site.is_private("jobs"),
        nodes_hidden=nodes_hidden,
        problem=next((str(answer.error) for answer in answers if answer.error), ""),
    )


async def nodes(slurm: Slurm, max_age: float = EVERY) -> Nodes:
    fields = (*NODE_FIELDS, "Memory", "AllocMem")
    try:
        answer = await last_good(slurm, sinfo(fields, "--Node"), max_age)
    except SlurmError:
        if (await slurm.site()).is_private("nodes"):
            raise SlurmError("This site hides its nodes (PrivateData)", "Only its operators can list them.") from None
        raise
    by_name: dict[str, list[Fields]] = defaultdict(list)  # a node has a row for each of its partitions
    for row in values.rows(answer.stdout, fields):
        by_name[row["NodeList"]].append(row)
    found = tuple(_node(rows) for name, rows in by_name.items() if name)
    problem = str(answer.error) if answer.error else None
    return Nodes(nodes=found, exclude=None, rerun=(), taken_at=answer.answered_at or 0, problem=problem)


def _node(rows: list[Fields]) -> Node:
    row = rows[0]
    is_usable = bool(_TAKES_JOBS.fullmatch(row["StateLong"]))
    return Node(
        name=row["NodeList"],
        state=_state(row["StateLong"]),
        reason=None if row["Reason"] in ("", "none") else row["Reason"],
        partitions=tuple(each["PartitionName"] for each in rows),
        free_gpus=_free_gpus(row) if is_usable and _cpus(row)[1] else 0,
        gpus=gpus_in(row["Gres"]),
        free_cpus=_cpus(row)[1] if is_usable else 0,
        cpus=_cpus(row)[-1],
        free_memory=max(0, integer(row["Memory"]) - integer(row["AllocMem"])) << 20 if is_usable else 0,
        memory=integer(row["Memory"]) << 20,
    )


def _state(spelled: str) -> str:
    """Slurm marks a node that does not answer with `*`, and one that is reserved for maintenance with `$`."""
    word = re.sub(r"\W+$", "", spelled)
    if _TAKES_JOBS.fullmatch(word) and _OUT_OF_SERVICE.search(spelled):
        return "not responding" if "*" in spelled else "maint"
    return word


def _free_gpus(node: Fields) -> int:
    return max(0, gpus_in(node["Gres"]) - gpus_in(node["GresUsed"]))


def pending(output: str) -> Counter[str]:
    """By partition. A job that names several counts in each."""
    counts: Counter[str] = Counter()
    for row in values.rows(output, QUEUE_FIELDS):
        if not row["Reason"].startswith(NOT_COMPETING) and (parts := values.split_id(row["JobArrayID"])):
            counts.update(dict.fromkeys(row["Partition"].split(","), sum(map(len, parts[1])) or 1))
    return counts


def rooms(known: dict[str, Partition], rows: list[Fields], waiting: Counter[str]) -> tuple[Room, ...]:
    nodes_of: dict[str, list[Fields]] = defaultdict(list)
    for row in rows:
        nodes_of[row["PartitionName"]].append(row)
    return tuple(_room(partition, nodes_of[name], waiting[name]) for name, partition in known.items())


def _room(partition: Partition, nodes: list[Fields], waiting: int) -> Room:
    # A GPU is of no use without a CPU beside it.
    usable = [n for n in nodes if partition.state == "UP" and _TAKES_JOBS.fullmatch(n["StateLong"]) and _cpus(n)[1]]
    return Room(
        partition=partition,
        free_gpus=sum(map(_free_gpus, usable)),
        gpus=sum(gpus_in(node["Gres"]) for node in nodes),
        free_cpus=sum(_cpus(node)[1] for node in usable),
        cpus=sum(_cpus(node)[-1] for node in nodes),
        idle_nodes=sum(node["StateLong"].startswith(("idle", "planned")) for node in usable),
        nodes=len(nodes),
        pending=waiting,
    )


def _cpus(node: Fields) -> list[int]:
    """Allocated, idle, other and total."""
    return [integer(count) for count in node["CPUsState"].split("/")]


def outages(rows: list[Fields]) -> tuple[Outage, ...]:
    """The largest first."""
    groups: dict[tuple[str, str], list[Fields]] = defaultdict(list)
    for row in rows:
        if _OUT_OF_SERVICE.search(row["StateLong"]):
            groups[_state(row["StateLong"]), "" if row["Reason"] == "none" else row["Reason"]].append(row)
    found = (
        Outage(
            nodes=tuple(dict.fromkeys(row["NodeList"] for row in group)),
            partitions=tuple(dict.fromkeys(row["PartitionName"] for row in group)),
            state=state,
            reason=reason,
            since=min(filter(None, (values.epoch(row["Timestamp"]) for row in group)), default=None),
        )
        for (state, reason), group in groups.items()
    )
    return tuple(sorted(found, key=lambda outage: -len(outage.nodes)))
