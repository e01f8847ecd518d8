"""Finds campaigns: a loop around sbatch, a chain of dependencies, or one run of a workflow."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from svigil.backend.model.campaigns import Campaign
from svigil.backend.model.jobs import Job
from svigil.backend.model.launchers import retries, workflow_of
from svigil.backend.model.lineage import Lineage
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.batch.options import read_submit_line

LEAST = 4  # jobs. Fewer are clearer as rows of their own.
TOGETHER = 60  # seconds between one submission and the next


def campaigns_of(jobs: Sequence[Job], lineage: Lineage) -> tuple[Campaign, ...]:
    plain = [job for job in jobs if not job.is_array and job.tasks[0].batch and job.id == job.leader_id]
    present = {job.id for job in plain}
    reruns = {job_id for job_id, origin in lineage.origins.items() if origin.parent in present}
    retried = retries(plain)
    first = sorted((job for job in plain if job.id not in reruns), key=lambda job: int(job.id))
    groups = [group for group in _joined(first) if len(group) >= LEAST]
    names = [_name(group) for group in groups]
    counts = Counter(names)

    def latest(job: Job) -> str:
        later = lineage.successor(job.tasks[0])
        return later.job_id if later and later.job_id in present else job.id

    return tuple(
        Campaign(
            name if counts[name] == 1 else f"{name}@{group[0].id}",
            tuple(latest(j) for j in group if j.id not in retried),
        )
        for name, group in zip(names, groups, strict=True)
    )


def _joined(jobs: list[Job]) -> Iterator[list[Job]]:
    """A job joins the one before it of its workflow, or of its script and folder, or else one that it waits for."""
    leaders: dict[str, str] = {}
    groups: dict[str, list[Job]] = defaultdict(list)
    last: dict[object, Job] = {}
    for job in jobs:
        task = job.tasks[0]
        script, awaited = _submitted(task.submit_line, task.name)
        workflow = workflow_of(task)
        kind = workflow or (script or posixpath.basename(task.command.partition(" ")[0]) or job.name, task.work_dir)
        before = last.get(kind)
        is_next = before and (workflow or abs(job.submitted - before.submitted) <= TOGETHER)
        awaited += tuple(Dependency.printed(task.dependency).job_ids)
        parents = (leaders[each] for each in awaited if each in leaders)
        leaders[job.id] = leaders[before.id] if before and is_next else next(parents, job.id)
        groups[leaders[job.id]].append(job)
        last[kind] = job
    return iter(groups.values())


@lru_cache(1 << 14)
def _submitted(line: str, name: str) -> tuple[str, tuple[str, ...]]:
    """The script's name, and the jobs that it was to wait for."""
    options, words = read_submit_line(line, name)
    script = posixpath.basename(words[0]) if words and "wrap" not in options else ""
    return script, tuple(Dependency.submitted(options.get("dependency", "")).job_ids)


def _name(group: list[Job]) -> str:
    first = group[0].tasks[0]
    shared = posixpath.commonprefix([job.name for job in group])
    if workflow := workflow_of(first):
        return workflow.replace(" ", "-")
    if any(job.name != shared for job in group):  # such as lr_0.1 and lr_0.01
        shared = re.sub(r"[\W_]+[^\W_]*$|[\W_\d]+$", "", shared).rstrip("0123456789._-=")
    name = shared or _submitted(first.submit_line, first.name)[0] or first.name
    return f"job-{name}" if name[:1].isdigit() else name
