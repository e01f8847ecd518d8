"""What jobs used, against what they held. None is not measured, which is never the same as 0."""

from msgspec import Struct

from svigil.backend.model.jobs import Task
from svigil.backend.model.samples import GpuUse, Sampled
from svigil.backend.model.units import HOUR
from svigil.backend.model.verdict import BY_RECORD, Outcome, Verdict


class NodeUse(Struct, frozen=True, gc=False):
    node: str
    cores: int | None
    cpu_time: float | None
    memory: float | None  # its peak, without cached files
    memory_limit: float | None


class Jobstats(Struct, frozen=True, gc=False):
    """What a site that runs Jobstats has measured over the whole of an ended run."""

    nodes: tuple[NodeUse, ...]
    gpus: tuple[GpuUse, ...]

    @property
    def node_memory(self) -> float | None:
        return max((node.memory for node in self.nodes if node.memory), default=None)

    @property
    def gpu_use(self) -> float | None:
        known = [gpu.use for gpu in self.gpus if gpu.use is not None]
        return sum(known) / len(known) if known else None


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
    jobstats: Jobstats | None = None
    silent_since: float | None = None  # it runs, and has shown no progress for unusually long
    verdict: Verdict | None = None  # where its logs have been read

    @property
    def outcome(self) -> Outcome:
        return (self.verdict or BY_RECORD[self.task.phase]).outcome

    @property
    def ran_to_its_end(self) -> bool:
        """Whether it shows what a whole run needs, as far as is known."""
        return self.outcome in (Outcome.SUCCEEDED, Outcome.UNCHECKED)

    @property
    def hung(self) -> bool:
        return bool(self.verdict and self.verdict.hang)

    @property
    def stood_by(self) -> bool:
        """Whether it was a service or a pilot, which takes as long as it is given."""
        return bool(self.verdict and self.verdict.role.stands_by)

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
    def mean_gpu_use(self) -> float | None:
        """Over the whole run, or else while it was sampled."""
        means = (source.gpu_use for source in (self.jobstats, self.sampled) if source)
        return next((mean for mean in means if mean is not None), None)

    @property
    def gpu_use(self) -> float | None:
        """The mean, or else accounting's peak."""
        return self.peak_gpu_use if self.mean_gpu_use is None else self.mean_gpu_use

    @property
    def each_gpu(self) -> tuple[GpuUse, ...]:
        """Samples tell more than Jobstats does."""
        return next((source.gpus for source in (self.sampled, self.jobstats) if source and source.gpus), ())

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
