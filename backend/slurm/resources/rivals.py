"""Everyone's waiting and running jobs, and the reservations. These are costly: ask only for a person."""

import re

from msgspec import Struct

from svigil.backend.slurm import values
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.squeue import gpus_asked
from svigil.backend.slurm.reasons import is_at_limit, objection_in
from svigil.backend.slurm.resources.capacity import NOT_COMPETING
from svigil.backend.slurm.values import epoch, hosts, integer, text

FIELDS = (
    *("JobArrayID", "JobID", "UserName", "Account", "QOS", "Partition", "State", "Reason", "PriorityLong", "EndTime"),
    *("NumNodes", "NumTasks", "tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task", "Feature", "Reservation"),
)


class Rival(Struct, frozen=True, kw_only=True):
    id: str
    raw_id: str
    count: int  # of tasks
    user: str
    account: str
    qos: str
    partitions: frozenset[str]
    is_running: bool
    competes: bool  # it waits for its turn, and for nothing else
    priority: int
    ends: float | None  # at the latest
    tasks: int
    cpus: int
    gpus: int
    nodes: int
    features: str
    reservation: str


class Reservation(Struct, frozen=True, kw_only=True):
    name: str
    start: float
    end: float
    nodes: frozenset[str]
    is_maintenance: bool


async def rivals(slurm: Slurm) -> list[Rival]:
    layout = ",".join(f"{field}:{values.SEPARATOR}" for field in FIELDS)
    output = await slurm.ask(["squeue", "--all", "--states=PD,R", "--noheader", f"--Format={layout}"])
    return [rival for row in values.rows(output, FIELDS) if (rival := _rival(row))]


async def reservations(slurm: Slurm) -> list[Reservation]:
    found = []
    for line in (await slurm.ask(["scontrol", "--oneliner", "show", "reservation"])).splitlines():
        row = dict(re.findall(r"(\w+)=(\S*)", line))
        if (start := epoch(row.get("StartTime", ""))) and (end := epoch(row.get("EndTime", ""))):
            nodes = frozenset(hosts(text(row.get("Nodes", ""))))
            is_maintenance = "MAINT" in row.get("Flags", "")
            found.append(
                Reservation(
                    name=row["ReservationName"], start=start, end=end, nodes=nodes, is_maintenance=is_maintenance
                )
            )
    return sorted(found, key=lambda reservation: reservation.start)


def _rival(row: dict[str, str]) -> Rival | None:
    if not (parts := values.split_id(row["JobArrayID"])):
        return None
    is_running = row["State"] == "RUNNING"
    cpus, gpus, _, _ = values.resources(row["tres-alloc"])
    return Rival(
        id=row["JobArrayID"].strip(),
        raw_id=row["JobID"],
        count=sum(map(len, parts[1])) or 1,
        user=row["UserName"],
        account=text(row["Account"]),
        qos=text(row["QOS"]),
        partitions=frozenset(row["Partition"].split(",")),
        is_running=is_running,
        competes=not is_running and _waits_for_its_turn(row),
        priority=integer(row["PriorityLong"]),
        ends=epoch(row["EndTime"]) if is_running else None,
        tasks=integer(row["NumTasks"]),
        cpus=cpus,
        gpus=gpus or gpus_asked(row),
        nodes=integer(row["NumNodes"]) or 1,
        features=text(row["Feature"]),
        reservation=text(row["Reservation"]),
    )


def _waits_for_its_turn(row: dict[str, str]) -> bool:
    reason = row["Reason"]
    if objection_in(reason):
        return "," in row["Partition"] + row["QOS"]  # the objection is of only one of them
    return not is_at_limit(reason) and not reason.startswith((*NOT_COMPETING, "QOS", "Assoc"))
