"""A run's steady-state throughput: without its start-up, but with the pauses that keep coming back."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from svigil.backend.model.progress import Pauses, Sample

STRETCHES = 64  # a run is cut into one to two times as many
CLOCK_GRAIN = 1.0  # seconds; tqdm and most timestamps count no finer
TOLERANCE = 0.25  # a stretch this much slower than its neighbours holds a pause
NEIGHBOURS = 4
SHIFT = 0.12  # a lasting change of pace by this much makes the earlier pace obsolete
CREEP = 0.02  # a pace that worsens by this much in each quarter of a run is taken to go on doing so
WINDOW = 60 * CLOCK_GRAIN  # the least from which a change of pace is told
OVERDUE = 2.5  # a pause that has not come again in this many of its periods was a one-off


class Stretch(NamedTuple):
    """The part of a run between two samples."""

    end: Sample
    counts: float
    seconds: float

    @property
    def pace(self) -> float:
        return self.seconds / self.counts


class Pause(NamedTuple):
    after: float  # counts since the first sample
    seconds: float


class Throughput(NamedTuple):
    rate: float  # counts per second
    best: float  # the highest rate that the evidence allows
    stretches: int  # how much evidence there is
    seconds: float
    longest_pause: float
    counts: float
    pauses: Pauses
    scatter: float  # of the pace from one part of the run to another, relative to its mean
    roughness: float  # the share of the time by which its stretches stray from that mean, pauses and all
    slowing: float  # by how many seconds each count takes longer than the one before


def stretches(samples: Sequence[Sample], shortest: float = CLOCK_GRAIN) -> list[Stretch]:
    """The latest pass of the run, in pieces that are long enough to time. Each has moved forward."""
    marks = _latest_pass(samples)
    if len(marks) < 2:
        return []
    # A power of two, so that the cuts stay where they are as the run grows.
    width = max(shortest, 2 ** math.floor(math.log2((marks[-1][0] - marks[0][0]) / STRETCHES)))
    cuts = marks[:1]
    for mark in marks[1:-1]:
        if mark[0] - cuts[-1][0] >= width and marks[-1][0] - mark[0] >= width / 2:
            cuts.append(mark)
    cuts.append(marks[-1])
    return [Stretch(b, b.position - a.position, end - start) for (start, a), (end, b) in pairwise(cuts)]


def steady_throughput(samples: Sequence[Sample]) -> Throughput | None:
    """None until two samples tell the time."""
    if not (whole := stretches(samples)):
        return None
    typical = median_low(part.pace for part in whole[len(whole) // 2 :])
    warm = next(i for i, part in enumerate(whole) if _keeps(part, typical))
    # Slow first steps still count towards a pause's period. A leap to a checkpoint does not.
    covered = sum(part.counts for part in whole[:warm] if part.pace > typical)
    steady = whole[warm:]
    paces = [part.pace for part in steady]
    busy = []
    pauses = []
    for i, part in enumerate(steady):
        covered += part.counts
        usual = median_low(paces[max(0, i - NEIGHBOURS) : i + NEIGHBOURS + 1])
        if part.pace > usual and not _keeps(part, usual):
            pauses.append(Pause(covered, part.seconds - usual * part.counts))
            part = Stretch(part.end, part.counts, usual * part.counts)
        busy.append(part)
    quarters = _quarters(busy)
    slowing = _slowing(quarters)
    pace = _current_pace(busy)
    if slowing:  # any mean lags behind
        pace = _mean_pace(quarters[-1]) + slowing * sum(part.counts for part in quarters[-1]) / 2
    recurring = _recurring(pauses, covered)
    period = max((b - a for a, b in pairwise([0, *(pause.after for pause in recurring)])), default=0)
    cost = _cost_per_count(recurring, period, covered)
    seconds = sum(part.seconds for part in steady)
    mean = _mean_pace(steady)
    return Throughput(
        rate=1 / (pace + cost),
        best=(1 + CLOCK_GRAIN / seconds) / (pace + (cost if len(recurring) > 1 else 0)),
        stretches=len(steady),
        seconds=seconds,
        longest_pause=max((pause.seconds for pause in pauses), default=0),
        counts=covered,
        pauses=Pauses(cost / pace, period),
        scatter=_deviation([_mean_pace(quarter) for quarter in quarters]) / _mean_pace(busy),
        roughness=sum(max(0, abs(part.seconds - mean * part.counts) - CLOCK_GRAIN) for part in steady) / seconds,
        slowing=slowing,
    )


def _latest_pass(samples: Sequence[Sample]) -> list[tuple[float, Sample]]:
    """The timed samples since the run last went backwards. Both their times and their positions rise strictly."""
    marks: list[tuple[float, Sample]] = []
    for sample in samples:
        if (seconds := sample.seconds) is None or not math.isfinite(seconds + sample.position):
            continue
        if not marks or seconds < marks[-1][0] - CLOCK_GRAIN or sample.position < marks[-1][1].position:
            marks = [(seconds, sample)]
        elif sample.position == marks[-1][1].position:
            pass  # a redraw: the time since belongs to the next step
        elif seconds - marks[-1][0] < 1e-3:
            marks[-1] = (marks[-1][0], sample)  # of lines that came in one burst, the last is the one on time
        else:
            marks.append((seconds, sample))
    return marks


def _keeps(part: Stretch, pace: float) -> bool:
    expected = pace * part.counts
    return abs(part.seconds - expected) <= TOLERANCE * expected + CLOCK_GRAIN


def _mean_pace(parts: Sequence[Stretch]) -> float:
    return sum([part.seconds for part in parts]) / sum([part.counts for part in parts])


def _deviation(values: Sequence[float]) -> float:
    """Like `statistics.pstdev`, whose exact fractions would take a quarter of a forecast's time."""
    return math.dist(values, [sum(values) / len(values)] * len(values)) / math.sqrt(len(values))


