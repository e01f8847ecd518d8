"""What a job's priority is made of, and its account's fair share."""

from contextlib import suppress

from msgspec import Struct

from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.values import integer, tres

_PARTS = {
    "age": "%A",
    "fair share": "%F",
    "size": "%J",
    "partition": "%P",
    "QOS": "%Q",
    "association": "%B",
    "site": "%S",
}


class Priority(Struct, frozen=True):
    total: int
    parts: dict[str, int]  # those that are not 0


class FairShare(Struct, frozen=True):
    account: str
    share: float  # of the cluster, or of the account above it
    usage: float  # of late, on the same scale
    factor: float | None  # the user's, from 0 to 1


async def priority_of(slurm: Slurm, raw_id: str) -> Priority | None:
    """In the partition where it is highest. Slurm gives none to a job that is held or waits for another."""
    layout = "|".join(["%Y", "%N", "%T", *_PARTS.values()])
    output = await slurm.ask(["sprio", "--noheader", f"--jobs={raw_id}", f"--format={layout}"])
    found = []
    for cells in (line.split("|") for line in output.splitlines() if line.count("|") == layout.count("|")):
        total, nice, resources, *others = map(str.strip, cells)
        parts = dict(zip(_PARTS, map(integer, others), strict=True))
        parts |= {"resources": sum(map(integer, tres(resources).values())), "nice": -int(nice or 0)}
        found.append(Priority(integer(total), {name: value for name, value in parts.items() if value}))
    return max(found, key=lambda priority: priority.total, default=None)


async def fair_share(slurm: Slurm, user: str, account: str) -> FairShare | None:
    fields = "--format=User,NormShares,EffectvUsage,FairShare"
    output = await slurm.ask(
        ["sshare", "--noheader", "--parsable2", f"--accounts={account}", f"--users={user}", fields]
    )
    rows = {cells[0]: cells[1:] for line in output.splitlines() if len(cells := line.split("|")) == 4}
    with suppress(KeyError, ValueError):
        share, usage, _ = rows[""]
        factor = rows.get(user, [""])[-1]
        return FairShare(account, float(share), float(usage), float(factor) if factor else None)
    return None
