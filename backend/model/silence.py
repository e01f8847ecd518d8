"""Why a running task has stopped writing."""

from enum import StrEnum

from msgspec import Struct

from svigil.backend.model.findings import Culprit


class Reason(StrEnum):
    BUFFERED = "buffered"
    STUCK = "stuck"
    DEAD_RANK = "dead_rank"
    STEP_WAITING = "step_waiting"
    FINISHED = "finished"
    UNKNOWN = "unknown"


class Silence(Struct, frozen=True, kw_only=True):
    reason: Reason
    since: float
    seconds: float
    usual: float | None = None  # from one line of progress to the next
    evidence: str
    advice: str
    action: str | None = None  # cancel, requeue or inspect
    culprit: Culprit | None = None
