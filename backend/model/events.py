"""What has happened to a job, as the watcher and the notifications tell it. Fields are JSON keys: only add to them."""

from enum import StrEnum

from msgspec import Struct, field

from svigil.backend.model.progress import Parameter


class Kind(StrEnum):
    FAILED = "failed"
    CANCELLED = "cancelled"
    ERRORS = "errors"  # new error lines
    WARNING = "warning"  # stalled, will time out, can never start, or ended in doubt
    FINISHED = "finished"


class Incident(Struct, frozen=True, kw_only=True):
    """One task's part in an event."""

    id: str
    name: str = ""
    state: str | None = None
    count: int = 1  # more for a range
    exit_code: int | None = None
    signal: int | None = None
    requeued: bool = False  # this was an earlier attempt
    rerun: str | None = None  # the id to give to `svigil requeue`, which for a step may be its job's
    log: str | None = None
    evidence: str | None = None
    lines: tuple[str, ...] = ()


class Summary(Struct, frozen=True, kw_only=True):
    """A job's tasks, counted by outcome."""

    tasks: int
    succeeded: int = 0
    doubtful: int = 0
    failed: int = 0
    cancelled: int = 0
    continued: int = 0
    unknown: int = 0
    unchecked: int = 0  # they exited with 0, and their logs have yet to be read
    running: int = 0
    pending: int = 0
    steps: int = 0
    failed_steps: int = 0

    def __str__(self) -> str:
        counts = {
            "succeeded": self.succeeded,
            "doubtful": self.doubtful,
            "failed": self.failed,
            "cancelled": self.cancelled,
            "continued": self.continued,
            "unchecked": self.unchecked,
            "ended unrecorded": self.unknown,
            "running": self.running,
            "pending": self.pending,
        }
        # Pilots never succeed, and that is no fault of theirs.
        lead = "continued" if self.continued and not self.succeeded else "succeeded"
        parts = [
            f"{counts.pop(lead):,} of {self.tasks:,} {lead}",
            *(f"{n:,} {what}" for what, n in counts.items() if n),
        ]
        return ", ".join(parts) + (
            f"; {self.failed_steps:,} of {self.steps:,} steps failed" if self.failed_steps else ""
        )


class Event(Struct, frozen=True, kw_only=True):
    """The same thing happening to any number of one job's tasks."""

    kind: Kind
    job: str
    name: str
    title: str  # GPU out of memory
    subject: str  # sweep 812_[3,9,15]
    cause: str | None = None  # a Cause, or for a warning the kind of its Concern
    advice: str = ""
    tasks: tuple[Incident, ...] = ()
    parameters: dict[str, Parameter] = field(default_factory=dict)  # that its tasks share, and their siblings may not
    summary: Summary | None = None  # of a finished job
