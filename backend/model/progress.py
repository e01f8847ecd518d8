"""How far a run has come, and whether it will make it."""

from enum import StrEnum

from msgspec import Struct, field, structs

WANDB = "W&B"  # the source of its runs, which have keys of their own in the JSON

Parameter = bool | int | float | str


class Progress(Struct, frozen=True, kw_only=True):
    """The latest position of the run's main loop."""

    done: float  # the counter as the log prints it
    total: float | None = None
    fraction: float | None = None  # of the whole run, which may be many epochs
    rate: float | None = None  # counts per second
    unit: str = "step"
    epoch: float | None = None  # as the log prints it
    epochs: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # may hold NaN

    @property
    def place(self) -> str:
        words = f"{self.unit} {self.done:,.10g}" + (f" of {self.total:,.10g}" if self.total else "")
        return words + self.epoch_suffix

    @property
    def epoch_suffix(self) -> str:
        """The words that follow a step's number to name its epoch, if it has one."""
        return f" in epoch {self.epoch:g}" if self.epoch is not None and self.unit != "epoch" else ""


class Sample(Struct, frozen=True, gc=False):
    """One point of a run's history."""

    position: float  # counts since the start of the whole run: it does not restart with an epoch
    seconds: float | None  # on one steady clock for the whole trace; None where nothing tells the time
    metrics: dict[str, float] = field(default_factory=dict)


class Trace(Struct, frozen=True, kw_only=True):
    """A run's main loop over time, thinned to a bounded number of samples."""

    latest: Progress
    samples: tuple[Sample, ...]  # oldest first; the last is `latest`
    goal: float | None = None  # the position at which the whole run ends
    reached_at: float | None = None  # the epoch time of the last sample
    # By how much a position is ahead of the work done: 1 where steps are named as they begin, -1 if it counts from 0.
    under_way: int = 0
    began_at: float | None = None  # the epoch time before which the task is known to have done other work
    stops_after: float | None = None  # the seconds after which the program ends by itself, finished or not

    @property
    def left(self) -> float | None:
        """The counts of the whole run that are not yet done."""
        return max(0, self.goal - self.samples[-1].position + self.under_way) if self.goal and self.samples else None

    @property
    def finished(self) -> bool:
        return self.left == 0

    def last_lap(self) -> "Trace":
        """Return the last pass through a counter that has no epochs, as a run of its own."""
        latest = self.latest
        if self.goal or latest.epoch is not None or not latest.total:
            return self
        start = self.samples[-1].position - latest.done
        shifted = (structs.replace(each, position=each.position - start) for each in self.samples)
        return structs.replace(self, samples=tuple(each for each in shifted if each.position >= 0), goal=latest.total)


class Outlook(StrEnum):
    ON_TRACK = "on_track"
    AT_RISK = "at_risk"
    WILL_TIME_OUT = "will_time_out"
    STALLED = "stalled"


class Pauses(Struct, frozen=True):
    """Those that keep coming back, for evaluation or checkpoints."""

    overhead: float = 0  # their time, over that of the steps between them
    period: float = 0  # the most counts from one to the next


class Prior(Struct, frozen=True):
    """How finished runs of the same kind went."""

    rate: float
    pauses: Pauses
    source: str


class Estimate(Struct, frozen=True, kw_only=True):
    """What a run was expected to do."""

    rate: float | None = None
    total: float | None = None
    source: str  # in a few words, for the screen
    firm: bool = False  # the user's own total, which outranks the one in the log
    prior: Prior | None = None


class Forecast(Struct, frozen=True, kw_only=True):
    rate: float | None = None  # steady-state counts per second
    basis: str = ""  # how the rate was measured, in a few words
    settled: bool = False  # the rate rests on enough steps to be past the start-up
    estimate: Estimate | None = None
    goal: float | None = None  # the position at which the run ends, by the log or the estimate
    needed_rate: float | None = None  # to finish within the time limit
    runtime: float | None = None  # to its projected finish, from its start; for a step, from its job's
    range: tuple[float, float] | None = None  # in which the runtime most likely lies
    enough_limit: float | None = None  # the runtime with slack
    gap: float | None = None  # the usual time from one line of progress to the next
    longest_pause: float = 0  # that it has gone on from
    pauses: Pauses = Pauses()  # of its own
    deadline: float | None = None  # from its start, where a signal ends it before its limit
    legs: int | None = None  # further runs that it needs, if it continues itself


class TrackedRun(Struct, frozen=True, kw_only=True):
    """A task's run in an experiment tracker."""

    source: str = ""  # the tracker's name, such as "W&B"
    location: str = ""  # where its source reads it
    name: str = ""
    url: str | None = None
    state: str | None = None
    step: int | None = None
    parameters: dict[str, Parameter] = field(default_factory=dict)  # by dotted name, less what looks like a secret
    trace: Trace | None = None
    moved_at: float | None = None  # the time of its last step
    lag: float = 0  # seconds by which what can be read of it may trail the run
    problem: str = ""  # why it cannot be read
    disagreement: str = ""  # where it contradicts Slurm
