"""Those files as a source for the gauges, the forecast and the signs of life."""

import heapq
import math
from collections.abc import Sequence
from contextlib import suppress

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, LinkError
from svigil.backend.model.jobs import Task
from svigil.backend.model.units import MINUTE
from svigil.backend.trackers.files.curves import RunFiles, follow
from svigil.backend.trackers.files.finder import TRACKERS, Finder
from svigil.backend.trackers.run import RunHistory
from svigil.backend.trackers.source import FoundRun, LogHints, RunSource

BUDGET = 10_000  # names that one search may list
NAMES_PER_SECOND = 25  # that all searches may list between them
MOST_ENDED = 100  # of those that ended before svigil looked. `compare` reads them all.
SOONEST = 20  # seconds between searches, which grow rarer as the youngest task without a run gets older
LATEST = 30 * MINUTE
READ_EVERY = 20


class FileRun(RunHistory):
    def __init__(self) -> None:
        super().__init__()
        self.files = RunFiles()
        self.tracker = ""
        self._as_of: object = None

    def catch_up(self, is_over: bool) -> None:
        files = self.files
        self.problem = files.problem(is_over)
        if (as_of := [file.place for file in files.files]) == self._as_of:
            return
        self._as_of = as_of
        self.set_curves(files, files.parameters, max((file.changed_at for file in files.files), default=0))


class MetricFiles(RunSource):
    name = "files"

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._finder = Finder(cluster.link, BUDGET)
        self._runs: dict[tuple[str, float | None], FileRun] = {}  # by task and start
        self._sought: set[tuple[str, float | None, bool]] = set()
        self._sought_at = -math.inf
        self._ended: dict[str, Task] = {}  # the latest, whose runs must not be taken for those of the tasks that remain

    def name_of(self, run: FoundRun) -> str:
        return run.history.tracker if isinstance(run.history, FileRun) else self.name

    async def find(self, tasks: Sequence[Task], log_hints: LogHints) -> Sequence[FoundRun]:
        whole = [task for task in tasks if task.step is None]
        ended = heapq.nlargest(MOST_ENDED, (task for task in whole if not task.active), key=lambda t: t.ended or 0)
        wanted = [*(task for task in whole if task.active), *ended]
        rivals = self._rivals(wanted)
        keys = {(task.id, task.started) for task in wanted}
        self._runs = {key: run for key, run in self._runs.items() if key in keys}
        may_search = clock.monotonic() - self._sought_at >= self._finder.cost / NAMES_PER_SECOND
        if may_search and self._is_due(wanted):
            with suppress(HostError, LinkError):
                self._finder.forget_others([*wanted, *rivals])
                tied = await self._finder.find([*wanted, *rivals], {})
                for task in (task for task in wanted if task.id in tied):
                    tie = tied[task.id]
                    run = self._runs.setdefault((task.id, task.started), FileRun())
                    run.files.set_tie(tie)
                    run.tracker = TRACKERS[tie.runs[0].format] + (", by its time" if tie.is_guess else "")
            self._sought_at = clock.monotonic()
        if may_search:  # or else a task that has just ended would never be sought
            self._sought = {(task.id, task.started, task.active) for task in whole}
        runs = ((task, self._runs.get((task.id, task.started))) for task in wanted)
        return [FoundRun(task, run.files.files[0].path, run) for task, run in runs if run]

    async def read(self, runs: Sequence[FoundRun], seconds: float) -> None:
        now = self.cluster.link.now()
        due = [
            (found.task, run)
            for found in runs
            if (run := self._runs.get((found.task.id, found.task.started)))
            and run.may_have_changed(found.task, 0)
            and (now - (run.read_at or 0) >= READ_EVERY or not found.task.active or seconds >= READ_EVERY)
        ]
        with suppress(HostError, LinkError):
            await follow(self.cluster.link, [file for _, run in due for file in run.files.files], None, seconds)
        for task, run in due:
            if run.files.is_read:
                run.catch_up(not task.active)
                run.read_at = now

    @property
    def lag(self) -> float:
        return 2 * MINUTE + READ_EVERY  # TensorBoard's writers flush that often

    def awaits(self, task: Task) -> bool:
        if run := self._runs.get((task.id, task.started)):
            return run.may_have_changed(task, 0)
        return task.step is None and (task.id, task.started, False) not in self._sought

    def _rivals(self, wanted: Sequence[Task]) -> list[Task]:
        """Tasks that are no longer asked about, but ran while one of these did."""
        since = min((task.started or 0 for task in wanted), default=math.inf)
        known = self._ended | {task.id: task for task in wanted}
        overlapping = (task for task in known.values() if not task.active and (task.ended or 0) >= since)
        self._ended = {task.id: task for task in heapq.nlargest(MOST_ENDED, overlapping, key=lambda t: t.ended or 0)}
        ids = {task.id for task in wanted}
        return [task for task in self._ended.values() if task.id not in ids]

    def _is_due(self, tasks: Sequence[Task]) -> bool:
        """A Trainer's state moves to each new checkpoint, so those runs are sought again too."""
        if any(not task.active and (task.id, task.started, False) not in self._sought for task in tasks):
            return True
        now = self.cluster.link.now()
        settled = {key for key, run in self._runs.items() if run.files.files[0].format != "trainer_state"}
        ages = [task.elapsed(now) for task in tasks if task.active and (task.id, task.started) not in settled]
        return bool(ages) and clock.monotonic() - self._sought_at >= min(LATEST, max(SOONEST, min(ages) / 2))
