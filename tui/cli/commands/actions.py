"""`svigil cancel`, `requeue`, `extend`, `hold`, `release` and `update`."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click
from msgspec import structs

from svigil.backend.actions import intents
from svigil.backend.actions.intents import Cancel, Extend, Hold, How, Intent, Release, Requeue, Resume, Update
from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError
from svigil.backend.slurm.control import SIGNAL_AIMS, Change
from svigil.tui.cli.acting import act
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.names import is_group, refs_of
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.sweeps import losers, metric_options
from svigil.tui.cli.where import WHERE, refs_where

T = TypeVar("T")
ARGS = click.option("--args", "arguments", metavar="TEXT", help="The script's arguments, quoted as for a shell.")
LINE = click.option("--line", metavar="TEXT", help="All that follows `sbatch`, where Slurm has lost the quoting.")
RESUME_WITH = click.option(
    "--resume-with", metavar="TEXT", help="Resume by these words, where {} is the checkpoint: '--init-from {}'."
)
ENV = click.option(
    "--env",
    "environment",
    metavar="current|FILE|NAME=VALUE",
    help="Give a new job this shell's environment, a file's, or some variables.",
)


def action(intend: Callable[..., Intent]) -> click.Command:
    """Make a command out of a function that turns the command's own options into an intent."""

    @click.pass_obj
    def run(
        invocation: Invocation, /, names: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool, **options: Any
    ) -> None:
        invocation.read_only |= options.pop("read_only")
        has_group = bool([name for name in names if is_group(name)])
        where = options.pop("where")
        is_pruning, metric, goal = (options.pop(name, None) for name in ("behind", "metric", "goal"))
        if (metric or goal) and not is_pruning:
            raise InputError("--metric, --min and --max need --behind", "Without it, every run would be cancelled.")
        intent = intend(**options)
        are_named = where is None and not has_group and not is_pruning
        if (
            not are_named
            and isinstance(intent, Requeue)
            and not any("_" in name for name in names if name[0].isdigit())
        ):
            intent = structs.replace(intent, failed_only=True)  # as an array's id means

        async def work(cluster: Cluster) -> bool:
            refs = await refs_of(cluster, names)
            asked = intent
            if is_pruning:
                refs, reasons = await losers(cluster, refs, metric, goal, where)
                asked = structs.replace(intent, reasons=reasons)
            elif where is not None:
                refs = await refs_where(cluster, refs, where)
            report = invocation.so_far if as_json else None
            return await act(cluster, refs, asked, dry_run=dry_run, yes=yes, are_named=are_named, report=report)

        took_effect = invocation.run(work)
        if as_json:
            print_json(invocation.so_far)
        if not took_effect:
            sys.exit(1)

    command = click.command(intend.__name__)(intend)
    command.callback = run
    command.params += [
        click.Argument(["names"], metavar="JOB...", nargs=-1, required=True),
        WHERE,
        click.Option(["--dry-run", "-n"], is_flag=True, help="Show the plan, and do nothing."),
        click.Option(["--yes", "-y"], is_flag=True, help="Do not ask."),
        click.Option(["--read-only"], is_flag=True, hidden=True),
    ]
    return JSON(command)


def given(parse: Callable[[str], T], text: str | None) -> T | None:
    return None if text is None else parse(text)


def _resume(is_asked: bool | None, words: str | None) -> Resume | None:
    return given(intents.parse_resume, words) or (Resume() if is_asked else None)


@action
@click.option("--pending", is_flag=True, help="Only the tasks that have not started.")
@click.option("--behind", is_flag=True, help="Only the runs that `compare` calls behind or diverged.")
@metric_options
@click.option("--signal", "-s", metavar="NAME", help="Send this signal instead, such as USR1.")
@click.option("--signal-to", type=click.Choice(list(SIGNAL_AIMS)), help="Default: whoever is ready for it.")
def cancel(pending: bool, signal: str | None, signal_to: str | None) -> Intent:
    """Cancel jobs together with their follow-ons, or send them a signal."""
    if signal_to and signal is None:
        raise InputError("--signal-to needs --signal", "Without a signal, the job would be cancelled.")
    return Cancel(pending_only=pending, signal=given(intents.parse_signal, signal), aim=signal_to)


