"""The command line. Each command is imported only when it is run, so that `--help` and `status` start at once."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from svigil.backend.errors import InputError, SvigilError
from svigil.tui.cli.invocation import ACCOUNT, USER, Invocation
from svigil.tui.cli.job_argument import complete_job, equip
from svigil.tui.cli.output import print_error

# By what the user wants to do, each command has its module in `commands` and a summary.
# That module has a click command of the same name.
GROUPS = {
    "See your jobs": {
        "monitor": ("monitor", "The monitor, with the cursor on JOB. The default."),
        "jobs": ("jobs", "Print your jobs once."),
        "news": ("news", "What has happened since you last looked."),
        "status": ("status", "One line for tmux's status bar."),
        "watch": ("watch", "Wait for a job's next event."),
        "demo": ("monitor", "The monitor on a simulated cluster."),
    },
    "Understand a job": {
        "diagnose": ("diagnose", "Why a job or a log failed, and how far it got."),
        "inspect": ("inspect", "Look at a running job's processes, and name the odd rank."),
        "why": ("why", "Why a job waits, and what would start it sooner."),
        "compare": ("compare", "Rank the runs of a sweep."),
        "open": ("open", "Make a job's notebook or other server reachable from here."),
    },
    "Act on a job": {
        "cancel": ("actions", "Cancel jobs, or send them a signal."),
        "requeue": ("actions", "Run tasks again, with changes if need be."),
        "extend": ("actions", "Give a job more time."),
        "hold": ("actions", "Keep pending jobs from starting."),
        "release": ("actions", "Let held jobs start."),
        "update": ("actions", "Change a pending job."),
    },
    "Submit a job": {
        "script": ("script", "Write a batch script."),
        "check": ("check", "Find what would fail in a batch script."),
        "estimate": ("estimate", "Measure a command briefly, and tell the limit to ask for."),
        "submit": ("submit", "Check, stage and submit a script."),
        "fetch": ("submit", "Fetch what a submitted job made."),
    },
    "See what is used and what is free": {
        "report": ("report", "What was used and wasted."),
        "nodes": ("nodes", "Each node's state and free GPUs, and your jobs on it."),
    },
    "Set svigil up": {
        "doctor": ("doctor", "What works here, and how to fix the rest."),
        "skill": ("agents", "Print a SKILL.md that teaches svigil to a coding agent."),
        "schema": ("agents", "Print the JSON schema of a command's output."),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.commands.{COMMANDS[cmd_name][0]}"), cmd_name
        )
        return equip(command)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """From the table, where click would import every command."""
        names = [
            CompletionItem(name, help=about) for name, (_, about) in COMMANDS.items() if name.startswith(incomplete)
        ]
        flags = click.Command.shell_complete(self, ctx, incomplete)
        return names + flags or complete_job(ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, group in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in group.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`--host` and its kin may follow the command too, unless that passes its own words on to a program."""
        shared: list[str] = []
        rest = list[str]()
        words = iter(args)
        for word in words:
            if word in ("--", "estimate", "script"):
                rest += [word, *words]
            elif word == "--all-clusters":
                shared.append(word)
            elif word.partition("=")[0] in ("--host", "--ssh-config", "--config"):
                value = [*islice(words, "=" not in word)]
                if not value and "=" not in word and not ctx.resilient_parsing:
                    raise click.UsageError(f"Option {word!r} requires an argument.", ctx)
                shared += [word, *value]
            else:
                rest.append(word)
        return super().parse_args(ctx, shared + rest)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        is_job = args[0][:1].isdigit() or ":" in args[0]
        return super().resolve_command(ctx, ["monitor", *args] if is_job else args)

    def make_context(self, info_name: str | None, args: list[str], *rest: Any, **options: Any) -> click.Context:
        words = list(args)
        with _errors(words, {}):
            context = super().make_context(info_name, args, *rest, **options)
        context.meta["words"] = words
        return context

    def invoke(self, ctx: click.Context) -> Any:
        with _errors(ctx.meta["words"], ctx.meta.setdefault("so_far", {})):
            return super().invoke(ctx)


@contextmanager
def _errors(words: list[str], so_far: dict[str, Any]) -> Iterator[None]:
    wants_json = "--json" in takewhile(lambda word: word != "--", words)
    try:
        yield
    except SvigilError as error:
        from svigil.backend.model.text import plain_lines

        click.echo(f"svigil: {plain_lines(str(error))}", err=True)
        if wants_json:
            print_error(error.kind, error.message, error.hint, so_far)
        sys.exit(1)
    except click.UsageError as error:
        if wants_json:
            print_error("usage", error.format_message(), "", so_far)
        if "watch" in words:  # which keeps exit code 2 for an unreachable cluster
            error.show()
            sys.exit(1)
        raise


@click.group(
    cls=Commands,
    params=[USER, ACCOUNT],
    invoke_without_command=True,
    subcommand_metavar="[JOB | COMMAND ...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--host",
    "hosts",
    metavar="ALIAS",
    multiple=True,
    help="An ssh alias, or a cluster in the config; may be repeated. Default: this machine.",
)
@click.option("--all-clusters", is_flag=True, help="Every cluster in the config.")
@click.option("--ssh-config", metavar="FILE", help="An ssh config file other than ~/.ssh/config.")
@click.option("--config", "config_path", metavar="FILE", type=Path, help="A config file other than the default.")
@click.option("--since", metavar="TIME", help="How long ended jobs stay, like 3d. Default: a day.")
@click.option("--read-only", is_flag=True, help="Disable every action.")
@click.option("--recover", is_flag=True, help="Rerun preempted tasks, and those whose node failed.")
@click.option("--debug", is_flag=True, help="Write a log that is fit for a bug report.")
@click.version_option(package_name="svigil", message="svigil %(version)s")
@click.pass_context
def main(context: click.Context, /, debug: bool, **options: Any) -> None:
    """Keep watch over your Slurm jobs: what needs you, why, and which key fixes it.

    JOB is 812, 812_3, 812_[3,9], 811.2 or 43+1, and hpc:812 on the cluster hpc.
    """
    context.obj = Invocation(**options, so_far=context.meta["so_far"])
    if (options["users"] or options["accounts"]) and context.invoked_subcommand not in (None, "monitor", "jobs"):
        raise InputError("Colleagues' jobs are only listed", "Give --user and --account to the monitor or to `jobs`.")
    if debug:
        from svigil.tui.cli.debug import start_debug_log

        start_debug_log(context)
    if context.invoked_subcommand is None:
        from svigil.tui.cli.commands.monitor import monitor

        context.invoke(monitor)
