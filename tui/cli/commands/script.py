"""`svigil script`."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import click
from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.config.files import decode_text, read_text
from svigil.backend.errors import InputError, SvigilError
from svigil.backend.model.text import plain
from svigil.backend.probe.runtime.wire import raw
from svigil.backend.slurm.resources.limits import read_limits
from svigil.backend.submit.build import builder
from svigil.backend.submit.build.builder import Arrangement, Built, Wish
from svigil.backend.submit.build.job_shape import JobShapes
from svigil.backend.submit.check.check_context import gather
from svigil.backend.submit.check.checklist import CheckResult, run_checklist
from svigil.backend.submit.defaults import profile_options, read_option_lines
from svigil.backend.submit.placement import backfill_partitions
from svigil.backend.submit.script import Script
from svigil.tui.cli.commands.check import apply_limits, check_lines, limit_options
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.passing import SIZE, TIME, PassingCommand
from svigil.tui.cli.terminal import suited

COUNT = click.IntRange(1, 1_000_000)
_RUNNERS = re.compile(r"python[\d.]*|torchrun|uv|run|bash|sh|env|mpirun|Rscript|julia|-.*|\d+|.*=.*")


class ScriptJson(TypedDict):
    script: str
    path: str | None
    why: str | None  # it has that shape
    check: CheckResult


@click.command(
    cls=PassingCommand, options_metavar="[OPTIONS] [-- COMMAND]", for_sbatch="Give sbatch's as --sbatch=--qos=long."
)
@click.option("--commands", "file", type=Path, metavar="FILE", help="A sweep: one command a line; - reads stdin.")
@click.option("--pair", nargs=2, metavar="A B", help="Two folders or git revisions to run COMMAND in, or two commands.")
@click.option("--build", "builds", multiple=True, metavar="LINE", help="How to build a pair. Twice: A's, then B's.")
@click.option("--processes", type=COUNT, metavar="N", help="How many processes one run starts.")
@click.option("--threads", type=COUNT, metavar="N", help="The threads of each process.")
@click.option("--mem-per-process", type=SIZE, help="The memory of each process, like 4G.")
@click.option("--mem", type=SIZE, help="Or the memory of one run in all.")
@click.option("--gpus", type=click.IntRange(0), default=0, metavar="N", help="The GPUs of one run.")
@click.option("--time", "limit", type=TIME, help="The limit for one run. Default: --runtime and 30 minutes.")
@limit_options
@click.option("--shape", type=click.Choice(["auto", "array", "steps"]), default="auto", help="The shape of a sweep.")
@click.option("--at-once", type=COUNT, metavar="N", help="The most runs at a time. Default: what the cap allows.")
@click.option("--name", help="The job's name. Default: from the command or the file.")
@click.option("--partition", metavar="LIST", help="Default: the cluster's, or for a pair all that suit.")
@click.option("--logs", metavar="DIR", help="The folder for logs.")
@click.option("--sbatch", "more", multiple=True, metavar="OPTION", help="Another directive, like --sbatch=--qos=long.")
@click.option("-o", "--output", type=Path, metavar="FILE", help="Write a new file rather than print.")
@JSON
@click.pass_obj
def script(
    invocation: Invocation,
    /,
    output: Path | None,
    max_gpus: int | None,
    max_time: float | None,
    as_json: bool,
    **told: Any,
) -> None:
    """Write a batch script for one COMMAND, for a file of commands, or for a fair benchmark of a pair.

    It is checked as `svigil check` would, and why it has its shape goes to stderr.
    """
    build, about = _recipe(told["passed"], told["file"], told["pair"], told["builds"], told["shape"], told["at_once"])
    wish = _wish(about, **told)

    async def built(cluster: Cluster) -> tuple[Built, CheckResult]:
        apply_limits(cluster, max_gpus, max_time)
        options = {**profile_options(cluster.profile), **wish.options}
        asked = options.get("partition")
        limits = JobShapes(cluster.profile)
        fitted = wish
        with suppress(SvigilError):  # the check says what could not be asked
            limits = JobShapes.of(cluster.profile, await read_limits(cluster.slurm), options)
            if told["pair"] and not asked and (names := await backfill_partitions(cluster, build(wish, limits).text)):
                fitted = structs.replace(wish, options={"partition": ",".join(names), **wish.options})
        if wish.logs and not cluster.link.transport.remote:
            with suppress(OSError):  # as it does of a folder that is missing
                os.makedirs(wish.logs, exist_ok=True)
        result = build(fitted, limits)
        found = await gather(cluster, Script(str(output or wish.name), raw(result.text)))
        found.jobs = ()  # the queue will be another when this is submitted
        return result, run_checklist(found, [*cluster.config.check.ignore, "shape", "missing_file"])

    result, checked = invocation.run(built)
    if output or not as_json:
        _write(result.text, output)
    if as_json:
        print_json(
            ScriptJson(script=result.text, path=str(output) if output else None, why=result.why or None, check=checked)
        )
    if notes := [*check_lines(checked), *filter(None, [plain(result.why)])]:
        click.echo(suited("\n".join(notes), invocation.config.glyphs), err=True)
    sys.exit(1 if checked.errors else 0)


def _recipe(
    passed: tuple[str, ...],
    file: Path | None,
    pair: tuple[str, str] | None,
    builds: tuple[str, ...],
    shape: Arrangement,
    at_once: int | None,
) -> tuple[Callable[[Wish, JobShapes], Built], str]:
    """Return the function that builds the script, and a name for the job."""
    command = passed[0] if len(passed) == 1 else shlex.join(passed)  # one word may be a whole line for the shell
    if bool(file) == bool(pair or passed):
        raise InputError("Say what to run, in one way", "Give -- COMMAND, or --commands FILE, or --pair A B.")
    if len(builds) > (2 if pair else 0):
        raise InputError("--build is for a --pair", "Give it once for both, or twice for A and then B.")
    if pair:
        return partial(builder.pair, sides=pair, builds=builds, command=command), "pair"
    if file:
        commands = _commands_in(file)
        return partial(builder.sweep, commands=commands, shape=shape, at_once=at_once), file.stem.strip("-") or "sweep"
    program = next((word for word in command.split() if not _RUNNERS.fullmatch(word)), "job")
    return partial(builder.single, command=command), Path(program).stem


def _commands_in(file: Path) -> list[str]:
    text = decode_text(sys.stdin.buffer.read(4 << 20)) if str(file) == "-" else read_text(file, 3 << 20)
    lines = [line.strip() for line in re.sub(r"[ \t]*\\\n\s*", " ", text).split("\n")]
    if "\0" in text:
        raise InputError(f"{file} is not text, or is UTF-16 without a BOM", "Save it as UTF-8.")
    if not (commands := [line for line in lines if line and not line.startswith("#")]):
        raise InputError(f"{file} has no commands", "Write one a line.")
    return commands


def _wish(about: str, **told: Any) -> Wish:
    options, stray = read_option_lines(told["more"])
    if stray or any("\n" in text for text in (*told["more"], told["logs"] or "", told["partition"] or "")):
        raise InputError("That is no sbatch option", "Write it like --sbatch=--account=abc.")
    if told["mem"] and told["mem_per_process"]:
        raise InputError("--mem and --mem-per-process exclude each other", "Give one.")
    return Wish(
        name=re.sub(r"[^\w.+-]+", "_", told["name"] or about).strip("_") or "job",
        processes=told["processes"],
        threads=told["threads"],
        memory=told["mem"] or (told["mem_per_process"] and told["mem_per_process"] * (told["processes"] or 1)),
        gpus=told["gpus"],
        runtime=told["runtime"],
        limit=told["limit"],
        logs=told["logs"] and os.path.normpath(told["logs"]),
        options=({"partition": told["partition"]} if told["partition"] else {}) | options,
    )


def _write(text: str, output: Path | None) -> None:
    if not output:
        click.echo(raw(text), nl=False)
        return
    try:
        with open(output, "xb", opener=lambda name, flags: os.open(name, flags, 0o777)) as file:
            file.write(raw(text))
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}", "Name a new file with -o.") from None
