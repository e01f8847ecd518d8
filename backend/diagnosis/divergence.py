"""Whether a loss has exploded and stays there. Pure.

A spike that recovers is no divergence, and neither is overfitting, a negative loss, or a loss that grows with a reward.
"""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.model.findings import Cause, Detail, Diagnosis
from svigil.backend.model.progress import Trace

LEAST = 20  # No cross-entropy gets so high by guessing, and small losses vary by large factors in healthy runs.
TIMES = 10  # its earlier level, for a training loss
TIMES_IF_VALIDATION = 100  # since overfitting raises that loss too
TIMES_IF_REWARDED = 1_000_000  # since the loss of a value function grows as the agent gets better
STAYS_FOR = 4  # values in a row, which also have to span
STAYS_FOR_SHARE = 0.05  # of its steps so far
STAYS_FOR_AT_THE_END = 2  # values, which are enough where no later one can show a recovery

_TRAINING = re.compile(r"(?i)(?:train(?:ing)?[_/]){0,2}(?:total_|lm_)?loss(?:_step|_epoch|/train|/total)?")
_VALIDATION = re.compile(r"(?i)(?:val|valid|validation|eval)[_/](?:total_)?loss(?:_epoch)?|loss/val\w*")
_REWARD = re.compile(r"(?i)rew|return|epsilon|q[_-]?val")


class Explosion(NamedTuple):
    step: float  # the first of those that stay high
    before: float
    now: float

    def words(self, name: str) -> str:
        return f"{name} went from {_spelled(self.before)} to {_spelled(self.now)}"


def exploded_loss(traces: Iterable[Trace | None], *, is_complete: bool = False) -> Diagnosis | None:
    """Return the diagnosis of the first loss that has exploded in any of a task's histories."""
    known = [trace for trace in traces if trace]
    for trace in known:
        for name, value in trace.latest.metrics.items():
            times = TIMES if _TRAINING.fullmatch(name) else TIMES_IF_VALIDATION if _VALIDATION.fullmatch(name) else 0
            if not times or not value >= LEAST:
                continue
            if any(_REWARD.search(other) for each in known for other in each.latest.metrics):
                times = TIMES_IF_REWARDED
            curve = [(sample.position, sample.metrics[name]) for sample in trace.samples if name in sample.metrics]
            if found := explosion_in(curve, times, is_complete=is_complete):
                evidence = f"{found.words(name)}, and has been high since {trace.latest.unit} {found.step:,.10g}"
                return diagnosis_of(Cause.NAN_LOSS, evidence, kind=Detail.EXPLODED)
    return None


def explosion_in(
    curve: Sequence[tuple[float, float]], times: float, usual: float | None = None, *, is_complete: bool = False
) -> Explosion | None:
    """`usual` is the level to hold it against. By default that is its own, up to its lowest point."""
    values = [math.inf if math.isnan(value) else value for _, value in curve]
    if len(values) < STAYS_FOR or not values[-1] >= LEAST:
        return None
    lowest = values.index(min(values))
    # A loss that starts high and falls fast would otherwise have its start for its level.
    level = usual or median(map(abs, values[lowest // 2 : max(3, lowest + 1)]))
    first = len(values)
    while first and values[first - 1] >= max(LEAST, times * level):
        first -= 1
    high = values[first:]
    fewest = STAYS_FOR_AT_THE_END if is_complete else STAYS_FOR
    if not level or len(high) < fewest or curve[-1][0] - curve[first][0] < STAYS_FOR_SHARE * curve[-1][0]:
        return None
    is_recovering = high[-1] < max(high) / 3 and all(a > b for a, b in pairwise(high[-STAYS_FOR:]))
    before = usual or (values[lowest] if lowest < first else level)
    return None if is_recovering else Explosion(curve[first][0], before, curve[-1][1])


def _spelled(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
