"""`svigil status`."""

import json
from typing import Any

import click

from svigil.backend import clock
from svigil.backend.watch.status import line, load
from svigil.tui.cli.invocation import Invocation


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def status(invocation: Invocation, as_json: bool) -> None:
    """One line for tmux's status bar, from the last snapshot. It never logs in or polls.

    In ~/.tmux.conf: set -g status-right '#(svigil status)'
    """
    records = {record["cluster"]: record for record in load()}
    hosts = invocation.chosen
    each = {host: _meant(records, invocation, host) for host in hosts}
    if hosts[1:]:
        lines = (line(record, clock.now(), host or "") for host, record in each.items())
        click.echo(json.dumps([*each.values()]) if as_json else " | ".join(lines))
    else:
        click.echo(json.dumps(each[hosts[0]]) if as_json else line(each[hosts[0]], clock.now()))


def _meant(
    records: dict[str | None, dict[str, Any]], invocation: Invocation, host: str | None
) -> dict[str, Any] | None:
    """Return the record of `--host`, or else of the default cluster, or else the latest one.

    The config is slow to load, so it is read only if the records alone do not decide.
    """
    latest = next(iter(records.values()), None)
    if host in records and host:
        return records[host]
    if not records or (not host and len(records) == 1):
        return latest
    return records.get(invocation.label_of(host), None if host else latest)
