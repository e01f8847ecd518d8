"""Samples are kept on the cluster for later reports, one record for each attempt of a task."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Final

from msgspec import structs

from svigil.backend.errors import HostError
from svigil.backend.model.jobs import Task
from svigil.backend.model.samples import Recording, Sampled
from svigil.backend.model.usage import AttemptUsage
from svigil.backend.store import Store
from svigil.backend.usage.recording import summary

RECORDINGS: Final = "samples"
SUMMARIES: Final = "sample-summaries"  # apart, so that a report on a month reads no recordings


async def keep(store: Store, task: Task, recording: Recording) -> None:
    await store.write(RECORDINGS, {_key(task): recording})
    await store.write(SUMMARIES, {_key(task): summary(recording)})


async def kept(store: Store, task: Task) -> Recording:
    with suppress(HostError):
        return (await store.read(RECORDINGS, Recording, [_key(task)])).get(_key(task), Recording())
    return Recording()


async def kept_summaries(store: Store, tasks: Sequence[Task]) -> dict[str, Sampled]:
    """By task id."""
    with suppress(HostError):
        found = await store.read(SUMMARIES, Sampled, map(_key, tasks))
        return {task.id: found[_key(task)] for task in tasks if _key(task) in found}
    return {}


async def with_kept_samples(store: Store, runs: Sequence[AttemptUsage]) -> list[AttemptUsage]:
    summaries: dict[str, Sampled] = {}
    with suppress(HostError):
        summaries = await store.read(SUMMARIES, Sampled)
    return [with_samples(run, found) if (found := summaries.get(_key(run.task))) else run for run in runs]


def with_samples(run: AttemptUsage, sampled: Sampled) -> AttemptUsage:
    node_memory = max(filter(None, (run.node_memory, sampled.node_memory)), default=None)
    return structs.replace(run, sampled=sampled, node_memory=node_memory)


def _key(task: Task) -> str:
    return f"{task.id}-{task.started or 0:.0f}"  # the start tells attempts, and jobs with a reused id, apart
