"""The small actions on jobs that wait: hold, release and update."""

import math
from collections.abc import Callable

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Hold, Release, Update
from svigil.backend.actions.plan import Expectation, Plan, expect, grouped, label, split
from svigil.backend.actions.rerun.dependents import kept_dependency
from svigil.backend.actions.rerun.limits import gpus_free, validate
from svigil.backend.errors import InputError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.text import counted
from svigil.backend.model.units import format_duration
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.control import Change


class NothingAskedError(InputError):
    """No fault in a form that has only just opened."""


def plan_hold(context: ActionContext, _: Hold) -> Plan:
    plan = _plan("hold", context, _is_pending, "pending")
    plan.effects.append(f"Keep {label(plan.tasks)} from starting until you release it.")
    if context.overtaken:
        plan.allow_for_starts(plan.tasks, "runs on")
    plan.run(control.hold(control.names(plan.tasks)), expect("held", plan.tasks))
    return plan


def plan_release(context: ActionContext, _: Release) -> Plan:
    plan = _plan("release", context, lambda task: task.held, "held")
    plan.effects.append(f"Let {label(plan.tasks)} start.")
    plan.run(control.release(control.names(plan.tasks)), expect("released", plan.tasks))
    if by_admin := [task for task in plan.tasks if task.reason == "JobHeldAdmin"]:
        plan.warnings.append(f"An administrator holds {label(by_admin)}, so Slurm may refuse.")
    return plan


def plan_update(context: ActionContext, intent: Update) -> Plan:
    plan = _plan("update", context, _is_pending, "pending")
    if intent.throttle is not None:
        _throttle(plan, context, intent.throttle)
    if intent.dependency is not None:
        _depend(plan, context, Dependency.typed(intent.dependency), intent.replace)
    if intent.partition or intent.time_limit or intent.gpus:
        _reshape(plan, context, intent)
    if not plan.steps:
        raise NothingAskedError("Nothing to change yet", "Give a throttle, a dependency, partitions, a time or GPUs.")
    if context.overtaken:
        plan.allow_for_starts(plan.tasks, "is left as it is")
    return plan


def _plan(verb: str, context: ActionContext, fits: Callable[[Task], bool], wanted: str) -> Plan:
    tasks, others = split(context.targets, fits)
    if not tasks:
        raise InputError(f"{label(others)} is not {wanted}", f"Only a {wanted} job can be {_PAST[verb]}.")
    named = [task for task in others if task.id in context.named]
    return Plan(verb=verb, tasks=tasks, refusals=[f"{label(named)} is not {wanted}."] if named else [])


_PAST = {"hold": "held", "release": "released", "update": "changed"}


def _is_pending(task: Task) -> bool:
    return task.phase is Phase.PENDING and task.step is None


def _reshape(plan: Plan, context: ActionContext, intent: Update) -> None:
    asked = Change(partition=intent.partition, time_limit=intent.time_limit)
    changes: dict[str, Change] = {}
    for tasks in grouped(plan.tasks, lambda task: (task.job_id, task.time_limit, task.gpus)).values():
        change = asked | _fewer_gpus(tasks[0], intent.gpus) if intent.gpus else asked
        validate(plan, context, tasks[0], change, change.applied_to(tasks[0]))
        changes |= {task.id: change for task in tasks}

    def guarded(task: Task) -> Change:
        """Of these settings, Slurm lets only the time limit of a running task be changed."""
        placement = context.placements.get(task.id, control.Placement())
        return control.only_if_pending(changes[task.id], placement) if intent.time_limit else changes[task.id]

    for change, tasks in grouped(plan.tasks, guarded).items():
        plan.run(control.update(control.names(tasks), change), expect("changed", tasks, changes[tasks[0].id]))
        if change.excluded:  # back to the usual spelling, so that the guard works the next time too
            plan.run(control.update(control.names(tasks), Change(excluded=tuple(dict.fromkeys(change.excluded)))))
    whom = label(plan.tasks)
    if intent.partition:
        where = intent.partition.replace(",", " or ") + (
            ", whichever has room first" if "," in intent.partition else ""
        )
        plan.effects.append(f"Let {whom} start in {where}.")
    if intent.time_limit:
        plan.effects.append(f"Set the time limit of {whom} to {format_duration(intent.time_limit)}.")
        if any(intent.time_limit < (task.time_limit or math.inf) for task in plan.tasks):
            plan.warn("It will be stopped at that limit. Once it runs, only an administrator can raise it again.")
    if intent.gpus:
        plan.effects.append(f"Give {whom} {counted(intent.gpus, 'GPU')}.")
        plan.warn("Its script is not changed: it must use the GPUs that it gets, and its results may differ.")


def _fewer_gpus(task: Task, gpus: int) -> Change:
    if gpus >= task.gpus:
        raise InputError(f"{task.id} asks for {counted(task.gpus, 'GPU')}", "This can only lower that number.")
    if not (change := control.with_gpus(task, gpus)):
        raise InputError(
            f"Slurm cannot change {task.id} to {counted(gpus, 'GPU')} on {counted(task.node_count, 'node')}",
            "Submit it again with fewer.",
        )
    return change


def _throttle(plan: Plan, context: ActionContext, throttle: int) -> None:
    for job_id, tasks in grouped(plan.tasks, lambda task: task.job_id).items():
        if not tasks[0].spans:
            raise InputError(f"{job_id} is not an array, so it has no throttle")
        active = [task for task in context.tasks[job_id].values() if task.active]
        free = gpus_free(context, active)
        peak = min(throttle or len(active), len(active)) * tasks[0].gpus
        lowers = 0 < throttle <= (context.jobs[job_id].throttle or len(active))
        if free is not None and peak > max(free, 0) and not lowers:
            raise InputError(
                f"{job_id} could then hold {peak} GPUs, and your cap leaves it {max(free, 0)}",
                f"A throttle of {max(free // tasks[0].gpus, 1)} is the most that fits.",
            )
        plan.effects.append(
            f"Run {f'at most {throttle}' if throttle else 'any number'} of the tasks of {job_id} at a time. "
            "Those that are running carry on."
        )
        plan.run(control.set_throttle(job_id, throttle), Expectation("throttled", (job_id,), count=throttle))


def _depend(plan: Plan, context: ActionContext, added: Dependency, replace: bool) -> None:
    known = {task.leader_id for task in context.queue}
    for term in added.terms:
        if term.job_id and term.job_id not in known:  # Slurm would take it, and count it as met
            raise InputError(f"You have no job {term.job_id} in the queue", "A job can wait only for one that is.")
    if not added.terms and not replace:
        raise InputError("No dependency was given", "Write it like 812 or afterany:812.")
    for tasks in grouped(plan.tasks, lambda task: "" if replace else task.dependency).values():
        present = Dependency() if replace else kept_dependency(tasks)
        if present.terms and (present.any_of or added.any_of):
            raise InputError(
                f"{label(tasks)} waits for {present}, and Slurm cannot mix 'and' with 'or'",
                "Give the whole dependency, and replace the old one.",
            )
        change = Change(dependency=str(Dependency(present.terms + added.terms, added.any_of)))
        plan.effects.append(f"Make {label(tasks)} wait for {change.dependency or 'no other job'}.")
        plan.run(control.update(control.names(tasks), change), expect("changed", tasks, change))
