"""How fast a task goes, by the best evidence that there is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from svigil.backend.forecast.throughput import Throughput, steady_throughput
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import Prior, Sample, Trace
from svigil.backend.model.units import MINUTE

START_UP = 10 * MINUTE  # what loading and compiling may take, where the log cannot tell
LEAP = 20  # counts in a bar's first second
REPLAY = 20  # seconds in which no real run does a quarter of its work
WARM_COUNTS = 20  # after which a log's own running average has forgotten the first step
FIRST_COUNTS = 2  # which say less than a finished run does
PRINTED_DOUBT = 0.1
DUE = 1.25  # of its period: a run that has not paused by then is not like those that did


class Speed(NamedTuple):
    rate: float
    best: float | None  # the highest rate that the evidence allows; None while this may still be start-up
    basis: str
    steady: Throughput | None = None


def speed_of(task: Task, trace: Trace, elapsed: float, prior: Prior | None) -> Speed | None:
    """`elapsed` is the task's time until its last sample."""
    samples = _of_this_attempt(trace.samples, elapsed) if task.restarts else trace.samples
    own = _measured(trace, samples, elapsed)
    if not prior:
        return own
    advance = samples[-1].position - samples[0].position
    if not own or (not own.best and advance <= FIRST_COUNTS):
        return Speed(prior.rate, None, f"as in {prior.source}")
    seen = own.steady.pauses.overhead if own.steady else 0
    if prior.pauses.overhead > seen and advance < DUE * prior.pauses.period:
        # The best rate stays: pauses that this run has not made can put it at risk, but not doom it.
        rate = own.rate * (1 + seen) / (1 + prior.pauses.overhead)
        return own._replace(rate=rate, basis=f"{own.basis}, with the pauses of {prior.source}")
    return own


def _measured(trace: Trace, samples: Sequence[Sample], elapsed: float) -> Speed | None:
    """By timed samples, the rate that the log prints, or the mean since the start."""
    steady = steady_throughput(samples)
    if steady and (steady.stretches >= 3 or steady.seconds >= START_UP * (3 - steady.stretches)):
        return Speed(steady.rate, steady.best, "steady state", steady)
    if _has_just_resumed(samples, trace.goal):
        return None
    advance = samples[-1].position - (samples[0].position if len(samples) > 1 else 0)
    printed = trace.latest.rate
    if steady and printed and steady.rate > 2 * printed and advance < WARM_COUNTS:
        return Speed(steady.rate, None, "first steps")  # the log's average still holds its start-up
    if printed and 0 < printed < math.inf:
        return Speed(printed, printed * (1 + PRINTED_DOUBT) if advance >= WARM_COUNTS else None, "as the log prints it")
    if steady and (samples[0].seconds is not None or elapsed <= 0):
        return Speed(steady.rate, None, "first steps")
    done = samples[-1].position - trace.under_way if _is_from_the_start(samples) else advance * (len(samples) > 1)
    if done > 0 and elapsed > 0 and (len(samples) > 1 or trace.latest.unit == "epoch"):
        best = done / max(elapsed - START_UP, elapsed / 3) if len(samples) > 3 else None
        return Speed(done / elapsed, best, "mean since the start")
    return None


def _is_from_the_start(samples: Sequence[Sample]) -> bool:
    """Its first line came after one stride, and so not from a checkpoint."""
    stride = samples[1].position - samples[0].position if len(samples) > 1 else 1
    return samples[0].position <= stride


def _has_just_resumed(samples: Sequence[Sample], goal: float | None) -> bool:
    """Its bar has leapt from 0 to a checkpoint, and counts that leap in its rate."""
    if len(samples) < 2 or samples[0].position or samples[1].seconds is None:
        return False
    leap = samples[1].position
    is_sudden = samples[1].seconds <= 1 or (samples[1].seconds <= REPLAY and leap > (goal or math.inf) / 4)
    return is_sudden and leap >= LEAP and samples[-1].position - leap < leap / 2


def _of_this_attempt(samples: Sequence[Sample], elapsed: float) -> Sequence[Sample]:
    """A log that is appended to also holds earlier attempts, and the wait in the queue between them."""
    if (last := samples[-1].seconds) is None:
        return samples
    return [s for s in samples[:-1] if s.seconds is not None and last - s.seconds <= elapsed] + [samples[-1]]
