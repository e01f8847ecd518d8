"""Which runs of a sweep to stop, and what that saves. Pure. Nothing here acts: a face makes a cancel of it."""

import math
from typing import NamedTuple

from svigil.backend.compare.ranking import Ranked, Ranking
from svigil.backend.compare.standings import Standing
from svigil.backend.forecast.finish import seconds_left
from svigil.backend.model.findings import hours_words
from svigil.backend.model.jobs import Phase
from svigil.backend.model.parameters import words
from svigil.backend.model.text import counted
from svigil.backend.model.units import MINUTE

MOST_REASONS = 8


class Pruning(NamedTuple):
    runs: list[Ranked]
    saving: str  # frees 6 GPUs; saves about 9 GPU hours
    reasons: tuple[str, ...]  # sentences for the plan


def pruning_of(ranking: Ranking) -> Pruning:
    runs = [run for run in ranking.runs if run.task.active and run.standing in (Standing.BEHIND, Standing.DIVERGED)]
    if not runs:
        return Pruning([], "", ())
    saving = _saving(runs, ranking.taken_at)
    better = "lower" if ranking.goal == "min" else "higher"
    basis = (
        f"Judged by {ranking.metric}, where {better} is better, against the leader at equal steps."
        if ranking.metric
        else ""
    )
    each = [
        f"{' '.join(filter(None, [run.task.id, words(run.parameters)]))}: {run.standing}, {run.reason}."
        for run in runs[:MOST_REASONS]
    ]
    more = f"And {len(runs) - MOST_REASONS:,} more." if len(runs) > MOST_REASONS else ""
    return Pruning(runs, saving, tuple(filter(None, [basis, saving and f"This {saving}.", *each, more])))


def _saving(runs: list[Ranked], now: float) -> str:
    running = [run for run in runs if run.task.phase is Phase.RUNNING]
    gpus = sum(run.task.gpus for run in running)
    left = [(run.task, seconds_left(run.task, run.reading, now)) for run in running]
    known = [(task, seconds) for task, seconds in left if MINUTE <= seconds < math.inf]
    hours = hours_words(sum(task.gpus * each for task, each in known), sum(task.cpus * each for task, each in known))
    is_forecast = all(run.reading.forecast and run.reading.forecast.runtime for run in running)
    facts = [gpus and f"frees {counted(gpus, 'GPU')}", hours and f"saves {'about' if is_forecast else 'up to'} {hours}"]
    return ", and ".join(fact for fact in facts if fact)
