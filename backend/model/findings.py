"""What is wrong, as read from logs and from Slurm's state."""

from enum import StrEnum

from msgspec import Struct

from svigil.backend.model.units import HOUR, MINUTE, format_duration, format_size


class Cause(StrEnum):
    GPU_OOM = "gpu_oom"
    HOST_OOM = "host_oom"
    TIME_LIMIT = "time_limit"
    CANCELLED = "cancelled"
    PREEMPTED = "preempted"
    NODE_FAILURE = "node_failure"
    NCCL = "nccl"
    CUDA_ERROR = "cuda_error"
    NAN_LOSS = "nan_loss"
    DISK_FULL = "disk_full"
    MISSING_FILE = "missing_file"
    MISSING_MODULE = "missing_module"
    SEGFAULT = "segfault"
    EXCEPTION = "exception"


class Finding(Struct, frozen=True):
    """One error in a log. A whole traceback, or a box, is one finding."""

    cause: Cause | None  # None: an error line that names no cause
    line: str
    path: str
    offset: int  # of the line's first byte
    frame: str = ""  # the last one in the user's own Python: `train.py:88 in step`
    leads_to: str = ""  # the log of the workflow's rule that failed, as the workflow names it


class Blame(StrEnum):
    CODE = "code"
    ENVIRONMENT = "environment"
    REQUEST = "request"
    CLUSTER = "cluster"


class Fix(StrEnum):
    """What has to be different for another run to succeed."""

    RERUN = "rerun"  # perhaps nothing
    MEMORY = "memory"
    TIME = "time"
    NODES = "nodes"
    ENVIRONMENT = "environment"
    EDIT = "edit"  # something that only the user can mend
    NONE = "none"  # there is no reason to run it again


class Detail(StrEnum):
    """The kinds of trouble that the code has to name. `diagnosis/problems.toml` has them all."""

    DEAD_RANK = "dead_rank"  # one rank ended, and the others waited for it
    DEAD_ENGINE = "dead_engine"  # a model's server lives on without it
    KILLED = "killed"  # by signal 9, with no sign of who sent it
    LOST_WORKER = "lost_worker"
    RANKS_ALONE = "ranks_alone"  # each of several ranks ran as if it were the only one
    UNREAD_LOG = "unread_log"
    ENDED_EARLY = "ended_early"
    EXPLODED = "exploded"  # its loss is still a number, but has grown and stays high
    HUNG = "hung"  # it was silent from long before its limit or its cancel
    HUNG_AFTER_FINISHING = "hung_after_finishing"
    NO_REASON = "failed_process"  # only its launcher says that it failed
    NO_LOG_FOLDER = "no_log_folder"
    TIMED_OUT_AGAIN = "timed_out_again"
    WARNING_SIGNAL = "warning_signal"  # it ended on the signal that comes before the time limit


class Culprit(Struct, frozen=True):
    """The rank that the trouble began with."""

    rank: int
    node: str | None
    why: str  # failed first

    def __str__(self) -> str:
        return f"rank {self.rank}{f' on {self.node}' if self.node else ''} {self.why}"


class Hang(Struct, frozen=True):
    """The silence in which an ended task spent the rest of its time."""

    place: str  # step 24 of 40; empty where it showed no progress
    seconds: float
    is_exact: bool  # otherwise it is worked out from the CPU time

    @property
    def duration(self) -> str:
        return f"{'' if self.is_exact else 'about '}{format_duration(self.seconds)}"

    def cost(self, gpus: int, cpus: int) -> str:
        return hours_words(gpus * self.seconds, cpus * self.seconds)


def hours_words(gpu_seconds: float, cpu_seconds: float) -> str:
    """Return `6.5 GPU hours`, or the CPU's where there is no GPU."""
    seconds = gpu_seconds or cpu_seconds
    amount, unit = (seconds / HOUR, "hours") if seconds >= HOUR else (seconds / MINUTE, "minutes")
    return f"{amount:,.{0 if amount >= 10 else 1}f} {'GPU' if gpu_seconds else 'CPU'} {unit}" if seconds else ""


class FillingDisk(Struct, frozen=True):
    mount: str
    free: int
    seconds: float  # until it is full

    def __str__(self) -> str:
        return f"{self.mount} is full in about {format_duration(self.seconds)}, with {format_size(self.free)} free now"


class Diagnosis(Struct, frozen=True):
    """The root cause of one task's trouble. `diagnosis.problems.diagnosis_of` makes one."""

    cause: Cause | None  # None where nothing is known to have gone wrong, as with a log that cannot be read
    evidence: str  # a log line, or what Slurm recorded
    title: str
    advice: str
    fix: Fix
    finding: Finding | None = None  # where the evidence lies, if in a log
    kind: str | None = None  # a finer name than the cause
    note: str = ""  # a few words for "Needs you"; empty where the evidence says more
    blame: Blame | None = None
    rerun_helps: bool | None = None  # with nothing changed
    unusual: tuple[Finding, ...] = ()  # where no rule fits: its last lines, or those that no healthy sibling wrote
    culprit: Culprit | None = None
    hang: Hang | None = None
    is_fatal: bool = False  # its program died of it, even if Slurm calls the task completed

    @property
    def names_no_error(self) -> bool:
        """Whether only an exit code, a launcher's word or lines that no rule knows tell of it."""
        return self.kind == Detail.NO_REASON or bool(self.unusual) or not (self.finding or self.kind or self.is_fatal)


class Concern(Struct, frozen=True, kw_only=True):
    """One line of "Needs you": every task that has the same trouble."""

    key: str  # the same for as long as the trouble is the same
    kind: str  # a Cause, or one of the others in `needs_you.concerns.ORDER`; `stalled` for each kind of stall
    title: str  # GPU out of memory
    subject: str  # sweep 812_[3,9,15] · packed 811.2
    note: str  # more --mem will not help
    task_ids: tuple[str, ...]
    project: str = ""  # empty where several share the fault
    action: str | None = None  # cancel, requeue, extend, release or inspect
    needs_edit: bool = False  # a requeue can help only once the user has mended something
    action_ids: tuple[str, ...] = ()  # what the action applies to, if not to the tasks themselves

    @property
    def group(self) -> str:
        """Its entry in `needs_you.concerns.ORDER`."""
        return self.key.partition(" ")[0]
