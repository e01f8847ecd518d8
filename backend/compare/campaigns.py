"""Finds campaigns: a loop around sbatch, a chain of dependencies, or one run of a workflow."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec import structs

from svigil.backend.model.campaigns import Campaign
from svigil.backend.model.jobs import Job
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.workflows import Workflow
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.batch.options import read_submit_line

LEAST = 4  # jobs. Fewer are clearer as rows of their own.
TOGETHER = 60  # seconds between one submission and the next


def campaigns_of(jobs: Sequence[Job], lineage: Lineage, workflows: Sequence[Workflow] = ()) -> tuple[Campaign, ...]:
    managed = {job_id for workflow in workflows for job_id in workflow.job_ids}
    plain = [job for job in jobs if not job.is_array and job.tasks[0].batch and job.id == job.leader_id]
    present = {job.id for job in plain} - managed
    reruns = {job_id for job_id, origin in lineage.origins.items() if origin.parent in present}
    first = sorted((job for job in plain if job.id in present and job.id not in reruns), key=lambda job: int(job.id))

    def latest(job: Job) -> str:
        later = lineage.successor(job.tasks[0])
        return later.job_id if later and later.job_id in present else job.id

    groups = (group for group in _joined(first) if len(group) >= LEAST)
    found = [(group[0].id, Campaign(_name(group), tuple(map(latest, group)))) for group in groups]
    for each in workflows:
        found.append((each.job_ids[0], Campaign(f"{each.manager}-{each.run[:8]}".rstrip("-"), each.job_ids, each)))
    counts = Counter(each.name for _, each in found)
    return tuple(
        each if counts[each.name] == 1 else structs.replace(each, name=f"{each.name}@{first_id}")
        for first_id, each in found
    )


def _joined(jobs: list[Job]) -> Iterator[list[Job]]:
    """A job joins the one before it of its script and folder, or else one that it waits for."""
    leaders: dict[str, str] = {}
    groups: dict[str, list[Job]] = defaultdict(list)
    last: dict[object, Job] = {}
    for job in jobs:
        task = job.tasks[0]
        script, awaited = _submitted(task.submit_line, task.name)
        kind = (script or posixpath.basename(task.command.partition(" ")[0]) or job.name, task.work_dir)
        before = last.get(kind)
        is_next = before and abs(job.submitted - before.submitted) <= TOGETHER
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
    if any(job.name != shared for job in group):  # such as lr_0.1 and lr_0.01
        shared = re.sub(r"[\W_]+[^\W_]*$|[\W_\d]+$", "", shared).rstrip("0123456789._-=")
    name = shared or _submitted(first.submit_line, first.name)[0] or first.name
    return f"job-{name}" if name[:1].isdigit() else name
