"""Cancel jobs, or send them a signal."""

import re

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Cancel
from svigil.backend.actions.plan import Plan, expect, grouped, label, split
from svigil.backend.actions.rerun.dependents import wait_for_the_rest, waiting_for
from svigil.backend.errors import InputError
from svigil.backend.model.ids import leader_of
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import format_duration
from svigil.backend.slurm import control

_AIMS = {"script": "the batch script", "steps": "the srun steps", "all": "every process"}
_NEVER_FATAL = ("STOP", "TSTP", "TTIN", "TTOU", "CONT", "CHLD", "URG", "WINCH")


def plan_cancel(context: ActionContext, intent: Cancel) -> Plan:
    if intent.signal and intent.pending_only:
        raise InputError("A pending task cannot get a signal", "Choose one of the two.")
    plan = Plan(verb=intent.verb, notes=list(intent.reasons))
    only = Phase.RUNNING if intent.signal else Phase.PENDING if intent.pending_only else None
    # What was pending on screen and has started since is left to run.
    plan.tasks, others = split(context.targets, lambda task: task.active and only in (None, task.phase))
    missed = (task for task in others if task.id in context.named and not intent.is_filter)
    for phase, tasks in grouped(missed, _phase).items():
        plan.refusals.append(f"{label(tasks)} is {phase if tasks[0].active else 'already over'}.")
    if intent.signal:
        _signal(plan, context, intent.signal, intent.aim)
    else:
        _cancel(plan, context, intent.pending_only)
    if not plan.steps:
        why = " ".join(plan.refusals) or f"{label(others)} has no {only or 'pending or running'} task"
        raise InputError(why, " ".join(plan.warnings))
    return plan


def whole_jobs(context: ActionContext, tasks: list[Task]) -> list[str]:
    """Their ids, with a het job's own in place of those of all its components."""
    chosen = {task.id for task in tasks}

    def whole(name: str) -> str:
        leader = leader_of(name)
        components = {f"{leader}+0", *(job_id for job_id in context.jobs if job_id.startswith(f"{leader}+"))}
        return leader if leader != name and components <= chosen else name

    return list(dict.fromkeys(map(whole, control.names(tasks))))


def with_all_components(context: ActionContext, tasks: list[Task]) -> list[Task]:
    """A het job runs again only as a whole."""
    components, others = split(tasks, lambda task: task.component is not None and task.step is None)
    leaders = {task.leader_id for task in components}
    parts = (job.tasks[0] for job in context.jobs.values() if job.leader_id in leaders)
    return [*others, *parts]


def _cancel(plan: Plan, context: ActionContext, pending_only: bool) -> None:
    chosen = {task.id for task in plan.tasks}
    # A follow-on of a job that has just timed out has not started yet, and is meant too.
    parents = plan.tasks if pending_only else context.targets
    follow_ons = list(
        {own.id: own for t in parents for own in context.lineage.follow_ons(t) if own.id not in chosen}.values()
    )
    plan.follow_ons = follow_ons
    if follow_ons:  # first, or the end of their job would start them
        plan.run(control.cancel(control.names(follow_ons)), expect("cancelled", follow_ons))
    # Before the cancel, since a site may have Slurm remove a job as soon as its dependency has failed.
    told = wait_for_the_rest(plan, context)
    _add_commands(plan, context, pending_only)
    if entries := [task for task in plan.tasks if task.cron]:
        plan.warnings.append(
            f"This also disables the scrontab entry of {label(entries)}; `scrontab -e` enables it again."
        )
    running, pending = split(plan.tasks, lambda task: task.phase is Phase.RUNNING)
    of_dependents, plan.effects = plan.effects, []
    if running:
        longest = format_duration(max(task.elapsed(context.now) for task in running))
        plan.effects.append(f"Stop {_named(running)}, running for {'up to ' if len(running) > 1 else ''}{longest}.")
    if pending:
        plan.effects.append(f"Take {_named(pending)} out of the queue.")
    if follow_ons:
        plan.effects.append(f"Cancel the follow-on {label(follow_ons)}{' too' if plan.tasks else ''}.")
    plan.effects += of_dependents
    reruns = (context.lineage.successor(task) for task in context.targets)
    if going_on := [
        task for task in reruns if task and task.active and task.id not in chosen and task not in follow_ons
    ]:
        plan.warnings.append(f"Its rerun {listed(sorted({task.job_id for task in going_on}))} carries on.")
    gone = chosen | {task.id for task in follow_ons}
    for kind, effect in (("afterok", "will never start"), ("afternotok", "may start"), ("afterany", "may start")):
        settled = gone | {task.id for task in told if kind == "afterok"}
        if waiting := [task for task in waiting_for(context, plan.tasks, kind) if task.id not in settled]:
            plan.warnings.append(f"{label(waiting)} depends on it ({kind}), and {effect}.")


