"""Reads the limits that bind the user's jobs. Accounting is asked only where the site enforces what it holds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import structs

from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.limits import MEMORY, TIME, Association, Cap, Limits, Per, Qos
from svigil.backend.model.units import size_bytes
from svigil.backend.probe.host import project
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.resources.partitions import KEEP_FOR, last_good, partitions
from svigil.backend.slurm.values import Fields

_COMMON: dict[str, Per] = {"MaxTRES": "job", "MaxTRESPerNode": "node", "MaxTRESMins": "minutes", "GrpTRES": "group"}
_CAPS: dict[str, Per] = {**_COMMON, "MaxTRESPerUser": "user", "MaxTRESPerAccount": "account", "MinTRES": "least"}
QOS_FIELDS = ("Name", "Flags", "MaxWall", *_CAPS)
USER_FIELDS = ("Account", "Partition", "QOS", "DefaultQOS", "MaxWall", *_COMMON)
ACCOUNT_FIELDS = ("Account", "ParentName", "GrpTRES")


async def read_limits(slurm: Slurm, max_age: float = KEEP_FOR, node: str = "") -> Limits:
    """What cannot be read is named in `unread`. `node` is one that tells how much memory a node keeps for itself."""
    limits = Limits()
    site = await slurm.site()
    try:
        if site.enforces("qos") or site.enforces("limits"):
            limits = await _from_accounting(slurm, max_age)
    except SlurmError as error:
        limits = Limits(unread=(f"the limits of its QOS and account ({error.message})",))
    try:
        limits = structs.replace(limits, partitions=await partitions(slurm, max_age))
    except SlurmError as error:
        return structs.replace(limits, unread=(*limits.unread, f"the limits of its partition ({error.message})"))
    if any(partition.group_rule.allowed for partition in limits.partitions.values()):
        with suppress(HostError):
            limits = structs.replace(limits, groups=frozenset(await slurm.link.remote(project.groups)()))
    if node and not site.is_private("nodes"):
        with suppress(SlurmError):
            shown = await slurm.fact(["scontrol", "--oneliner", "show", "node", node])
            if reserved := re.search(r" MemSpecLimit=(\d+)", shown):
                limits = structs.replace(limits, reserved_memory=int(reserved[1]) << 20)
    return limits


async def _from_accounting(slurm: Slurm, max_age: float) -> Limits:
    site = await slurm.site()
    user = (await slurm.link.host()).user
    cluster = f"cluster={site.name}"

    async def table(fields: Sequence[str], age: float, *words: str) -> list[Fields]:
        argv = ["sacctmgr", "--noheader", "--parsable2", "show", *words, f"format={','.join(fields)}"]
        lines = (await last_good(slurm, argv, age)).stdout.splitlines()
        return [dict(zip(fields, cells, strict=True)) for line in lines if len(cells := line.split("|")) == len(fields)]

    user_fields = (*USER_FIELDS, "Lineage") if site.features.has_account_lineage else USER_FIELDS
    limits = parse(
        qos=await table(QOS_FIELDS, max_age, "qos"),
        own=await table(user_fields, max_age, "assoc", f"user={user}", cluster),
        accounts=await table(ACCOUNT_FIELDS, KEEP_FOR, "assoc", "user=", cluster),
        enforced=site.enforces("limits"),
    )
    accounts = {association.account for association in limits.associations}
    if len(accounts) > 1:
        rows = await table(("User", "DefaultAccount"), KEEP_FOR, "user", user, cluster)
        accounts = {row["DefaultAccount"] for row in rows}
    if not limits.associations:
        return structs.replace(limits, unread=("the limits of its account, which accounting does not show you",))
    return structs.replace(limits, default_account=min(accounts, default=""))


def parse(qos: Sequence[Fields], own: Sequence[Fields], accounts: Sequence[Fields], *, enforced: bool) -> Limits:
    by_name = {row["Account"]: row for row in accounts}
    return Limits(
        qos={row["Name"]: _qos(row, enforced) for row in qos},
        associations=tuple(_association(row, by_name, enforced) for row in own),
    )


def _qos(row: Fields, enforced: bool) -> Qos:
    flags = row["Flags"].split(",")
    caps = _caps(row, f"QOS {row['Name']}") if enforced else ()
    return Qos(
        caps=tuple(cap for cap in caps if "Relative" not in flags or cap.resource == TIME),
        outranks_partition_qos="OverPartQOS" in flags,
        lifts_partition_time="PartitionTimeLimit" in flags,
        lifts_partition_nodes="PartitionMaxNodes" in flags,
        is_relative=enforced and "Relative" in flags,
    )


def _association(row: Fields, accounts: Mapping[str, Fields], enforced: bool) -> Association:
    """A user's row shows the limits on one job that it inherits, but not the group limits above it."""
    chain = [row["Account"]]
    while (parent := accounts.get(chain[-1], {}).get("ParentName")) and parent not in chain:
        chain.append(parent)
    lineage = row.get("Lineage", "").partition("/0-")[0]  # /parent/account/0-user/
    caps = [*_caps(row, f"account {row['Account']}")]
    caps += [cap for name in chain if name in accounts for cap in _caps(accounts[name], f"account {name}")]
    return Association(
        account=row["Account"],
        partition=row["Partition"],
        qos=tuple(filter(None, row["QOS"].split(","))),
        default_qos=row["DefaultQOS"],
        caps=tuple(caps) if enforced else (),
        parents=tuple(dict.fromkeys(filter(None, [*chain[1:], *lineage.split("/")[:-1]]))),
        is_whole=not enforced or (chain[-1] == "root" and "root" in accounts),
    )


def _caps(row: Fields, owner: str) -> Iterator[Cap]:
    if longest := values.duration(row.get("MaxWall", "")):
        yield Cap("job", TIME, longest, owner)
    for column, per in _CAPS.items():
        for resource, amount in values.tres(row.get(column, "")).items():
            size = size_bytes(amount) if resource == MEMORY else values.integer(amount)
            if size is not None:
                yield Cap(per, resource, size, owner)
