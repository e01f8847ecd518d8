"""Steps that wait for resources of their job. Only scontrol lists them, and srun says nothing for two minutes."""

import re

from svigil.backend.model.jobs import Task
from svigil.backend.slurm.client import Slurm

_PENDING = re.compile(r"^StepId=(\S+?)\.T(?:BD|DB) .*\n +State=PENDING", re.MULTILINE)  # 22.05 spells it TDB


async def has_waiting_step(slurm: Slurm, task: Task, max_age: float) -> bool:
    answer = await slurm.shared(["scontrol", "show", "step", task.raw_id], max_age)
    return any(job in (task.id, task.raw_id) for job in _PENDING.findall(answer.checked()))
