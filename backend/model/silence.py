"""Why a running task has stopped writing."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from svigil.backend.model.findings import Culprit
from svigil.backend.model.units import format_duration
from svigil.backend.model.verdict import Verb

BUSY = 0.1  # CPUs
MOVING_DATA = 100_000  # bytes a second


class Activity(NamedTuple):
    """What a quiet task was measured to be doing."""

    cpus: float | None = None  # None where Slurm cannot tell
    io: float = 0  # bytes a second
    has_waiting_step: bool = False

    @property
    def is_busy(self) -> bool:
        return (self.cpus or 0) >= BUSY

    @property
    def moves_data(self) -> bool:
        return self.io >= MOVING_DATA

    @property
    def is_idle(self) -> bool:
        return self.cpus is not None and not self.is_busy and not self.moves_data


class Reason(StrEnum):
    BUFFERED = "buffered"
    STUCK = "stuck"
    DEAD_RANK = "dead_rank"
    STEP_WAITING = "step_waiting"
    FINISHED = "finished"
    NO_TOKENS = "no_tokens"  # a model's server has requests, and only says again that it makes nothing
    UNKNOWN = "unknown"


class Silence(Struct, frozen=True, kw_only=True):
    reason: Reason
    since: float
    seconds: float
    usual: float | None = None  # from one line of progress to the next
    evidence: str
    advice: str
    action: Verb | None = None
    culprit: Culprit | None = None


def silence_title(reason: Reason, seconds: float) -> str:
    if reason is Reason.NO_TOKENS:
        return f"No tokens for {format_duration(seconds)}"
    words = {
        Reason.BUFFERED: ", buffered",
        Reason.STUCK: ", stuck",
        Reason.DEAD_RANK: ", rank died",
        Reason.STEP_WAITING: ", step waits",
        Reason.FINISHED: ", finished",
    }
    return f"Silent for {format_duration(seconds)}{words.get(reason, '')}"


def usual_words(silence: Silence) -> str:
    if not silence.usual:
        return ""
    return f"usually {silence.usual:.2g}s" if silence.usual < 10 else f"usually {format_duration(silence.usual)}"
