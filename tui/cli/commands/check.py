"""`svigil check`."""

import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from svigil.backend.cluster import Cluster
from svigil.backend.config.table import Duration
from svigil.backend.errors import InputError
from svigil.backend.model.text import counted, plain
from svigil.backend.model.units import MINUTE, format_duration
from svigil.backend.slurm.batch.options import is_sbatch_option, read_options
from svigil.backend.submit.check.check_context import gather
from svigil.backend.submit.check.checklist import CheckResult, run_checklist
from svigil.backend.submit.script import Script
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.passing import TIME, ScriptCommand
from svigil.tui.cli.terminal import suited

F = TypeVar("F", bound=Callable[..., Any])


def limit_options(command: F) -> F:
    for option in (
        click.option("--runtime", type=TIME, help="How long one run is expected to take, like 3h20m."),
        click.option("--max-time", type=TIME, help="The longest limit allowed, in place of the profile's."),
        click.option("--max-gpus", type=click.IntRange(1), metavar="N", help="The GPU cap, in place of the profile's."),
    ):
        command = option(command)
    return command


def apply_limits(cluster: Cluster, max_gpus: int | None, max_time: float | None) -> None:
    own = cluster.profile
    cluster.profile = msgspec.structs.replace(
        own, max_gpus=max_gpus or own.max_gpus, max_time=Duration(max_time) if max_time else own.max_time
    )


def load_script(path: Path, arguments: Sequence[str], passed: Sequence[str]) -> Script:
    """Load the script with its options for sbatch and its own arguments.

    Any words after sbatch's options also go to the script, so that it can be given an option that svigil has too.
    """
    given, more = read_options(passed)
    if more[:1] == [":"]:
        raise InputError("svigil reads a heterogeneous job only from directives", "Part them with `#SBATCH hetjob`.")
    if meant := next((word for word in arguments if is_sbatch_option(word)), None):
        click.echo(plain(f"{meant} goes to the script. Options for sbatch go after `--`."), err=True)
    return Script.load(path, given, (*arguments, *more))


@click.command(cls=ScriptCommand, options_metavar="")
@click.argument("path", metavar="SCRIPT", type=Path)
@click.argument("arguments", metavar="[ARG]... [OPTIONS] [-- SBATCH OPTIONS]", nargs=-1)
@JSON
@limit_options
@click.pass_obj
def check(
    invocation: Invocation,
    path: Path,
    arguments: tuple[str, ...],
    passed: tuple[str, ...],
    as_json: bool,
    max_gpus: int | None,
    max_time: float | None,
    runtime: float | None,
) -> None:
    """Hold a batch script against the cluster's limits, your queue and the usual mistakes.

    Exits with 1 if a finding is an error. Nothing is submitted.
    """
    script = load_script(path, arguments, passed)

    async def checked(cluster: Cluster) -> tuple[CheckResult, float]:
        apply_limits(cluster, max_gpus, max_time)
        return run_checklist(await gather(cluster, script, runtime), cluster.config.check.ignore), cluster.link.now()

    result, now = invocation.run(checked)
    if as_json:
        print_json(result)
    else:
        lines = [*check_lines(result), summary(script, result, now)]
        click.echo(suited("\n".join(lines), invocation.config.glyphs))
    sys.exit(1 if result.errors else 0)


def check_lines(result: CheckResult, *, skips: bool = True) -> Iterator[str]:
    width = max(40, min(100, shutil.get_terminal_size().columns - 1))

    def wrapped(text: str, first: str = "  ") -> list[str]:
        return textwrap.wrap(
            plain(text),
            width,
            initial_indent=first,
            subsequent_indent="  ",
            break_on_hyphens=False,
            break_long_words=False,
        )

    for finding in result.findings:
        glyph, colour = ("✗", "red") if finding.severity == "error" else ("!", "yellow")
        where = click.style(f"  line {finding.line}", dim=True) if finding.line else ""
        yield f"{click.style(f'{glyph} {finding.severity}', colour)} {click.style(finding.rule, bold=True)}{where}"
        yield from wrapped(finding.message)
        for number, fix in enumerate(finding.fix.split("\n")):
            yield f"  {'    ' if number else 'fix:'} {click.style(plain(fix), 'cyan')}"
        yield ""
    reason_of = attrgetter("reason")
    for reason, alike in groupby(sorted(result.skipped if skips else (), key=reason_of), reason_of):
        note = f"Not fully checked: {', '.join(skip.rule for skip in alike)}. {reason.rstrip('.')}."
        yield from (click.style(line, dim=True) for line in wrapped(note, ""))


def summary(script: Script, result: CheckResult, now: float) -> str:
    warnings = len(result.findings) - result.errors
    counts = [counted(count, noun) for count, noun in ((result.errors, "error"), (warnings, "warning")) if count]
    parts = [f"{plain(script.name)}: {', '.join(counts) or 'no findings'}."]
    if result.runtime:
        parts.append(f"A run should take {format_duration(result.runtime)}.")
    if start := result.expected_start:
        later = f"in {format_duration(start - now)}, {time.strftime('%a %H:%M', time.localtime(start))}"
        parts.append(f"Slurm expects it to start {later if start - now > MINUTE else 'at once'}.")
    return " ".join(parts)
