"""The programs that submit jobs for their users, known by what Slurm records of those jobs."""

import re
from collections.abc import Iterable

from svigil.backend.model.jobs import Job, Phase, Task

_SNAKEMAKE_RUN = re.compile(r"([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
_SNAKEMAKE_RULE = re.compile(r"(?:rule|group)_(.+?)(?:_wildcards_(.*))?", re.DOTALL)
_NEXTFLOW_FOLDER = re.compile(r"/[0-9a-f]{2}/[0-9a-f]{30}$")


def submitit_prefix(task: Task) -> str:
    """`FOLDER/ID`, with which all of submitit's files for the task begin. Empty if it is not submitit's."""
    stdout = task.stdout or ""
    return stdout.removesuffix("_0_log.out") if stdout.endswith(f"/{task.id}_0_log.out") else ""


def manager_of(task: Task) -> str:
    """The workflow manager that submitted the task, and that retries it by itself. Empty if there is none."""
    if _SNAKEMAKE_RUN.search(task.name) and _SNAKEMAKE_RULE.fullmatch(task.comment):
        return "Snakemake"
    if task.name.startswith("nf-") and _NEXTFLOW_FOLDER.search(task.work_dir):
        return "Nextflow"
    return ""


def workflow_of(task: Task) -> str:
    """`Snakemake 1a2b3c4d`, which is the same for all jobs of one run."""
    manager = manager_of(task)
    run = _SNAKEMAKE_RUN.search(task.name)
    return f"{manager} {run[1]}" if manager and run else manager


def label_of(job: Job) -> str:
    """What tells a job from the others. Snakemake gives all of a workflow's jobs one name."""
    task = job.tasks[0]
    rule = (
        _SNAKEMAKE_RULE.fullmatch(task.comment) if task.comment and manager_of(task) and not job.is_campaign else None
    )
    return " ".join(filter(None, rule.groups())) if rule else job.name


def retries(jobs: Iterable[Job]) -> dict[str, str]:
    """By the id of each failed job of a workflow, the later job in which its manager has run the same work again."""
    failed: dict[tuple[str, str, str], str] = {}
    found = {}
    for job in sorted(
        (job for job in jobs if manager_of(job.tasks[0])), key=lambda job: (job.submitted, len(job.id), job.id)
    ):
        task = job.tasks[0]
        work = task.name, task.comment, _NEXTFLOW_FOLDER.sub("", task.work_dir)
        if (earlier := failed.pop(work, None)) and not job.is_array:
            found[earlier] = job.id
        if job.phase is Phase.FAILED and not job.is_array:
            failed[work] = job.id
    return found