@action
@click.option("--failed", is_flag=True, help="Only the failed tasks. The default for an array's id.")
@click.option("--mem", metavar="SIZE", help="The memory of each node, like 64G.")
@click.option("--time", metavar="TIME", help="The time limit, like 90m or 12:00:00.")
@click.option("--partition", metavar="NAMES", help="One partition or several.")
@click.option("--qos", metavar="NAME", help="Another QOS.")
@click.option("--exclude", metavar="NODES", help="Further nodes to avoid.")
@click.option("--unchanged", is_flag=True, help="Leave out the changes that the cause suggests.")
@click.option("--edited", is_flag=True, help="Run the script as it is now, not as it was submitted.")
@click.option("--siblings", is_flag=True, help="Like --edited, also for the array's tasks that have yet to start.")
@ARGS
@LINE
@click.option("--set", "settings", metavar="NAME=VALUE", multiple=True, help="Change one argument, in a new job.")
@click.option("--resume", is_flag=True, help="Go on from each task's latest checkpoint.")
@RESUME_WITH
@click.option("--new", is_flag=True, help="Submit a new job, even where Slurm could requeue the old one.")
@ENV
@click.option("--again", is_flag=True, help="Even if it may have been rerun already.")
@click.option("--over-cap", is_flag=True, help="Even if that could pass your GPU cap.")
def requeue(**options: Any) -> Intent:
    """Run tasks again, keeping their logs. An array's id means its failed tasks.

    A task that ran out of memory or time gets more, and one whose node failed avoids that node.
    """
    return Requeue(
        failed_only=options["failed"],
        change=Change(
            memory=given(intents.parse_memory, options["mem"]),
            time_limit=given(intents.parse_limit, options["time"]),
            partition=given(intents.parse_partitions, options["partition"]),
            qos=given(intents.parse_qos, options["qos"]),
            excluded=given(intents.parse_nodes, options["exclude"]),
        ),
        declined=intents.NO_SUGGESTIONS if options["unchanged"] else frozenset(),
        edited=options["edited"] or options["siblings"],
        siblings=options["siblings"],
        arguments=options["arguments"],
        line=options["line"],
        over_cap=options["over_cap"],
        settings=dict(map(intents.parse_setting, options["settings"])),
        new=options["new"],
        again=options["again"],
        resume=_resume(options["resume"], options["resume_with"]),
        environment=given(intents.parse_environment, options["environment"]),
    )


@action
@click.option("--by", metavar="TIME", help="This much more, like 30m. Default: what the forecast says.")
@click.option("--to", metavar="TIME", help="This much in all, like 12:00:00.")
@click.option("--follow-on", is_flag=True, help="Queue a job with the extra time, to run only if this one times out.")
@click.option("--restart", is_flag=True, help="Stop the job, and start it again with the longer limit.")
@click.option("--request", is_flag=True, help="Print a request to send to the administrators.")
@click.option("--resume/--no-resume", default=None, help="Go on from the latest checkpoint. Default: a follow-on does.")
@RESUME_WITH
@ARGS
@LINE
@ENV
def extend(by: str | None, to: str | None, resume: bool | None, **options: Any) -> Intent:
    """Give jobs more time. Slurm lets you raise the limit of a pending job, but seldom of a running one."""
    names: dict[str, How] = {"follow_on": "follow-on", "restart": "restart", "request": "request"}
    chosen = [how for name, how in names.items() if options[name]]
    if len(chosen) > 1 or (by and to):
        raise InputError("Choose one of --by and --to, and at most one of --follow-on, --restart and --request")
    return Extend(
        by=given(intents.parse_time, by and by.removeprefix("+")),
        to=given(intents.parse_time, to),
        how=chosen[0] if chosen else "in-place",
        arguments=options["arguments"],
        line=options["line"],
        environment=given(intents.parse_environment, options["environment"]),
        resume=_resume(resume, options["resume_with"]),
        from_zero=resume is False,
    )


@action
def hold() -> Intent:
    """Keep pending jobs from starting."""
    return Hold()


@action
def release() -> Intent:
    """Let held jobs start."""
    return Release()


@action
@click.option("--throttle", metavar="N", help="How many of an array's tasks may run at once; 0 for any number.")
@click.option("--dependency", metavar="SPEC", help="Also wait for this, like 812 or afterany:812.")
@click.option("--replace", is_flag=True, help="Wait only for --dependency; for nothing, without it.")
@click.option("--partition", metavar="NAMES", help="Start in whichever of these has room first, like gpu,short.")
@click.option("--time", metavar="TIME", help="Another time limit, like 90m.")
@click.option("--gpus", metavar="N", help="Fewer GPUs, on all its nodes together.")
def update(
    throttle: str | None,
    dependency: str | None,
    replace: bool,
    partition: str | None,
    time: str | None,
    gpus: str | None,
) -> Intent:
    """Change the throttle, the dependency, the partitions, the time limit or the GPUs of pending jobs."""
    return Update(
        throttle=given(intents.parse_throttle, throttle),
        dependency=dependency or "" if replace else dependency,
        replace=replace,
        partition=given(intents.parse_partitions, partition),
        time_limit=given(intents.parse_limit, time),
        gpus=given(intents.parse_gpus, gpus),
    )
