"""How many GPUs a step can ask for on every node of a job."""

import re

from svigil.backend.model.jobs import Task
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.resources.partitions import gpus_in


async def gpus_on_every_node(slurm: Slurm, task: Task) -> int:
    """Those of the node with the fewest: `--gpus` and `--gpus-per-task` can give the nodes different numbers."""
    if not task.gpus:
        return 0
    output = await slurm.ask(["scontrol", "--details", "show", "job", task.raw_id])
    # The id of an array or of a het job brings all of its parts.
    records = re.split(r"^(?=JobId=)", output, flags=re.MULTILINE)
    own = next((record for record in records if record.startswith(f"JobId={task.raw_id} ")), "")
    return min(map(gpus_in, re.findall(r"^ +Nodes=\S+ .* GRES=(\S*)", own, re.MULTILINE)), default=0)
