"""Each task's run in Weights & Biases: from its file on the cluster, or else from the server."""

import asyncio
import logging
import math
import posixpath
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, LinkError
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import TrackedRun
from svigil.backend.trackers.run import RunHistory, disagreement
from svigil.backend.trackers.wandb.api import Server
from svigil.backend.trackers.wandb.files import Finder, RunFile, follow
from svigil.backend.trackers.wandb.hints import Hint, read_hints

log = logging.getLogger(__name__)

READ_EVERY = 5  # seconds
LOOK_EVERY = 15
FLUSH = 15  # wandb holds its writes back for this long
AFTERMATH = 60  # how long after a task's end its file may still change, as NFS shows it
SERVER_AFTERMATH = 600  # the server takes minutes to notice a crash
LONGEST_WAIT = 20


class Sources(NamedTuple):
    task: Task
    hint: Hint
    folder: str | None


class RunTracker:
    """Costs a job without W&B one stat of two folders every 15 s."""

    def __init__(self, cluster: Cluster) -> None:
        self.runs: Mapping[str, TrackedRun] = {}
        self._link, self._settings = cluster.link, cluster.config.wandb
        self._finder = Finder(cluster.link, self._settings.dirs)
        self._server = Server(self._settings.api_interval)
        self._tasks: Sequence[Task] = ()
        self._hints: dict[str, tuple[tuple[str, ...], Hint]] = {}
        self._sources: dict[str, Sources] = {}
        self._files: dict[str, RunFile] = {}
        self._online: dict[str, RunHistory] = {}
        self._host_problem = ""
        self._sought: set[tuple[str, float | None, float | None]] = set()
        self._looked_at = self._read_at = -math.inf
        self._work: dict[str, asyncio.Task[None]] = {}

    async def refresh(self, tasks: Iterable[Task], hints: Mapping[str, Iterable[str]], *, wait: bool = False) -> None:
        """`hints` are the `wandb:` lines of each task's log. Without `wait`, what is found shows in a later call."""
        if not self._settings.enabled:
            return
        if wait and "files" in self._work:
            await asyncio.wait([self._work["files"]])  # it began with other tasks
        if wait or time.monotonic() - self._read_at >= READ_EVERY:
            self._read_at = time.monotonic()
            self._tasks = [task for task in tasks if task.started]
            self._note_hints(hints)
            self._start("files", lambda: self._read_files(LONGEST_WAIT if wait else READ_EVERY / 2))
        if wait:
            with suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_WAIT):
                    await asyncio.shield(self._work["files"])
                    await asyncio.shield(self._start("server", self._ask_server))
        elif self._online:
            self._start("server", self._ask_server)
        now = self._link.now()
        self.runs = {key: self._describe(sources, now) for key, sources in self._sources.items()}

    def awaits(self, task: Task) -> bool:
        """Whether an ended task should still be passed to `refresh`, because its run may have more to say."""
        if not self._settings.enabled or self._host_problem or not task.started:
            return False
        if (sources := self._sources.get(task.id)) is None:
            return (task.id, task.started, task.ended) not in self._sought
        if sources.hint.path and self._needs_server(sources):
            return not self._server.outage and _may_have_changed(
                task, self._online[sources.hint.path], SERVER_AFTERMATH
            )
        return bool(sources.folder and _may_have_changed(task, self._files[sources.folder], AFTERMATH))

    async def close(self) -> None:
        for work in self._work.values():
            work.cancel()
        await asyncio.gather(*self._work.values(), return_exceptions=True)

    def _start(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[None]:
        """Unless it is still under way."""
        last = self._work.get(name)
        if last and last.done() and not last.cancelled() and (error := last.exception()):
            log.error("reading W&B failed", exc_info=error)  # it must cost no more than the W&B pane
        if not last or last.done():
            self._work[name] = asyncio.create_task(work())
        return self._work[name]

    def _note_hints(self, hints: Mapping[str, Iterable[str]]) -> None:
        known, self._hints = self._hints, {}
        work_dirs = {task.job_id: task.work_dir for task in self._tasks if task.work_dir}
        for task in self._tasks:
            if lines := tuple(hints.get(task.id, ())):
                same = task.id in known and known[task.id][0] == lines
                work_dir = task.work_dir or work_dirs.get(task.job_id, "")
                self._hints[task.id] = known[task.id] if same else (lines, read_hints(lines, work_dir))

    async def _read_files(self, seconds: float) -> None:
        try:
            await self._look(self._tasks)
            self._match(self._tasks)
            due = {
                folder: self._files[folder]
                for task, _, folder in self._sources.values()
                if folder and _may_have_changed(task, self._files[folder], AFTERMATH)
            }
            await follow(self._link, due, seconds)
            self._host_problem = ""
        except (HostError, LinkError) as error:
            self._host_problem = f"The run's file cannot be read: {error.message}"

    async def _look(self, tasks: Sequence[Task]) -> None:
        due = time.monotonic() - self._looked_at >= LOOK_EVERY
        fresh = self._link.now() - AFTERMATH
        wanted = [
            task
            for task in tasks
            if (task.id, task.started, task.ended) not in self._sought
            or (due and (task.active or (task.ended or 0) > fresh))
        ]
        if wanted:
            self._looked_at = time.monotonic() if due else self._looked_at
            work_dirs = {task.work_dir for task in wanted if task.work_dir}
            await self._finder.look(work_dirs, since=min(task.started or 0 for task in wanted))
            self._sought = {(task.id, task.started, task.ended) for task in tasks}

    def _match(self, tasks: Sequence[Task]) -> None:
        apart = defaultdict(list)
        for task in tasks:
            if task.step is not None and not task.shares_log:
                apart[task.parent_id].append(task.step)
        self._sources = {}
        for task in tasks:
            hint = self._hints[task.id][1] if task.id in self._hints else Hint()
            found = self._finder.run_of(task, apart.get(task.id, ()))
            # The log knows best which run it is, and the search knows best where that lies.
            same = found and hint.folder and posixpath.basename(found) == posixpath.basename(hint.folder)
            if (folder := found if same else hint.folder or found) or hint.url:
                self._sources[task.id] = Sources(task, hint, folder)
        sources = self._sources.values()
        self._files = {s.folder: self._files.get(s.folder) or RunFile() for s in sources if s.folder}
        self._online = {s.hint.path: self._online.get(s.hint.path) or RunHistory() for s in sources if s.hint.path}

    def _needs_server(self, sources: Sources) -> bool:
        no_file = not sources.folder or self._files[sources.folder].unreadable
        return bool(no_file and sources.hint.path and self._settings.api)

    async def _ask_server(self) -> None:
        due = {
            path: self._online[path]
            for sources in (self._sources.values() if self._server.ready else ())
            if (path := sources.hint.path) and self._needs_server(sources)
            if _may_have_changed(sources.task, self._online[path], SERVER_AFTERMATH)
        }
        if due:
            await self._server.ask(due, self._link.now())

    def _describe(self, sources: Sources, now: float) -> TrackedRun:
        task, hint, folder = sources
        if hint.path and self._needs_server(sources):
            run, lag = self._online[hint.path], FLUSH + self._server.interval
            state, problem = run.state, run.problem or self._server.outage
        elif folder:
            run, lag = self._files[folder], FLUSH + READ_EVERY
            problem = run.problem or (self._host_problem if task.active or not run.read_at else "")
            over = task.ended is not None and (run.read_at or 0) >= task.ended
            state = run.state or (None if problem or not run.read_at else "crashed" if over else "running")
        else:
            return TrackedRun(url=hint.url, problem="The run's file was not found, and `wandb.api` is off")
        # Neither source shows the last few seconds, so they are not counted as silence.
        last = run.trace.reached_at if run.trace else None
        unread = not run.read_at and not problem and task.active
        return TrackedRun(
            name=run.name,
            url=hint.url,
            state=state,
            step=run.step,
            trace=run.trace,
            moved_at=now if unread else last and min(task.ended or now, last + lag),
            problem=problem,
            disagreement="" if task.shares_log else disagreement(task, run, state, now),
        )


def _may_have_changed(task: Task, run: RunHistory, aftermath: float) -> bool:
    if run.read_at is None or task.active:
        return True
    return run.read_at < (task.ended or 0) + (0 if run.state in ("finished", "failed") else aftermath)
