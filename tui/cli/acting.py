"""An action on the command line: show the plan, ask, carry it out, and tell how it went."""

import asyncio
import shlex
import shutil
import sys
import textwrap
from collections.abc import Sequence

import click
from msgspec import structs

from svigil.backend.actions.checks import check_with_slurm
from svigil.backend.actions.execute import carry_out, refuse_if_read_only
from svigil.backend.actions.intents import Extend, Intent, Requeue, verb_of
from svigil.backend.actions.journal import Entry
from svigil.backend.actions.plan import Plan
from svigil.backend.actions.planning import look, make_plan
from svigil.backend.actions.requeue import siblings
from svigil.backend.actions.situation import RERUNS, Situation
from svigil.backend.actions.step_job import SCRIPT
from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase
from svigil.backend.model.text import counted, plain, plain_lines
from svigil.backend.model.units import format_clock
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.slurm import control


async def act(cluster: Cluster, refs: Sequence[JobRef], intent: Intent, *, dry_run: bool, yes: bool) -> bool:
    """Whether all of it took effect."""
    verb = verb_of(intent)
    if not dry_run and not (isinstance(intent, Extend) and intent.how == "request"):
        refuse_if_read_only(cluster)
    snapshot = await Monitor(cluster, 0, refs).once(fresh=True) if verb in RERUNS else None
    if snapshot and snapshot.queue.outage:
        raise snapshot.queue.outage
    situation = await look(cluster, verb, refs, snapshot)
    plan = make_plan(situation, intent)
    if not plan.steps:  # a letter, fit to be piped into mail
        click.echo("\n".join(map(plain_lines, plan.documents.values())))
        return True
    show(plan)
    if dry_run:
        await check_with_slurm(cluster, plan)
        click.secho("Nothing was done (--dry-run).", dim=True)
        return True
    if yes and plan.doubts:
        hint = "Run it in a terminal." if SCRIPT in plan.documents else "Say what is right, or run it in a terminal."
        raise InputError("Nothing was done, since --yes does not guess", hint)
    if not yes:
        if not sys.stdin.isatty():
            raise InputError("Nothing was done, since there is no terminal to ask on", "Add --yes.")
        if not (confirmed := await _ask(situation, intent, plan)):
            click.echo("Nothing was done.")
            return False
        plan = confirmed
    entry = await carry_out(cluster, situation, plan, "command")
    report(entry)
    if entry.denied and isinstance(intent, Extend) and intent.how == "in-place":
        _offer_other_ways(plan, intent)
    return entry.ok


def show(plan: Plan) -> None:
    click.secho(plain(plan.title), bold=True)
    for effect in plan.effects:
        _say("  ", effect)
    for warning in plan.refusals + plan.warnings:
        _say("  ! ", warning, "yellow")
    for note in plan.notes:
        _say("  ", note, dim=True)
    for title, text in plan.documents.items():
        click.secho(f"\n{plain(title)}", bold=True)
        for line in plain_lines(text.rstrip("\n")).split("\n"):
            click.secho(f"  {line}", fg={"+": "green", "-": "red"}.get(line[:1]))
    click.echo()
    for command in plan.commands:
        click.secho(textwrap.indent(plain_lines(command), "  "), fg="cyan")
    click.echo()
    for doubt in plan.doubts:
        click.secho(f"? {plain(doubt)}", fg="yellow")


def report(entry: Entry) -> None:
    for result in entry.results or ():
        _say("ok      " if result.ok else "FAILED  ", f"{result}.", "green" if result.ok else "red")
    for complaint in () if entry.ok else entry.complaints:
        _say("        ", f"Reason: {complaint}")


async def _ask(situation: Situation, intent: Intent, plan: Plan) -> Plan | None:
    """The plan that the user has agreed to, after any changes of theirs."""
    differs = bool(plan.documents.keys() - {SCRIPT})
    if isinstance(intent, Requeue) and differs and not intent.edited and await _confirm("Run the edited script?"):
        waiting = siblings(situation)
        too = bool(waiting) and await _confirm(f"Also for the {counted(len(waiting), 'task')} yet to start?")
        intent = structs.replace(intent, edited=True, siblings=too)
        show(plan := make_plan(situation, intent))
    while isinstance(intent, Requeue) and SCRIPT in plan.documents and await _confirm("Edit the script?"):
        script = await asyncio.to_thread(click.edit, plan.documents[SCRIPT], extension=".sh", require_save=False)
        intent = structs.replace(intent, step_script=script)
        show(plan := make_plan(situation, intent))
    recipes = [situation.recipes[job_id] for job_id in {task.job_id for task in plan.tasks} & situation.recipes.keys()]
    if isinstance(intent, Requeue | Extend) and plan.doubts and SCRIPT not in plan.documents and len(recipes) == 1:
        field = "line" if recipes[0].line_doubt else "arguments"
        answer = await _input("Type it as for a shell, or press Enter if it is right: ")
        intent = structs.replace(intent, **{field: answer or getattr(recipes[0], field)})
        show(plan := make_plan(situation, intent))
    return plan if await _confirm("Go ahead?") else None


async def _confirm(question: str) -> bool:
    return (await _input(f"{question} [y/N] ")).strip().lower() in ("y", "yes")


async def _input(prompt: str) -> str:
    """The loop runs on meanwhile, which keeps the link alive, and Ctrl-C works."""
    click.echo(prompt, nl=False)
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if not (line := sys.stdin.readline()):
        raise click.Abort
    return line.rstrip("\n")


def _offer_other_ways(plan: Plan, intent: Extend) -> None:
    running = [task for task in plan.tasks if task.phase is Phase.RUNNING]
    if not running:
        return
    time = ["--by", format_clock(intent.by)] if intent.by else ["--to", format_clock(intent.to)] if intent.to else []
    command = shlex.join(["svigil", "extend", *control.names(running), *time])
    click.echo("\nOnly Slurm's operators may extend a running job, so it runs on untouched. You can:")
    for flag, effect in (
        ("--follow-on", "continue in a new job, only if this one times out"),
        ("--restart", "start it again now, with the longer limit"),
        ("--request", "print a request for the administrators"),
    ):
        click.echo(f"  {command} {flag:<11}  " + click.style(f"# {effect}", dim=True))
    click.echo(
        "The first two start the script from its top: without checkpoints, work is lost and outputs overwritten."
    )


def _say(lead: str, text: str, colour: str | None = None, *, dim: bool = False) -> None:
    width = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else sys.maxsize
    lines = textwrap.wrap(
        plain(text), width, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False
    )
    click.secho("\n".join(lines), fg=colour, dim=dim or None)
