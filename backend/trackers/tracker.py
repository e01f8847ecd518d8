"""Each task's run, from the first source that can read it."""

import asyncio
import logging
import math
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import TrackedRun
from svigil.backend.trackers.files.source import MetricFiles
from svigil.backend.trackers.run import disagreement
from svigil.backend.trackers.source import READ_EVERY, FoundRun, LogHints, RunSource
from svigil.backend.trackers.wandb.api import WandbApi
from svigil.backend.trackers.wandb.files import WandbFiles

log = logging.getLogger(__name__)

SOURCES: tuple[type[RunSource], ...] = (WandbFiles, WandbApi, MetricFiles)  # the preferred first
LONGEST_WAIT = 20  # seconds


class RunTracker:
    """Each source reads in the background by itself, so one that hangs keeps no other from being read."""

    def __init__(self, cluster: Cluster) -> None:
        self.runs: Mapping[str, TrackedRun] = {}
        self._link = cluster.link
        self._sources = [source for kind in SOURCES if (source := kind(cluster)).enabled]
        self.log_words = tuple(dict.fromkeys(word for source in self._sources for word in source.log_words))
        self._found: dict[RunSource, dict[str, FoundRun]] = {source: {} for source in self._sources}
        self._finding = _Background()
        self._reading = {source: _Background() for source in self._sources}
        self._round_at = -math.inf

    async def refresh(self, tasks: Iterable[Task], log_hints: LogHints, *, wait: bool = False) -> None:
        """Without `wait`, what is found shows in a later call."""
        if wait or clock.monotonic() - self._round_at >= READ_EVERY:
            self._round_at = clock.monotonic()
            started = [task for task in tasks if task.started]
            if wait:
                await self._round_in_order(started, log_hints)
            else:
                self._finding.start(partial(self._round, started, log_hints))
        now = self._link.now()
        self.runs = {
            run.task.id: _describe(source, run, now) for source in self._sources for run in self._runs_of(source)
        }

    def awaits(self, task: Task) -> bool:
        """Whether an ended task should still be passed to `refresh`, because its run may have more to say."""
        if not task.started:
            return False
        if chosen := self._source_of(task.id):
            return chosen.awaits(task)
        return any(source.awaits(task) for source in self._sources)

    async def close(self) -> None:
        await self._finding.stop()
        await asyncio.gather(*(reading.stop() for reading in self._reading.values()))

    async def _round(self, tasks: Sequence[Task], log_hints: LogHints) -> None:
        await self._find(tasks, log_hints)
        for source, reading in self._reading.items():
            reading.start(partial(self._read, source, READ_EVERY / 2))

    async def _round_in_order(self, tasks: Sequence[Task], log_hints: LogHints) -> None:
        """A run that one source turns out unable to read is read from the next in the same round."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_WAIT):
                await self._finding.run(partial(self._find, tasks, log_hints))
                for source, reading in self._reading.items():
                    await reading.run(partial(self._read, source, LONGEST_WAIT))

    async def _find(self, tasks: Sequence[Task], log_hints: LogHints) -> None:
        async def find_in(source: RunSource) -> None:
            self._found[source] = {run.task.id: run for run in await source.find(tasks, log_hints)}

        await asyncio.gather(*(_logging_failure(partial(find_in, source)) for source in self._sources))

    async def _read(self, source: RunSource, seconds: float) -> None:
        """A run that it could not read is tried again too, though a later source stands in for it."""
        runs = [
            run
            for task_id, run in self._found[source].items()
            if run.history.unreadable or self._source_of(task_id) is source
        ]
        await source.read(runs, seconds)

    def _runs_of(self, source: RunSource) -> list[FoundRun]:
        return [run for task_id, run in self._found[source].items() if self._source_of(task_id) is source]

    def _source_of(self, task_id: str) -> RunSource | None:
        """The first that can read the task's run, or else the first that found one, which says why it cannot."""
        finders = [source for source, found in self._found.items() if task_id in found]
        readers = [source for source in finders if not self._found[source][task_id].history.unreadable]
        return next(iter(readers or finders), None)


Work = Callable[[], Coroutine[Any, Any, None]]


class _Background:
    """Runs one piece of work at a time."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None

    def start(self, work: Work) -> asyncio.Task[None]:
        """Unless the last is still under way."""
        if not self._task or self._task.done():
            self._task = asyncio.create_task(_logging_failure(work))
        return self._task

    async def run(self, work: Work) -> None:
        """After the last, which began with other tasks. It goes on if the caller stops waiting."""
        if self._task:
            await asyncio.wait([self._task])
        await asyncio.wait([self.start(work)])

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])


async def _logging_failure(work: Work) -> None:
    """A fault in a source must cost no more than its runs."""
    try:
        await work()
    except Exception:
        log.exception("a run source failed")


def _describe(source: RunSource, run: FoundRun, now: float) -> TrackedRun:
    task = run.task
    history = run.history
    state = source.state(run)
    problem = source.problem(run)
    reached_at = history.trace and history.trace.reached_at
    is_unread = task.active and not history.read_at and not problem
    return TrackedRun(
        source=source.name_of(run),
        location=run.location,
        name=history.name,
        url=run.url,
        state=state,
        step=history.step,
        parameters=history.parameters,
        trace=history.trace,
        moved_at=min(task.ended or now, reached_at) if reached_at else None,
        lag=task.elapsed(now) if is_unread else max(source.lag, history.lag),
        problem=problem,
        disagreement="" if task.shares_log else disagreement(task, history, state, now, source.name_of(run)),
    )
