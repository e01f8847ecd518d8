"""`svigil status`."""

import json
import time
from typing import Any

import click

from svigil.backend.watch.status import line, load
from svigil.tui.cli.invocation import Invocation


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def status(invocation: Invocation, as_json: bool) -> None:
    """One line for tmux's status bar, from the last snapshot. It never logs in or polls.

    In ~/.tmux.conf: set -g status-right '#(svigil status)'
    """
    record = _meant({record["cluster"]: record for record in load()}, invocation)
    click.echo(json.dumps(record) if as_json else line(record, time.time()))


def _meant(records: dict[str | None, dict[str, Any]], invocation: Invocation) -> dict[str, Any] | None:
    """That of --host, or else of the default cluster, or else the latest. The config is slow to load, so comes last."""
    host = invocation.host
    latest = next(iter(records.values()), None)
    if host in records and host:
        return records[host]
    if not records or (not host and len(records) == 1):
        return latest
    from svigil.backend.link.routes import choose_profile

    label, _ = choose_profile(invocation.config, host, invocation.ssh_config)
    return records.get(label, None if host else latest)
