"""What one line says about a loop."""

from enum import IntEnum

from msgspec import Struct, field


class Purpose(IntEnum):
    """How likely a loop is to be the main one."""

    CHORE = 0  # downloading, loading, saving: never
    PREPARATION = 1  # only if it goes on for long, and there is nothing else
    EVALUATION = 2  # only if there is nothing else
    EPOCHS = 3  # a count of epochs, which a loop over steps refines
    PLAIN = 4
    TRAINING = 5
    WORKFLOW = 6  # it runs other programs, whose output may be mixed with its own
    USERS = 7  # the user's own pattern


class Tick(Struct, kw_only=True, gc=False):
    loop: str  # with the total, it tells this loop from the others in the log
    purpose: Purpose = Purpose.PLAIN
    done: float
    total: float | None = None
    unit: str = "step"
    epoch: float | None = None
    epochs: float | None = None
    first_epoch: int = 1
    elapsed: float | None = None  # on the loop's own clock, which starts again when the counter does
    remaining: float | None = None  # of the whole run, by the program's own reckoning
    metrics: dict[str, float] = field(default_factory=dict)  # those that the line does not name
    rate: float | None = None
    step_time: float | None = None  # of the latest steps, where `rate` may be a long average
