"""The partitions, hidden ones too, and their limits. A QOS or an account can set lower ones."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from svigil.backend.errors import SlurmError
from svigil.backend.model.partitions import AccessRule, NodeKind, Partition
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Answer, Site, Slurm, over_time_in
from svigil.backend.slurm.values import integer

LIMITS = ["scontrol", "--all", "--oneliner", "show", "partition"]
KIND_FIELDS = ("PartitionName", "Nodes", "CPUs", "Memory", "Gres")
KEEP_FOR = 10 * MINUTE  # limits hardly change, but a partition's state does


async def partitions(slurm: Slurm, max_age: float = KEEP_FOR) -> dict[str, Partition]:
    """By name, in the site's order. The last answer outlasts an outage."""
    site = await slurm.site()
    limits = await last_good(slurm, LIMITS, max_age)
    try:
        kinds = (await last_good(slurm, sinfo(KIND_FIELDS, "--exact"), KEEP_FOR)).stdout
    except SlurmError:
        if not site.is_private("nodes"):
            raise
        kinds = ""  # sinfo answers only the site's operators
    return parse(limits.stdout, kinds, site)


async def over_times(slurm: Slurm) -> dict[str, float]:
    """The seconds for which a job may run past its limit, in the partitions that have a setting of their own."""
    settings = ((row["PartitionName"], row.get("OverTimeLimit", "NONE")) for row in _rows(await slurm.fact(LIMITS)))
    return {name: over_time_in(setting) for name, setting in settings if setting != "NONE"}


async def last_good(slurm: Slurm, argv: Sequence[str], max_age: float) -> Answer:
    """Raises only if Slurm has never answered; such a failure is not remembered for long."""
    answer = await slurm.shared(argv, max_age)
    if answer.answered_at is None:
        answer = await slurm.shared(argv, 5)
        answer.checked()
    return answer


def sinfo(fields: Sequence[str], grouping: str) -> list[str]:
    layout = ",".join(f"{field}:{values.SEPARATOR}" for field in fields)
    return ["sinfo", "--all", grouping, "--noheader", f"--Format={layout}"]


def parse(limits: str, kinds: str, site: Site) -> dict[str, Partition]:
    kinds_of: dict[str, list[NodeKind]] = defaultdict(list)
    for row in values.rows(kinds, KIND_FIELDS):
        if count := integer(row["Nodes"]):
            kinds_of[row["PartitionName"]].append(
                NodeKind(
                    count=count,
                    cpus=integer(row["CPUs"]),
                    memory=integer(row["Memory"]) << 20,
                    gpus=gpus_in(row["Gres"]),
                    gpu_types=tuple(dict.fromkeys(re.findall(r"\bgpu:([^:,(]+):", row["Gres"]))),
                )
            )
    preempts = not site.settings.get("PreemptType", "none").endswith(("none", "(null)"))
    site_memory = integer(site.settings.get("MaxMemPerNode", "")) << 20
    return {
        row["PartitionName"]: Partition(
            name=row["PartitionName"],
            state=row.get("State", "UP"),
            default=row.get("Default") == "YES",
            hidden=row.get("Hidden") == "YES",
            preemptible=preempts and row.get("PreemptMode", "OFF") != "OFF",
            priority_tier=integer(row.get("PriorityTier", "1")),
            max_time=values.duration(row.get("MaxTime", "")),
            default_time=values.duration(row.get("DefaultTime", "")),
            max_nodes=integer(row.get("MaxNodes", "")) or None,
            max_memory=integer(row.get("MaxMemPerNode", "")) << 20 or site_memory or None,
            qos=values.text(row.get("QoS", "")),
            qos_rule=_rule(row, "Qos"),
            account_rule=_rule(row, "Accounts"),
            group_rule=_rule(row, "Groups"),
            nodes=values.text(row.get("Nodes", "")),
            node_kinds=tuple(kinds_of[row["PartitionName"]]),
        )
        for row in _rows(limits)
    }


def _rows(limits: str) -> list[dict[str, str]]:
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in limits.splitlines() if line.startswith("PartitionName=")]


def _rule(row: Mapping[str, str], kind: str) -> AccessRule:
    def names(field: str) -> tuple[str, ...]:
        return tuple(name for name in values.text(row.get(field, "")).split(",") if name not in ("", "ALL"))

    return AccessRule(names(f"Allow{kind}"), names(f"Deny{kind}"))


def gpus_in(gres: str) -> int:
    """The GPUs in `gpu:a100:4(S:0-1),gpu:v100:2` or `gpu:(null):3(IDX:0,2-3)`."""
    items = (item.split(":") for item in re.sub(r"\([^)]*\)", "", gres).split(","))
    return sum(integer(item[-1]) for item in items if item[0] == "gpu")
