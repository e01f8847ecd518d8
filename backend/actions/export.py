"""An action's plan and outcome as JSON."""

from typing import TypedDict

from svigil.backend.actions.plan import Plan
from svigil.backend.history.journal import Entry, Result
from svigil.backend.slurm.control import names


class PlanJson(TypedDict):
    verb: str
    title: str
    tasks: list[str]
    effects: list[str]
    warnings: list[str]
    notes: list[str]
    refusals: list[str]
    doubts: list[str]
    documents: dict[str, str]
    commands: list[str]


class OutcomeJson(TypedDict):
    ok: bool
    results: list[Result]
    complaints: list[str]
    new_jobs: list[str]


class ActionJson(TypedDict):
    plan: PlanJson
    outcome: OutcomeJson | None  # None if nothing was done


def plan_json(plan: Plan) -> PlanJson:
    return {
        "verb": plan.verb,
        "title": plan.title,
        "tasks": names(plan.tasks),
        "effects": plan.effects,
        "warnings": plan.warnings,
        "notes": plan.notes,
        "refusals": plan.refusals,
        "doubts": [doubt.words for doubt in plan.doubts],
        "documents": plan.documents,
        "commands": plan.commands,
    }


def outcome_json(entry: Entry) -> OutcomeJson:
    return {
        "ok": entry.ok,
        "results": list(entry.results or ()),
        "complaints": list(entry.complaints),
        "new_jobs": list(entry.new_jobs),
    }
