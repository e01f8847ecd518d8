"""Remembers where running jobs write, and works that out for the jobs that Slurm has forgotten."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.jobs import Job, Phase
from svigil.backend.slurm.batch.scripts import fetch_scripts
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.join import JobRecords
from svigil.backend.slurm.queue.log_paths import Naming, Patterns, patterns_as_submitted
from svigil.backend.store import JobShelf

PATTERNS = JobShelf("log-patterns", Patterns)
SCRIPTS_AT_ONCE = 100


async def settle_patterns(slurm: Slurm, jobs: Sequence[tuple[Job, JobRecords]]) -> None:
    """The most urgent jobs come first, since only so many scripts are read at a time."""
    new = [(job, records) for job, records in jobs if not records.patterns_sought and _has_written(job)]
    stored: dict[str, Patterns] = {}
    with suppress(HostError):
        stored = await PATTERNS.read(slurm.store, [job for job, _ in new])
    forgotten = [job for job, records in new if job.id not in stored and not records.patterns][:SCRIPTS_AT_ONCE]
    scripts = await fetch_scripts(slurm, forgotten)
    deduced = {job.id: patterns_as_submitted(job.tasks[0], scripts.get(job.id)) for job in forgotten}
    for job, records in new:
        if patterns := stored.get(job.id) or records.patterns or deduced.get(job.id):
            records.set_patterns(patterns)
        records.patterns_sought = bool(patterns) or job.id in deduced
    unstored = [(job, records.patterns) for job, records in new if records.patterns and job.id not in stored]
    with suppress(HostError):
        await PATTERNS.write(slurm.store, unstored)


async def hostnames(slurm: Slurm, naming: Naming, jobs: Iterable[JobRecords]) -> dict[str, str]:
    """Each node's host name, once a job needs them. Before 25.11 that is what `%N` stands for."""
    if naming.hostnames or naming.features.expands_node_name or not any(job.names_nodes for job in jobs):
        return {}
    if (await slurm.site()).is_private("nodes"):
        return {}  # sinfo would be refused at each poll
    try:
        words = (await slurm.fact(["sinfo", "--all", "--Node", "--noheader", "--format=%N %n"])).split()
    except SlurmError:
        return {}
    return {node: host.partition(".")[0] for node, host in zip(words[::2], words[1::2], strict=False)}


def _has_written(job: Job) -> bool:
    if job.tally.keys() == {Phase.PENDING} and not job.attempts:
        return False
    return any(task.started and task.batch for task in job.tasks + job.attempts)
