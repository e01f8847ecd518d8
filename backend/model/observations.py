"""What svigil saw of a task while it ran, and that its logs cannot tell later."""

from typing import NamedTuple

from msgspec import Struct, field

from svigil.backend.model.roles import Service


class LastLine(NamedTuple):
    """The last line that a program has written to one log."""

    offset: int
    written_at: float


class Observed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    started: float | None = None  # tells the attempt
    longest_pause: float = 0  # that it went on from
    epoch_pause: float | None = None  # the longest that it can have paused between two epochs
    last_lines: dict[str, LastLine] = field(default_factory=dict)  # by path
    was_idle: bool = False  # it used no CPU in the silence after those lines
    service: Service | None = None  # the server that a look inside found listening

    @property
    def wrote_at(self) -> float:
        return max((line.written_at for line in self.last_lines.values()), default=self.started or 0)


class Siblings(NamedTuple):
    """What the other tasks of an array have shown. All are seconds."""

    longest_pause: float = 0
    epoch_pause: float | None = None
    longest_run: float | None = None  # of those that have completed
