"""When a filesystem will be full, from how its free space has shrunk. Pure."""

from collections.abc import Sequence
from itertools import pairwise

from svigil.backend.model.units import MINUTE

SHORTEST = MINUTE  # of the samples that a forecast is made from
PARTS = 4
REACH = 30  # times the span of its samples, beyond which a trend says nothing
Sample = tuple[float, int]  # a time, and the bytes that were free


def seconds_until_full(samples: Sequence[Sample]) -> float | None:
    """Return None unless the space has shrunk throughout, over all the samples or over a later part of them."""
    while len(samples) > PARTS and samples[-1][0] - samples[0][0] >= SHORTEST:
        if seconds := _by_steady_loss(samples):
            return seconds
        middle = (samples[0][0] + samples[-1][0]) / 2
        later = [sample for sample in samples if sample[0] >= middle]
        # What was freed before may be freed again, as where old checkpoints are removed.
        if _freed(samples) >= (later[0][1] - later[-1][1]) / 2:
            return None
        samples = later
    return None


def _by_steady_loss(samples: Sequence[Sample]) -> float | None:
    """The slowest part sets the pace, so that one large file is no trend."""
    edges = [samples[round(part * (len(samples) - 1) / PARTS)] for part in range(PARTS + 1)]
    rate = min((before - after) / (end - start) for (start, before), (end, after) in pairwise(edges))
    if rate <= 0 or _freed(samples) > samples[0][1] - samples[-1][1]:
        return None
    seconds = max(1, samples[-1][1] / rate)
    return seconds if seconds <= REACH * (samples[-1][0] - samples[0][0]) else None


def _freed(samples: Sequence[Sample]) -> int:
    return sum(max(0, after - before) for (_, before), (_, after) in pairwise(samples))
