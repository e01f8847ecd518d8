"""`svigil status`."""

import json
import time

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
    record = load(invocation.host)
    click.echo(json.dumps(record) if as_json else line(record, time.time()))
