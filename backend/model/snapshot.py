"""Everything that the screen, the watcher and the JSON show, at one moment."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct, field

from svigil.backend.errors import SvigilError
from svigil.backend.model.findings import Concern
from svigil.backend.model.jobs import Job, Phase, Task, total_tally
from svigil.backend.model.reading import UNREAD, Reading


class Queue(Struct, frozen=True, kw_only=True, dict=True):
    """The user's jobs. Never polled, stale and empty are three different things."""

    jobs: tuple[Job, ...] = ()
    polled_at: float | None = None  # when Slurm last answered; None if it never has
    outage: SvigilError | None = None  # why `jobs` is stale
    accounting_outage: SvigilError | None = None  # why ended jobs and steps may be missing
    gpus_in_use: int = 0

    @cached_property
    def tally(self) -> Counter[Phase]:
        return total_tally(self.jobs)


class Snapshot(Struct, frozen=True, kw_only=True):
    cluster: str
    taken_at: float  # on the cluster's clock, like every other time here
    queue: Queue = Queue()
    readings: Mapping[str, Reading] = field(default_factory=dict)  # by task id
    concerns: tuple[Concern, ...] = ()
    lineage: Mapping[str, str] = field(default_factory=dict)  # by job id: "rerun of 812", "rerun as 830"
    gpu_cap: int | None = None
    notices: tuple[str, ...] = ()  # what svigil is doing without

    @property
    def jobs(self) -> tuple[Job, ...]:
        return self.queue.jobs

    def reading(self, task: Task) -> Reading:
        return self.readings.get(task.id, UNREAD)
