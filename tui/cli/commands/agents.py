"""`svigil skill` and `svigil schema`, for programs that drive svigil."""

import json
from importlib.resources import files
from pkgutil import resolve_name
from typing import Any, Literal, TypedDict

import click
import msgspec

from svigil.tui.cli.output import JSON, print_json

ACTIONS = ("cancel", "requeue", "extend", "hold", "release", "update")
DOCUMENTS = {
    "jobs": "backend.monitor.documents:SnapshotJson",
    "news": "backend.news.items:News",
    "nodes": "backend.model.nodes:Nodes",
    "diagnose": "backend.monitor.documents:VerdictJson",
    "compare": "backend.compare.export:RankingJson",
    "inspect": "backend.inspection.look:InspectionJson",
    "open": "backend.forward.status:OpeningJson",
    "why": "backend.waiting.explanation:Explanation",
    **dict.fromkeys(ACTIONS, "backend.actions.export:ActionJson"),
    "watch": "backend.watch.report:WatchJson",
    "check": "backend.submit.check.checklist:CheckResult",
    "estimate": "tui.cli.commands.estimate:EstimateJson",
    "script": "tui.cli.commands.script:ScriptJson",
    "submit": "tui.cli.commands.submit:SubmitJson",
    "fetch": "tui.cli.commands.submit:FetchJson",
    "report": "backend.usage.documents:ReportJson",
    "status": "backend.monitor.documents:LastStatusJson",
    "doctor": "tui.cli.commands.doctor:DoctorJson",
    "skill": "tui.cli.commands.agents:SkillJson",
    "error": "tui.cli.commands.agents:FailureJson",
}


class SkillJson(TypedDict):
    skill: str


class ErrorJson(TypedDict):
    kind: Literal["usage", "input", "link", "host", "slurm", "other"]
    message: str
    hint: str | None


class FailureJson(TypedDict):
    """With whatever keys of its own the command had by then."""

    error: ErrorJson


@click.command()
@JSON
def skill(as_json: bool) -> None:
    """Print a skill file for coding agents. Save it as svigil/SKILL.md in the agent's folder of skills."""
    text = (files("svigil.tui.cli.commands") / "SKILL.md").read_text("utf-8")
    if as_json:
        print_json(SkillJson(skill=text))
    else:
        click.echo(text, nl=False)


@click.command()
@click.argument("name", metavar="[COMMAND]", type=click.Choice(list(DOCUMENTS)), required=False)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def schema(name: str | None) -> None:
    """Print the JSON schema of what COMMAND prints with --json, or of `error`. With neither, all of them by name."""
    click.echo(json.dumps(schema_of(name) if name else {each: schema_of(each) for each in DOCUMENTS}, indent=1))


def schema_of(name: str) -> dict[str, Any]:
    described = msgspec.json.schema(resolve_name(f"svigil.{DOCUMENTS[name]}"))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **described}