def _current_pace(busy: Sequence[Stretch]) -> float:
    """The mean over the longest recent window that agrees with the latest quarter."""
    count = max(2 * NEIGHBOURS, len(busy) // 4)
    while count < len(busy) and sum(part.seconds for part in busy[-count:]) < WINDOW:
        count *= 2
    recent = _mean_pace(busy[-count:])
    while count < len(busy) and abs(_mean_pace(busy[-2 * count : -count]) / recent - 1) < SHIFT:
        count *= 2
    return _mean_pace(busy[-count:])


def _quarters(parts: Sequence[Stretch]) -> list[Sequence[Stretch]]:
    return [parts[a:b] for a, b in pairwise(len(parts) * i // 4 for i in range(5)) if b > a]


def _slowing(quarters: Sequence[Sequence[Stretch]]) -> float:
    """0 unless it is gradual. One step down is a change of pace, and says nothing of another."""
    paces = [_mean_pace(quarter) for quarter in quarters]
    rises = [b - a for a, b in pairwise(paces)]
    if len(quarters) < 4 or len(quarters[0]) < 3 or min(rises) < max(CREEP * paces[0], sum(rises) / 8):
        return 0
    counts = [sum(part.counts for part in quarter) for quarter in quarters]
    return sum(rises) / (sum(counts) - (counts[0] + counts[-1]) / 2)


def _recurring(pauses: Sequence[Pause], covered: float) -> list[Pause]:
    """Without those, such as a late compilation, that would have come again by now if they were periodic."""
    kept: list[Pause] = []
    longest_later = 0.0
    for pause in reversed(pauses):
        if covered <= OVERDUE * pause.after or longest_later >= pause.seconds / 2:
            kept.append(pause)
            longest_later = max(longest_later, pause.seconds)
    return kept[::-1]


def _cost_per_count(pauses: Sequence[Pause], period: float, covered: float) -> float:
    """Over whole periods only: counting the one under way would make the run look faster just before each pause."""
    if not pauses:
        return 0
    return sum(pause.seconds for pause in pauses) / max(pauses[-1].after, covered - period)
