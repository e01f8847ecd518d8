"""An action on the command line: show the plan, ask, carry it out, and tell how it went."""

import asyncio
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import click
from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.execution.execute import carry_out, refuse_if_read_only
from svigil.backend.actions.execution.preflight import ChangedError, check_with_slurm
from svigil.backend.actions.export import ActionJson, outcome_json, plan_json
from svigil.backend.actions.intents import Extend, Intent, Requeue, parse_environment, parse_resume, spell_time
from svigil.backend.actions.plan import Plan
from svigil.backend.actions.registry import VERBS, look, plan_action
from svigil.backend.actions.rerun.resume import ASK
from svigil.backend.actions.rerun.step_job import UNREVIEWED
from svigil.backend.actions.verbs.extend import denied
from svigil.backend.actions.verbs.requeue import siblings
from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError
from svigil.backend.history.journal import Entry
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.text import counted, plain, plain_lines
from svigil.backend.monitor.one_snapshot import snapshot_from
from svigil.backend.slurm import control
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.printing import print_rows
from svigil.tui.cli.terminal import SignalledError, Signals
from svigil.tui.view.plans import UNWRAPPED, other_way_rows, outcome_rows, plan_rows

REPLANS = 2  # with --yes, for tasks that start or end between planning and carrying out


async def act(
    cluster: Cluster,
    refs: Sequence[JobRef],
    intent: Intent,
    *,
    dry_run: bool,
    yes: bool,
    are_named: bool = True,
    report: dict[str, Any] | None = None,
) -> bool:
    """Whether all of it took effect. Unless the tasks `are_named`, it is no fault if it does not apply to some.

    With a `report`, the plan and the outcome go into that, and nothing is printed or asked.
    """
    verb = VERBS[intent.verb]
    if not dry_run and not (isinstance(intent, Extend) and intent.how == "request"):
        refuse_if_read_only(cluster)
    ledger = Ledger(cluster.slurm, Scope.only(refs)) if verb.reruns else None
    snapshot = await snapshot_from(cluster, ledger, 0) if ledger else None

    overtaken = 0
    while True:
        context = await look(cluster, verb, refs, snapshot, None if overtaken else ledger)
        context.overtaken = overtaken > 0
        if not are_named and not isinstance(intent, Requeue):
            context.named = set()
        try:
            if report is not None:
                return await _act_quietly(cluster, context, intent, dry_run, yes, report)
            return await _act(cluster, context, intent, dry_run, yes)
        except ChangedError as change:
            overtaken += 1
            if yes and overtaken > REPLANS:
                raise
            click.echo(f"{plain(change.message)}. Planning again.\n", err=report is not None)


async def _act(cluster: Cluster, context: ActionContext, intent: Intent, dry_run: bool, yes: bool) -> bool:
    plan = await plan_action(cluster, context, intent)
    glyphs = cluster.config.glyphs
    if not plan.steps:  # a letter, fit to be piped into mail
        click.echo("\n".join(map(plain_lines, plan.documents.values())))
        return True
    _show(plan, glyphs)
    if dry_run:
        await check_with_slurm(cluster, context, plan)
        click.echo("Nothing was done (--dry-run).")
        return True
    if yes:
        _refuse_to_guess(plan)
    else:
        if not sys.stdin.isatty():
            raise InputError("Nothing was done, since there is no terminal to ask on", "Add --yes.")
        plan = await _review(cluster, context, intent, plan)
        if not await _confirm("Go ahead?"):
            click.echo("Nothing was done.")
            return False
    entry = await _carry_out(cluster, context, plan)
    print_rows(lambda width: outcome_rows(entry, width), glyphs)
    if isinstance(intent, Extend) and (running := denied(intent, plan, entry)):
        command = _extend_command(running, intent)
        print_rows(lambda width: [[], *other_way_rows(lambda flag: f"{command} {flag:<11}  #", width)], glyphs)
    return entry.ok


async def _act_quietly(
    cluster: Cluster, context: ActionContext, intent: Intent, dry_run: bool, yes: bool, report: dict[str, Any]
) -> bool:
    plan = await plan_action(cluster, context, intent)
    report.update(ActionJson(plan=plan_json(plan), outcome=None))
    if not plan.steps:
        return True
    if dry_run:
        await check_with_slurm(cluster, context, plan)
        return True
    if not yes:
        raise InputError("Nothing was done, since --json does not ask", "Add --yes, or --dry-run.")
    _refuse_to_guess(plan)
    entry = await _carry_out(cluster, context, plan)
    report["outcome"] = outcome_json(entry)
    return entry.ok


