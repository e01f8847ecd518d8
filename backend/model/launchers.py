"""The files of submitit, known by what Slurm records of its jobs."""

from svigil.backend.model.jobs import Task


def submitit_prefix(task: Task) -> str:
    """`FOLDER/ID`, with which all of submitit's files for the task begin. Empty if it is not submitit's."""
    stdout = task.stdout or ""
    return stdout.removesuffix("_0_log.out") if stdout.endswith(f"/{task.id}_0_log.out") else ""
