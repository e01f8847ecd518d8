"""Runs whose folders can be seen from the login host. This needs no key and no network."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, LinkError
from svigil.backend.link import Link
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import WANDB
from svigil.backend.model.units import DAY, MINUTE
from svigil.backend.probe.trackers import wandb_files, wandb_format
from svigil.backend.trackers.files.curves import MetricFile, follow
from svigil.backend.trackers.run import RunHistory
from svigil.backend.trackers.source import READ_EVERY, FoundRun, LogHints, RunSource
from svigil.backend.trackers.wandb.hints import LOG_WORDS, Hint, Hints

FLUSH = 15  # seconds for which wandb holds its writes back
AT_ONCE = 50  # files in one call
SKEW = MINUTE  # between a node's clock and the controller's
LOOK_EVERY = 15  # seconds
AFTERMATH = 60  # how long after a task's end its file may still change, as NFS shows it


class WandbFiles(RunSource):
    """Costs a job without W&B one stat of four folders every 15 s."""

    name = WANDB
    log_words = LOG_WORDS

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._finder = Finder(cluster.link, cluster.config.wandb.dirs)
        self._hints = Hints()
        self._found: dict[str, FoundRun] = {}  # by task
        self._files: dict[str, RunFile] = {}  # by folder
        self._sought: set[tuple[str, float | None, float | None]] = set()
        self._looked_at = -math.inf
        self._find_error = ""
        self._read_error = ""

    @property
    def enabled(self) -> bool:
        return self.cluster.config.wandb.enabled

    @property
    def lag(self) -> float:
        return FLUSH + READ_EVERY

    async def find(self, tasks: Sequence[Task], log_hints: LogHints) -> Sequence[FoundRun]:
        try:
            await self._look(tasks)
        except (HostError, LinkError) as error:
            self._find_error = error.message
        else:
            self._find_error = ""
            self._match(tasks, self._hints.by_task(tasks, log_hints))
        return [*self._found.values()]

    async def read(self, runs: Sequence[FoundRun], seconds: float) -> None:
        if self._find_error:
            return
        due = {
            run.location: self._files[run.location] for run in runs if run.history.may_have_changed(run.task, AFTERMATH)
        }
        try:
            await self._follow(due, seconds)
            self._read_error = ""
        except (HostError, LinkError) as error:
            self._read_error = error.message

    def awaits(self, task: Task) -> bool:
        if self._find_error or self._read_error:
            return False
        if run := self._found.get(task.id):
            return run.history.may_have_changed(task, AFTERMATH)
        return (task.id, task.started, task.ended) not in self._sought

    def state(self, run: FoundRun) -> str | None:
        """A file that was never closed is a crashed run's, once it has been read after its task's end."""
        if run.history.state or self.problem(run) or not run.history.read_at:
            return run.history.state
        over = run.task.ended is not None and run.history.read_at >= run.task.ended
        return "crashed" if over else "running"

    def problem(self, run: FoundRun) -> str:
        error = self._find_error or self._read_error
        if error and not run.history.problem and (run.task.active or not run.history.read_at):
            return f"The run's file cannot be read: {error}"
        return run.history.problem

    async def _follow(self, runs: Mapping[str, "RunFile"], seconds: float) -> None:
        link = self.cluster.link
        asked_at = link.now()
        if unopened := [folder for folder, run in runs.items() if not run.file.place]:
            for folder, path in zip(unopened, await link.remote(wandb_files.files_of)(unopened), strict=True):
                runs[folder].file.path = path
        unfinished = await follow(link, [run.file for run in runs.values()], None, seconds)
        for run in runs.values():
            if run.file not in unfinished:
                run.catch_up(asked_at)

    async def _look(self, tasks: Sequence[Task]) -> None:
        due = clock.monotonic() - self._looked_at >= LOOK_EVERY
        fresh = self.cluster.link.now() - AFTERMATH
        has_new = any((task.id, task.started, task.ended) not in self._sought for task in tasks)
        if not has_new and not (due and any(task.active or (task.ended or 0) > fresh for task in tasks)):
            return
        if due:
            self._looked_at = clock.monotonic()
        work_dirs = {task.work_dir for task in tasks if task.work_dir}
        await self._finder.look(work_dirs, since=min(task.started or 0 for task in tasks))
        self._sought = {(task.id, task.started, task.ended) for task in tasks}

    def _match(self, tasks: Sequence[Task], hints: Mapping[str, Hint]) -> None:
        apart = defaultdict(list)
        for task in tasks:
            if task.step is not None and not task.shares_log:
                apart[task.parent_id].append(task.step)
        files: dict[str, RunFile] = {}
        self._found = {}
        for task in tasks:
            hint = hints.get(task.id, Hint())
            found = self._finder.run_of(task, apart.get(task.id, ()))
            # The log knows best which run it is, and the search knows best where that lies.
            same = found and hint.folder and posixpath.basename(found) == posixpath.basename(hint.folder)
            if folder := found if same else hint.folder or found:
                file = files.setdefault(folder, self._files.get(folder) or RunFile())
                self._found[task.id] = FoundRun(task, folder, file, hint.url)
        self._files = files


class Identity(Struct, frozen=True):
    started: float
    job: str
    step: str
    rank: str


class RunFile(RunHistory):
    def __init__(self) -> None:
        super().__init__()
        self.file = MetricFile("", "wandb_sampled")
        self._as_of: object = None

    def catch_up(self, asked_at: float) -> None:
        """The file has been read to its end."""
        file = self.file
        damage = "Part of the run's file is damaged" if file.is_damaged else ""
        self.problem = f"The run's file cannot be read: {file.unreadable}" if file.unreadable else damage
        self.unreadable = bool(file.unreadable)
        self.read_at = asked_at
        if file.place and file.place != self._as_of:
            self._as_of = file.place
            facts = file.place["facts"]
            self.name = facts.get("name", "")
            if "exit_code" in facts:
                self.state = "failed" if facts["exit_code"] else "finished"
            self.set_curves(file.curves, file.parameters)
            self.lag = self._time_to_fill_a_block(file.place["offset"]) if facts["in_blocks"] else 0

    def _time_to_fill_a_block(self, size: int) -> float:
        """With room to spare. An older client writes nothing until it has one."""
        times = [sample.seconds for sample in self.trace.samples if sample.seconds] if self.trace else []
        return 2 * (times[-1] - times[0]) * wandb_format.BLOCK / max(size, 1) if times[1:] else math.inf


class Finder:
    """Knows the runs in the folders where wandb would put them. A folder that has not changed costs one stat."""

    def __init__(self, link: Link, dirs: Sequence[str]) -> None:
        self._link = link
        self._dirs = ("", "$WANDB_DIR", *dirs)
        self._listings: dict[str, tuple[float | None, list[str]]] = {}
        self._since = float("inf")
        self._identities: dict[str, Identity] = {}
        self._by_job: dict[str, dict[str, Identity]] = {}

    def folders(self, work_dirs: Iterable[str]) -> set[str]:
        bases = {d if d.startswith(("~", "$")) else posixpath.join(work, d) for work in work_dirs for d in self._dirs}
        # The user may name the folder that holds the runs, or the one above it.
        inner = {base for base in bases if posixpath.basename(base.rstrip("/")) == "wandb"}
        outer = {posixpath.join(base, name) for base in bases for name in ("wandb", ".wandb")}
        return {posixpath.normpath(folder) for folder in inner | outer}

    async def look(self, work_dirs: Iterable[str], since: float) -> None:
        if not self._since <= since < self._since + DAY:  # A later one lets go of the runs of long ago.
            self._listings = {folder: (None, runs) for folder, (_, runs) in self._listings.items()}
            self._since = since
        known = {folder: self._listings.get(folder, (None,))[0] for folder in self.folders(work_dirs)}
        self._listings |= await self._link.remote(wandb_files.listings)(folders=known, since=self._since)
        self._listings = {folder: each for folder, each in self._listings.items() if folder in known}
        listed = [run for _, runs in self._listings.values() for run in runs]
        self._identities = {run: self._identities[run] for run in listed if run in self._identities}
        new = [run for run in listed if run not in self._identities]
        new.sort(key=lambda run: posixpath.basename(run).removeprefix("offline-"), reverse=True)
        for first in range(0, len(new), AT_ONCE):
            replies = await self._link.remote(wandb_files.identities)(runs=new[first : first + AT_ONCE])
            self._identities |= msgspec.convert(replies, dict[str, Identity])
        if new:
            self._by_job = defaultdict(dict)
            for run, identity in self._identities.items():
                self._by_job[identity.job][run] = identity

    def run_of(self, task: Task, steps_apart: Iterable[int]) -> str | None:
        """The folder of its latest run; of several ranks', the first's. `steps_apart` have runs of their own."""
        apart = set(map(str, steps_apart))
        own = [
            (identity.rank in ("", "0"), identity.started, run)
            for run, identity in self._by_job.get(task.raw_id or "-", {}).items()
            if (identity.step not in apart if task.step is None else identity.step == str(task.step))
            and (task.started or 0) - SKEW <= identity.started <= (task.ended or identity.started) + SKEW
        ]
        return max(own)[2] if own else None