def _refuse_to_guess(plan: Plan) -> None:
    if plan.doubts:
        options = ", ".join(dict.fromkeys(doubt.option for doubt in plan.doubts))
        hint = (
            "Run it in a terminal."
            if UNREVIEWED in plan.doubts
            else f"Settle it with {options}, or run it in a terminal."
        )
        raise InputError("Nothing was done, since --yes does not guess", hint)


async def _carry_out(cluster: Cluster, context: ActionContext, plan: Plan) -> Entry:
    """Ctrl-C can stop it only until it begins: half an action could leave a job stopped or held."""
    begun = asyncio.Event()
    work = asyncio.create_task(carry_out(cluster, context, plan, "command", begun.set))
    with closing(Signals()) as signals:
        with suppress(SignalledError):
            return await signals.race(asyncio.shield(work))
        if not begun.is_set():
            work.cancel()
            raise InputError("Interrupted before it began", "Nothing was done.")
        click.echo("\nIt has begun, and goes on to its end. Waiting for the outcome; Ctrl-C again leaves.", err=True)
        with suppress(SignalledError):
            return await signals.race(asyncio.shield(work))
        raise InputError(
            f"{plan.title} was not stopped, and its outcome has not been checked",
            "Do not repeat it blindly: look at `svigil jobs`, or at the monitor's journal.",
        )


def _show(plan: Plan, glyphs: str) -> None:
    print_rows(lambda width: [[(plan.title, "bold")], *plan_rows(plan, width, UNWRAPPED), []], glyphs)


async def _review(cluster: Cluster, context: ActionContext, intent: Intent, plan: Plan) -> Plan:
    """The plan, once the user has settled what is open."""

    async def again(**settled: object) -> Plan:
        nonlocal intent
        intent = structs.replace(intent, **settled)
        _show(revised := await plan_action(cluster, context, intent), cluster.config.glyphs)
        return revised

    if (
        isinstance(intent, Requeue)
        and any(map(context.is_edited, plan.tasks))
        and plan.documents
        and not intent.edited
        and await _confirm("Run the edited script?")
    ):
        waiting = siblings(context)
        too = bool(waiting) and await _confirm(f"Also for the {counted(len(waiting), 'task')} yet to start?")
        plan = await again(edited=True, siblings=too)
    while plan.drafts and await _confirm("Edit the script?"):
        plan = await again(scripts={step: await asyncio.to_thread(_edit, text) for step, text in plan.drafts.items()})
    if any(doubt.option == ASK for doubt in plan.doubts) and (
        answer := await _input("Type the words that make it resume, or press Enter to leave the plan as it is: ")
    ):
        plan = await again(resume=parse_resume(answer))
    if plan.doubts and context.only_recipe:
        options = {doubt.option for doubt in plan.doubts}
        if options & {"--args", "--line"} and (
            answer := await _input("Type it as for a shell, or press Enter if it is right: ")
        ):
            plan = await again(**{"line" if "--line" in options else "arguments": answer})
        if "--env" in options and (answer := await _input("Type NAME=VALUE ..., or press Enter for this shell's: ")):
            plan = await again(environment=parse_environment(answer))
    return plan


def _edit(script: str) -> str:
    return click.edit(script, extension=".sh", require_save=False) or script


async def _confirm(question: str) -> bool:
    return (await _input(f"{question} [y/N] ")).strip().lower() in ("y", "yes")


async def _input(prompt: str) -> str:
    """The loop runs on meanwhile, which keeps the link alive, and Ctrl-C works."""
    click.echo(prompt, nl=False)
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if not (line := sys.stdin.readline()):
        raise click.Abort
    return line.rstrip("\n")


def _extend_command(running: list[Task], intent: Extend) -> str:
    invocation: Invocation = click.get_current_context().obj
    times = {"--by": intent.by, "--to": intent.to}
    time = [word for flag, seconds in times.items() if seconds for word in (flag, spell_time(seconds))]
    return shlex.join(["svigil", *invocation.cluster_flags, "extend", *control.names(running), *time])
