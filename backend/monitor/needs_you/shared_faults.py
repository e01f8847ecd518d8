"""Keeps the troubles of different projects apart, unless they have one cause. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from svigil.backend.model.findings import Blame, Cause
from svigil.backend.model.jobs import Job
from svigil.backend.monitor.needs_you.trouble import Trouble
from svigil.backend.slurm.values import hosts


def by_project(group: Sequence[Trouble], jobs: Mapping[str, Job]) -> dict[tuple[str, bool], list[Trouble]]:
    """Return the troubles by their project and False, or by the node or disk that projects share and True."""
    projects_at = defaultdict(set)
    for trouble in group:
        for place in _places(trouble):
            projects_at[place].add(jobs[trouble.task.job_id].project)
    shared = {place for place, projects in projects_at.items() if len(projects) > 1}
    parts = defaultdict(list)
    for trouble in group:
        place = next((each for each in _places(trouble) if each in shared), "") if shared else ""
        parts[place or jobs[trouble.task.job_id].project, bool(place)].append(trouble)
    return parts


def _places(trouble: Trouble) -> Sequence[str]:
    """Return the parts of the cluster that may be at fault. A path's first folder stands for its filesystem."""
    task, _, verdict = trouble
    problem = verdict.problem
    if verdict.disk and not problem:
        return [verdict.disk.mount]
    if problem and problem.cause is Cause.DISK_FULL:
        return ["/".join(task.work_dir.split("/")[:2])]
    return hosts(task.nodes) if problem and problem.blame is Blame.CLUSTER else ()
