"""What jobs used, against what they held. None is not measured, which is never the same as 0."""

from msgspec import Struct

from svigil.backend.model.jobs import Task
from svigil.backend.model.samples import Sampled
from svigil.backend.model.units import HOUR


class AttemptUsage(Struct, frozen=True, kw_only=True, gc=False):
    """One attempt of one task."""

    task: Task
    elapsed: float = 0
    queue_wait: float | None = None  # from when it could have started
    billing: float | None = None  # the site's units, for each hour
    executable: str = ""  # of its longest srun step
    cpu_time: float | None = None
    memory: float | None = None  # the peak of all its tasks and nodes together
    node_memory: float | None = None  # the peak on its fullest node
    node_limit: float | None = None  # and what that node was given
    peak_gpu_use: float | None = None
    gpu_memory: float | None = None
    out_of_memory: bool = False  # Slurm killed it, or one of its steps, for that
    sampled: Sampled | None = None

    @property
    def cpu_efficiency(self) -> float | None:
        return share(self.cpu_time, self.task.cpus * self.elapsed)

    @property
    def memory_efficiency(self) -> float | None:
        return share(self.memory, self.task.memory)

    @property
    def time_efficiency(self) -> float | None:
        return share(self.elapsed, self.task.time_limit) if self.task.started else None

    @property
    def memory_per_core(self) -> float | None:
        return share(self.memory, self.task.cpus)

    @property
    def gpu_use(self) -> float | None:
        """The mean of the samples, or else accounting's peak."""
        return self.sampled.gpu_use if self.sampled and self.sampled.gpu_use is not None else self.peak_gpu_use

    @property
    def cpu_hours(self) -> float:
        return self.task.cpus * self.elapsed / HOUR

    @property
    def gpu_hours(self) -> float:
        return self.task.gpus * self.elapsed / HOUR

    @property
    def billing_hours(self) -> float | None:
        return None if self.billing is None else self.billing * self.elapsed / HOUR


class JobUsage(Struct, frozen=True, gc=False):
    """A job, or the part of it that was asked about."""

    id: str
    runs: tuple[AttemptUsage, ...]  # each task's latest
    attempts: tuple[AttemptUsage, ...] = ()  # earlier ones

    @property
    def name(self) -> str:
        return self.runs[0].task.name

    @property
    def is_array(self) -> bool:
        return len(self.runs) > 1 or self.id != self.runs[0].task.id

    @property
    def every_run(self) -> tuple[AttemptUsage, ...]:
        return self.attempts + self.runs


def share(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None
