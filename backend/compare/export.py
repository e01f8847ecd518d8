"""A ranking as JSON and as CSV."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from svigil.backend.compare.cards import NO_CARD, Card
from svigil.backend.compare.ranking import Ranked, Ranking
from svigil.backend.compare.standings import Standing
from svigil.backend.model.findings import Cause
from svigil.backend.model.progress import Parameter
from svigil.backend.model.text import spreadsheet_cell
from svigil.backend.model.verdict import Outcome

_COLUMNS = ("best", "best_step", "last", "step", "source", "outcome", "standing")


class RankedJson(TypedDict):
    id: str
    state: str
    outcome: Outcome
    cause: Cause | None
    parameters: Mapping[str, Parameter]
    best: float | None
    best_step: float | None
    last: float | None
    step: float | None
    source: str | None
    problem: str | None
    standing: Standing | None
    reason: str | None
    earlier_ids: list[str]
    ran_other_code: bool
    folder: str | None
    checkpoint: str | None
    latest_checkpoint: str | None
    command: str | None


class GroupJson(TypedDict):
    parameters: Mapping[str, Parameter]
    ids: list[str]
    mean: float | None
    spread: float | None


class RankingJson(TypedDict):
    metric: str | None
    metrics: Sequence[str]
    goal: Literal["min", "max"] | None
    at_step: float | None
    finish: int | None
    findings: Sequence[str]
    runs: list[RankedJson]
    groups: list[GroupJson]


def ranking_json(ranking: Ranking, cards: Mapping[str, Card] = {}) -> RankingJson:
    return {
        "metric": ranking.metric,
        "metrics": ranking.metrics,
        "goal": ranking.goal,
        "at_step": _number(ranking.step),
        "finish": ranking.finish and round(ranking.finish.seconds),
        "findings": ranking.findings,
        "runs": [_run_json(run, cards.get(run.task.id, NO_CARD)) for run in ranking.runs],
        "groups": [
            {"parameters": g.parameters, "ids": [run.task.id for run in g.runs], "mean": g.mean, "spread": g.spread}
            for g in ranking.groups
        ],
    }


def ranking_csv(ranking: Ranking) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(spreadsheet_cell, ["id", "state", "cause", *ranking.names, *_COLUMNS]))
    for run in map(_run_json, ranking.runs):
        parameters = (run["parameters"].get(name) for name in ranking.names)
        writer.writerow(
            map(spreadsheet_cell, [run["id"], run["state"], run["cause"], *parameters, *map(run.get, _COLUMNS)])
        )
    return text.getvalue()


def _run_json(run: Ranked, card: Card = NO_CARD) -> RankedJson:
    step, last = run.curve[-1] if run.curve else (None, None)
    best, latest = card.checkpoints.best, card.checkpoints.latest
    return {
        "id": run.task.id,
        "state": run.task.state,
        "outcome": run.verdict.outcome.published,
        "cause": run.verdict.problem.cause if run.verdict.problem else None,
        "parameters": run.parameters,
        "best": run.best,
        "best_step": _number(run.best_step),
        "last": last if last is not None and math.isfinite(last) else None,
        "step": _number(step),
        "source": run.source or None,
        "problem": run.problem or None,
        "standing": run.standing,
        "reason": run.reason or None,
        "earlier_ids": [task.id for task in run.earlier],
        "ran_other_code": run.ran_other_code,
        "folder": card.folder or None,
        "checkpoint": chosen.path if (chosen := best or latest) else None,
        "latest_checkpoint": latest.path if latest else None,
        "command": card.command or None,
    }


def _number(step: float | None) -> float | None:
    return int(step) if step is not None and step == int(step) else step
