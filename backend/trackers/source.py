"""What the tracker needs of a place that runs are read from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from svigil.backend.cluster import Cluster
from svigil.backend.model.jobs import Task
from svigil.backend.trackers.run import RunHistory

READ_EVERY = 5  # seconds between the tracker's rounds

LogHints = Mapping[str, Sequence[str]]  # by task id, the lines of its logs that hold some source's `log_words`


class FoundRun(NamedTuple):
    task: Task
    location: str  # where its source reads it, such as a path
    history: RunHistory  # tasks that share a run share this
    url: str | None = None


class RunSource(ABC):
    name: ClassVar[str]  # of the tracker, as the user knows it
    log_words: ClassVar[tuple[str, ...]] = ()  # fixed strings, sought in every log, so choose rare ones

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    @property
    def enabled(self) -> bool:
        return True

    @property
    def lag(self) -> float:
        """Seconds by which what is read may trail the run. They are not counted as silence."""
        return READ_EVERY

    @abstractmethod
    async def find(self, tasks: Sequence[Task], log_hints: LogHints) -> Sequence[FoundRun]:
        """At most one for each task. It is called every round, and gives a run the same history each time."""

    @abstractmethod
    async def read(self, runs: Sequence[FoundRun], seconds: float) -> None:
        """Bring their histories up to date. Work that can be split should stop after about `seconds`."""

    @abstractmethod
    def awaits(self, task: Task) -> bool:
        """Whether there may be more to find or read for a task that has ended."""

    def name_of(self, run: FoundRun) -> str:
        return self.name

    def state(self, run: FoundRun) -> str | None:
        return run.history.state

    def problem(self, run: FoundRun) -> str:
        return run.history.problem
