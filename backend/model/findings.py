"""What is wrong, as read from logs and from Slurm's state."""

from enum import StrEnum

from msgspec import Struct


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
    """One error in a log. A whole traceback is one finding."""

    cause: Cause | None  # None: an error line that names no cause
    line: str
    path: str
    offset: int  # of the line's first byte


class Diagnosis(Struct, frozen=True):
    """The root cause of one task's trouble."""

    cause: Cause
    evidence: str  # a log line, or what Slurm recorded
    advice: str
    finding: Finding | None = None  # where the evidence lies, if in a log


class Concern(Struct, frozen=True, kw_only=True):
    """One line of "Needs you": every task that has the same trouble."""

    key: str  # the same for as long as the trouble is the same
    kind: str  # a Cause, or: failed, stalled, will_time_out, at_risk, never_starts, idle, over_cap, disagreement
    title: str  # GPU out of memory
    subject: str  # sweep 3,9,15 · packed run_c
    note: str  # more --mem will not help
    task_ids: tuple[str, ...]
    action: str | None = None  # cancel, requeue, extend or release
    action_ids: tuple[str, ...] = ()  # what the action applies to, if not to the tasks themselves
