"""Runs whose folders can be seen from the login host. This needs no key and no network."""

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct, field

from svigil.backend.link import Link
from svigil.backend.model.jobs import Task
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.trackers import wandb_files
from svigil.backend.trackers.run import RunHistory

AT_ONCE = 50  # files in one call
SKEW = MINUTE  # between a node's clock and the controller's


class Identity(Struct, frozen=True):
    started: float
    job: str
    step: str
    rank: str


class News(Struct, frozen=True):
    offset: int
    more: bool = False
    name: str = ""
    config: dict[str, float] = field(default_factory=dict)
    rows: list[dict[str, float]] = field(default_factory=list)
    exit_code: int | None = None
    damaged: bool = False
    problem: str = ""


class RunFile(RunHistory):
    def __init__(self) -> None:
        super().__init__()
        self.offset = 0
        self.asked_at = 0.0
        self.behind = True
        self.unreadable = False
        self._lost = False

    def take(self, news: News, asked_at: float) -> None:
        # Damage at the very end may be a write that NFS has not delivered yet.
        self._lost |= news.damaged and news.offset > self.offset
        damage = "Part of the run's file is damaged" if self._lost or news.damaged else ""
        self.problem = f"The run's file cannot be read: {news.problem}" if news.problem else damage
        self.name, self.unreadable = news.name or self.name, bool(news.problem)
        if news.exit_code is not None:
            self.state = "failed" if news.exit_code else "finished"
        self.add(news.rows, news.config)
        if not news.more:
            if self.behind or news.rows or news.config:
                self.retrace()
            self.read_at = asked_at
        self.offset, self.asked_at, self.behind = news.offset, asked_at, news.more


async def follow(link: Link, files: Mapping[str, RunFile], seconds: float) -> None:
    """Read each to its end, or for about that long. They take turns, so that a huge one keeps no other waiting."""
    queue, deadline = sorted(files, key=lambda folder: files[folder].asked_at), time.monotonic() + seconds
    while queue and time.monotonic() < deadline:
        asked_at, offsets = link.now(), {folder: files[folder].offset for folder in queue[:AT_ONCE]}
        replies = msgspec.convert(await link.remote(wandb_files.follow)(offsets=offsets), dict[str, News])
        for folder, news in replies.items():
            files[folder].take(news, asked_at)
        queue = [f for f in queue if f not in replies] + [f for f, news in replies.items() if news.more]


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
        return {posixpath.normpath(folder) for folder in inner | {posixpath.join(base, "wandb") for base in bases}}

    async def look(self, work_dirs: Iterable[str], since: float) -> None:
        if since < self._since:
            self._listings, self._since = {f: (None, runs) for f, (_, runs) in self._listings.items()}, since
        known = {folder: self._listings.get(folder, (None,))[0] for folder in self.folders(work_dirs)}
        self._listings |= await self._link.remote(wandb_files.listings)(folders=known, since=self._since)
        new = [run for folder in known for run in self._listings.get(folder, (0, ()))[1] if run not in self._identities]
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
