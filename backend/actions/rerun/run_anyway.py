"""A job that can never start, because of how a job that it waits for has ended, can be let go without that."""

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Requeue
from svigil.backend.actions.plan import Doubt, Plan, expect, grouped, label, short
from svigil.backend.actions.rerun.dependents import waiting_for
from svigil.backend.model.jobs import Task
from svigil.backend.model.text import listed
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.control import Change
from svigil.backend.slurm.reasons import is_blocked


def plan_run_anyway(context: ActionContext, intent: Requeue, candidates: list[Task]) -> Plan | None:
    """Return the plan if the targets are such jobs, or hold one up and have no `candidates` for a rerun."""
    if intent != Requeue(declined=intent.declined):  # whoever asks for a change means a rerun
        return None
    plan = Plan(verb="requeue")
    if all(map(is_blocked, context.targets)):
        plan.tasks = context.targets
    elif not candidates:
        waiting = (task for kind in ("afterok", "aftercorr") for task in waiting_for(context, context.targets, kind))
        plan.tasks = [task for task in waiting if is_blocked(task)]
        command = f"`svigil requeue {' '.join(map(short, control.names(plan.tasks)))}`"
        words = f"Nothing in {label(context.targets)} has failed, so this is about the job that waits for it."
        plan.doubts.append(Doubt(words, command))
    for text, tasks in grouped(plan.tasks, lambda task: task.dependency).items():
        dependency = Dependency.printed(text)
        change = Change(dependency=str(dependency.still_open()))
        rest = f" It still waits for {short(change.dependency)}." if change.dependency else ""
        plan.effects.append(f"Run {label(tasks)} anyway, without waiting for {listed(dependency.blockers)}.{rest}")
        plan.run(control.update(control.names(tasks), change), expect("changed", tasks, change))
        plan.warn(f"What {label(tasks)} needs from {listed(dependency.blockers)} may be missing.")
    return plan if plan.tasks else None