def _add_commands(plan: Plan, context: ActionContext, pending_only: bool) -> None:
    """Pending tasks go first, since stopping a running one makes room for them.

    Slurm's filter by state spares one that starts at the last moment. But given a filter or a step, scancel before
    24.05 takes the whole pending range of any task that is named.
    """
    cron = "explicit_scancel" in context.site.settings.get("ScronParameters", "")
    ctld = context.site.features.filters_cancels
    pending, running = split(plan.tasks, lambda task: task.phase is Phase.PENDING)
    can_filter = ctld or not _spares_pending(context, pending)
    if context.overtaken and not pending_only:
        plan.allow_for_starts(pending, "is stopped too")
    elif context.overtaken and can_filter:
        plan.allow_for_starts(pending, "is left to run")

    def is_filtered(task: Task) -> bool:
        return can_filter and not task.elsewhere and (pending_only or task.id not in plan.may_start)

    filtered, unfiltered = split(pending, is_filtered)
    steps, whole = split(running, lambda task: task.step is not None)
    for tasks in (filtered, unfiltered + whole, steps):
        for first in range(0, len(tasks), control.TASKS_PER_CANCEL):
            some = tasks[first : first + control.TASKS_PER_CANCEL]
            argv = control.cancel(
                whole_jobs(context, some),
                pending_only=tasks is filtered,
                ctld=ctld,
                cron=cron and any(task.cron for task in some),
            )
            plan.run(argv, expect("cancelled", some))


def _spares_pending(context: ActionContext, tasks: list[Task]) -> bool:
    chosen = {task.id for task in tasks}
    siblings = (task for job_id in {task.job_id for task in tasks} for task in context.tasks[job_id].values())
    return any(task.phase is Phase.PENDING and task.id not in chosen for task in siblings)


def _signal(plan: Plan, context: ActionContext, signal: str, aim: str | None) -> None:
    for chosen, tasks in grouped(plan.tasks, lambda task: aim or _ready(context, task, signal)).items():
        steps = all(task.step is not None for task in tasks)
        whom = "steps" if steps else chosen
        plan.run(control.send_signal(whole_jobs(context, tasks), signal, whom), expect("signalled", tasks))
        plan.effects.append(f"Send {signal} to {'' if steps else f'{_AIMS[whom]} of '}{_named(tasks)}.")
        is_trapped = whom == "script" and all(_traps(context, task, signal) for task in tasks)
        if not is_trapped and signal not in _NEVER_FATAL:
            plan.warnings = [f"A program that does not handle {signal} is ended by it."]


def _ready(context: ActionContext, task: Task, signal: str) -> str:
    """A script without a trap would be killed, so it is spared if it has steps to take the signal."""
    if task.step is None and _traps(context, task, signal):
        return "script"
    has_steps = any(step.active and step.parent_id == task.parent_id for step in context.jobs[task.job_id].steps)
    return "steps" if has_steps or re.search(r"(?m)^[^#\n]*\bsrun\b", _script(context, task)) else "all"


def _traps(context: ActionContext, task: Task, signal: str) -> bool:
    return bool(re.search(rf"(?m)^[^#\n]*\btrap\b.*\s(SIG)?{signal}\b", _script(context, task)))


def _script(context: ActionContext, task: Task) -> str:
    return context.recipes[task.job_id].request.script if task.job_id in context.recipes else ""


def _named(tasks: list[Task]) -> str:
    names = {task.name for task in tasks}
    about = list(names) if len(names) == 1 else []
    if len(tasks) > 1:
        about.append(counted(len(tasks), "task"))
    return f"{label(tasks)} ({', '.join(about)})"


def _phase(task: Task) -> Phase:
    return task.phase if task.active else Phase.UNKNOWN
