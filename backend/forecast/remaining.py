"""How long the rest of a run will take, and how sure that is."""

from typing import NamedTuple

from svigil.backend.forecast.speed import Speed

# Shares of the remaining time, chosen on real runs so that the range holds the truth at least 8 times in 10.
DRIFT = 0.02  # that even the steadiest run shows
UNSEEN = 0.15  # for what the part that has not run may hold. It only ever slows a run
FEW = 0.15  # for a single stretch, and less for each further one
UNTIMED = 0.25  # for a rate that svigil has not timed


class Remaining(NamedTuple):
    least: float
    expected: float
    most: float


def remaining(left: float, speed: Speed) -> Remaining:
    """Seconds, for so many counts."""
    plain = left / speed.rate
    steady = speed.steady
    doubt = DRIFT + steady.scatter + FEW / steady.stretches if steady else UNTIMED
    least = min(plain, left / (speed.best or speed.rate)) / (1 + doubt)
    if not steady:
        return Remaining(least, plain, plain * (1 + doubt))
    # A run that has been slowing down is expected to go on so for as long again, and may until its end.
    horizon = min(left, steady.counts)
    slower = steady.slowing * horizon * (left - horizon / 2)
    slowest = steady.slowing * left**2 / 2
    unseen = (UNSEEN + steady.roughness) * left / (left + steady.counts)
    return Remaining(least, plain + slower, (plain + slowest) * (1 + doubt + unseen))
