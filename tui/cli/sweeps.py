"""Reading a sweep on the command line, for `compare` and `cancel --behind`."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Snapshot

MOST_ROUNDS = 20  # of asking for the jobs that a run went on in, since each names only the next


def metric_options(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--max", "goal", flag_value="max", help="Higher is better.")(command)
    command = click.option("--min", "goal", flag_value="min", help="Lower is better.")(command)
    default = "Default: a validation metric, or else the training loss."
    return click.option("--metric", metavar="NAME", help=default)(command)


async def snapshot_of_runs(cluster: Cluster, refs: Sequence[JobRef]) -> Snapshot:
    """Return a snapshot of these jobs, and of those in which their runs began or went on."""
    from svigil.backend.compare.runs import missing_jobs
    from svigil.backend.monitor.one_snapshot import snapshot_with_parameters

    further: set[str] = set()
    for _ in range(MOST_ROUNDS):
        snapshot = await snapshot_with_parameters(cluster, Scope.only([*refs, *map(JobRef, sorted(further))]))
        if not (missing := missing_jobs(snapshot) - further):
            break
        further |= missing
    return snapshot


async def losers(
    cluster: Cluster, refs: Sequence[JobRef], metric: str | None, goal: str | None, where: str | None
) -> tuple[list[JobRef], tuple[str, ...]]:
    """Return the runs that are behind or diverged, and the sentences that say why."""
    from svigil.backend.compare.pruning import pruning_of
    from svigil.backend.compare.ranking import Question, read_ranking
    from svigil.backend.compare.sweep import Sweep
    from svigil.backend.model.parameters import parse_where

    conditions = () if where is None else parse_where(where)
    question = Question(metric=metric, goal="min" if goal == "min" else "max" if goal else None, where=conditions)
    ranking = await read_ranking(Sweep(cluster, refs), await snapshot_of_runs(cluster, refs), question)
    pruning = pruning_of(ranking)
    if not pruning.runs:
        why = f"No run that is still going is behind in {ranking.metric}, or diverged"
        raise InputError(why if ranking.metric else "No metric was found", "`svigil compare` shows their standings.")
    return [JobRef.parse(run.task.id) for run in pruning.runs], pruning.reasons
