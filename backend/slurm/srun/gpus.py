"""How many GPUs a job has on each of its nodes."""

import re

from svigil.backend.model.jobs import Task
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.resources.partitions import gpus_in
from svigil.backend.slurm.values import hosts


async def nodes_by_gpus(slurm: Slurm, task: Task) -> dict[int, list[str]]:
    """`--gpus` and `--gpus-per-task` can give the nodes different numbers, and a step must ask the same of each."""
    if not task.gpus:
        return {0: hosts(task.nodes)}
    output = await slurm.ask(["scontrol", "--details", "show", "job", task.raw_id])
    # The id of an array or of a het job brings all of its parts.
    records = re.split(r"^(?=JobId=)", output, flags=re.MULTILINE)
    own = next((record for record in records if record.startswith(f"JobId={task.raw_id} ")), "")
    groups: dict[int, list[str]] = {}
    for nodes, gres in re.findall(r"^ +Nodes=(\S+) .* GRES=(\S*)", own, re.MULTILINE):
        groups.setdefault(gpus_in(gres), []).extend(hosts(nodes))
    return groups or {0: hosts(task.nodes)}
