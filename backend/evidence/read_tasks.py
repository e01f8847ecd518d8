"""Diagnoses tasks that no monitor is following, such as earlier attempts."""

from collections.abc import Sequence

from svigil.backend.cluster import Cluster
from svigil.backend.diagnosis.root_cause import diagnose
from svigil.backend.logs.log import Log
from svigil.backend.logs.scanner import Scanner, Visit
from svigil.backend.model.findings import Diagnosis
from svigil.backend.model.jobs import Task

BUDGET = 24 << 10


async def diagnose_tasks(cluster: Cluster, tasks: Sequence[Task]) -> list[Diagnosis | None]:
    """In the tasks' order, in one round trip. Of a log over 1 MB, only the last 128 KB are searched.

    A task whose log cannot be read is judged by Slurm's record alone, as `root.diagnose(task)` does with no I/O.
    """
    logs = [[Log(path, cluster.config.logs) for path in task.log_paths] for task in tasks]
    visits = [Visit(log, BUDGET, not task.active) for task, own in zip(tasks, logs, strict=True) for log in own]
    await Scanner(cluster.link, cluster.config.logs).read(visits)
    return [diagnose(task, own) for task, own in zip(tasks, logs, strict=True)]
