"""`svigil doctor`."""

import asyncio
import os
import sys
import textwrap
from contextlib import suppress
from functools import partial
from typing import TypedDict

import click

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, config_dir
from svigil.backend.doctor.checks import Check, check_cluster
from svigil.backend.doctor.wandb import check_wandb
from svigil.backend.errors import InputError
from svigil.themes.glyphs import wants_ascii
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.printing import print_rows
from svigil.tui.view.spans import Row

MARKS = {"ok": ("✓", "good"), "warning": ("!", "warning"), "error": ("✗", "bad"), "skipped": ("·", "faint")}
INDENT = 15
SMALLEST = (60, 15)


class DoctorJson(TypedDict):
    checks: list[Check]


@click.command()
@JSON
@click.pass_obj
def doctor(invocation: Invocation, as_json: bool) -> None:
    """Check the config, the link, Slurm, accounting, W&B and the terminal, and say how to fix each.

    Exits with 1 if svigil cannot work. A warning means that it works with something missing.
    """
    checks: list[Check] = []
    config = Config()

    def note(check: Check) -> None:
        checks.append(check)
        if not as_json:
            print_rows(partial(_rows, check), config.glyphs)

    async def examine(cluster: Cluster) -> None:
        async for check in check_cluster(cluster):
            note(check)

    stage = "config"
    try:
        config = invocation.config
        path = invocation.config_path or config_dir() / "config.toml"
        note(Check("config", "ok", str(path) if path.exists() else f"the defaults; there is no {path}"))
        stage = "profile"
        invocation.run(examine)
    except InputError as error:
        note(Check.failed(stage, error))
    note(asyncio.run(check_wandb(config.wandb)))
    note(_terminal(config.glyphs))
    if as_json:
        print_json(DoctorJson(checks=checks))
    sys.exit(any(check.status == "error" for check in checks))


def _terminal(glyphs: str) -> Check:
    term = os.environ.get("TERM", "")
    size = None
    for stream in filter(None, (sys.stdout, sys.stderr, sys.stdin)):
        with suppress(OSError, ValueError):
            size = size or os.get_terminal_size(stream.fileno())
    if not size:
        return Check("terminal", "skipped", "there is none")
    if term in ("", "dumb"):
        return Check(
            "terminal", "warning", f"TERM is {term or 'not set'}", "The monitor needs one like xterm-256color."
        )
    true_color = os.environ.get("COLORTERM") in ("truecolor", "24bit")
    colors = "no" if os.environ.get("NO_COLOR") else "true" if true_color else "256" if "256" in term else "16"
    ascii_only = wants_ascii(glyphs)
    fixes = []
    if size.columns < SMALLEST[0] or size.lines < SMALLEST[1]:
        fixes.append("Make it {}x{} or larger.".format(*SMALLEST))
    if colors == "16":
        in_tmux = "Put `set -g default-terminal tmux-256color` in ~/.tmux.conf"
        fixes.append(
            f"{in_tmux if 'TMUX' in os.environ else 'Set TERM=xterm-256color'}, or choose the theme `terminal`."
        )
    if ascii_only and glyphs == "auto":
        fixes.append("For the full glyphs, set LANG to a UTF-8 locale such as C.UTF-8.")
    detail = f"{term}, {size.columns}x{size.lines}, {colors} colours, {'ASCII' if ascii_only else 'Unicode'}"
    return Check("terminal", "warning" if fixes else "ok", detail, "\n".join(fixes) or None)


def _rows(check: Check, width: int) -> list[Row]:
    lines = [
        (part, style)
        for text, style in ((check.detail, "faint" if check.status == "skipped" else ""), (check.fix or "", "accent"))
        for line in text.splitlines()
        for part in textwrap.wrap(line, max(20, width - INDENT), break_on_hyphens=False, break_long_words=False)
    ]
    head: Row = [MARKS[check.status], (f" {check.name}".ljust(INDENT - 1), "bold")]
    return [[*([(" " * INDENT, "")] if number else head), line] for number, line in enumerate(lines)]
