"""JOB on the command line, where it may stand for several jobs: a range such as `22-41`, or a campaign's name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from svigil.backend.errors import InputError, NoSlurmError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.model.text import listed

if TYPE_CHECKING:
    from svigil.backend.cluster import Cluster

WIDEST_RANGE = 100_000
MOST_BY_ID = 2000  # a wider range is sought among the recent jobs only
_RANGE = re.compile(r"(\d{1,10})-(\d{1,10})", re.ASCII)


class AmbiguousNameError(InputError):
    """Several campaigns have it."""


def is_group(name: str) -> bool:
    """Raises InputError for what is neither that nor an id."""
    if span := _RANGE.fullmatch(name):
        if not 0 <= int(span[2]) - int(span[1]) < WIDEST_RANGE:
            raise InputError(f"{name} is not a range of up to {WIDEST_RANGE:,} job ids", "Write it like 22-41.")
        return True
    if re.match(r"\s*[^\d\s]", name):
        return True
    JobRef.parse(name)
    return False


async def refs_of(cluster: Cluster, names: Sequence[str], *, any_job: bool = False) -> list[JobRef]:
    """Slurm is asked only about a range or a name. With `any_job`, a name also means the latest array that has it."""
    refs: list[JobRef] = []
    for name in names:
        refs += map(JobRef, await _members(cluster, name, any_job)) if is_group(name) else [JobRef.parse(name)]
    return list(dict.fromkeys(refs))


async def _members(cluster: Cluster, name: str, any_job: bool) -> list[str]:
    from svigil.backend.compare.campaigns import campaigns_of
    from svigil.backend.history.lineage import read_origins
    from svigil.backend.model.lineage import Lineage
    from svigil.backend.model.work import work_of
    from svigil.backend.monitor.workflows import read_workflows
    from svigil.backend.slurm.queue.ledger import Ledger

    span = _RANGE.fullmatch(name)
    ids = range(int(span[1]), int(span[2]) + 1) if span else range(0)
    scope = (
        Scope.only(JobRef(str(each)) for each in ids)
        if 0 < len(ids) <= MOST_BY_ID
        else Scope.recent(cluster.config.since)
    )
    queue = await Ledger(cluster.slurm, scope).poll(0)
    hint = "Write it like 812, 812_3, 812_[3,9], 811.2 or 22-41, or give a campaign's name."
    if isinstance(queue.outage, NoSlurmError) and not span:
        raise InputError(f"{name!r} is not a job id", hint)
    if queue.outage:
        raise queue.outage
    if span:
        if not (found := sorted({job.leader_id for job in queue.jobs if int(job.leader_id) in ids}, key=int)):
            raise InputError(f"You have no job in {name}", "`svigil jobs` lists yours.")
        return found
    lineage = Lineage.of(await read_origins(cluster.store), queue.jobs)
    campaigns = campaigns_of(queue.jobs, lineage)
    if any(work_of(job.tasks[0]) for job in queue.jobs):
        campaigns = campaigns_of(queue.jobs, lineage, await read_workflows(cluster, queue.jobs))
    meant = [
        each
        for each in campaigns
        if name in (each.name, each.name.rpartition("@")[0], f"{each.name}@{each.job_ids[0]}")
    ]
    if len(meant) > 1:
        raise AmbiguousNameError(
            f"{name} could be {listed([each.name for each in meant], separator=' or ')}", "Give one of them."
        )
    named = [job for job in queue.jobs if job.name == name and job.id not in lineage.origins]
    if not meant and named and any_job:
        arrays = [job for job in named if job.is_array]
        return [max(arrays, key=lambda job: job.submitted).id] if arrays else [job.id for job in named]
    if not meant:
        known = f" Your campaigns are: {listed([each.name for each in campaigns], 10)}." if campaigns else ""
        raise InputError(f"{name!r} is not a job id", hint + known)
    return list(meant[0].job_ids)
