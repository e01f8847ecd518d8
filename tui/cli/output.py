"""`--json`: a command prints one document, also when it fails."""

from __future__ import annotations

import json
from typing import Any

import click

JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(document: object) -> None:
    from msgspec import to_builtins

    from svigil.backend.probe.secrets import masked

    click.echo(json.dumps(masked(to_builtins(document)), allow_nan=False))


def print_error(kind: str, message: str, hint: str, so_far: dict[str, Any]) -> None:
    """`so_far` is what the command had to tell before it failed, such as a plan, or the id of a job that it made."""
    print_json({**so_far, "error": {"kind": kind, "message": message, "hint": hint or None}})
