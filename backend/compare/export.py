"""A ranking as JSON and as CSV."""

import csv
import io
import math
from typing import Any

from svigil.backend.compare.ranking import Ranked, Ranking
from svigil.backend.model.text import plain

_COLUMNS = ("best", "best_step", "last", "step", "source")


def ranking_json(ranking: Ranking) -> dict[str, Any]:
    return {
        "metric": ranking.metric,
        "goal": ranking.goal,
        "at_step": _number(ranking.step),
        "finish": ranking.finish and round(ranking.finish.seconds),
        "findings": ranking.findings,
        "runs": list(map(_run_json, ranking.runs)),
        "groups": [
            {"parameters": g.parameters, "ids": [run.task.id for run in g.runs], "mean": g.mean, "spread": g.spread}
            for g in ranking.groups
        ],
    }


def ranking_csv(ranking: Ranking) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, ["id", "state", "cause", *ranking.names, *_COLUMNS]))
    for run in map(_run_json, ranking.runs):
        parameters = (run["parameters"].get(name) for name in ranking.names)
        writer.writerow(map(_cell, [run["id"], run["state"], run["cause"], *parameters, *(run[c] for c in _COLUMNS)]))
    return text.getvalue()


def _run_json(run: Ranked) -> dict[str, Any]:
    step, last = run.curve[-1] if run.curve else (None, None)
    return {
        "id": run.task.id,
        "state": run.task.state,
        "cause": run.reading.diagnosis and run.reading.diagnosis.cause,
        "parameters": run.parameters,
        "best": run.best,
        "best_step": _number(run.best_step),
        "last": last if last is not None and math.isfinite(last) else None,
        "step": _number(step),
        "source": run.source or None,
        "problem": run.problem or None,
    }


def _number(step: float | None) -> float | None:
    return int(step) if step is not None and step == int(step) else step


def _cell(value: object) -> object:
    """A spreadsheet would take text that begins with one of these for a formula."""
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
