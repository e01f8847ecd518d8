"""More time for a job. Slurm lets its owner raise the limit only while it waits, so there are three other ways."""

import posixpath
import shlex

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Extend, Intent, Requeue, Resume
from svigil.backend.actions.plan import Expectation, Plan, expect, grouped, label, split
from svigil.backend.actions.rerun.dependents import follow_continuations
from svigil.backend.actions.rerun.earlier_runs import by_new_job, logs_to_keep
from svigil.backend.actions.rerun.limits import gpus_free, longest_update, new_shape, throttle_of, validate
from svigil.backend.actions.rerun.original_submission import Recipe
from svigil.backend.actions.rerun.rerun import FROM_THE_TOP, rerun
from svigil.backend.actions.rerun.resubmit import launch, logs_collide, only_one_job, request_for
from svigil.backend.actions.rerun.resume import resumed_recipes, script_task
from svigil.backend.actions.rerun.settings import with_arguments
from svigil.backend.actions.rerun.suggestions import enough_time
from svigil.backend.actions.verbs.cancel import with_all_components
from svigil.backend.errors import InputError
from svigil.backend.history.journal import Entry
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.limits import Shape
from svigil.backend.model.text import plain
from svigil.backend.model.units import MINUTE, format_duration
from svigil.backend.slurm import control
from svigil.backend.slurm.batch import injected_lines
from svigil.backend.slurm.batch.dependencies import Dependency, Term
from svigil.backend.slurm.control import Change

LETTER = "A request for the administrators"
UPDATES_PER_STEP = 40  # so that a step ends in time where Slurm allows only two requests a second


def plan_extend(context: ActionContext, intent: Extend) -> Plan:
    plan = Plan(verb="extend")
    if intent.environment and intent.how not in ("follow-on", "restart"):
        raise InputError("Only a new job can have another environment", "Add --follow-on or --restart.")
    if (intent.arguments is not None or intent.resume) and intent.how not in ("follow-on", "restart"):
        raise InputError("Only a job that starts again can have another command line", "Add --follow-on or --restart.")
    limits = _new_limits(plan, context, intent)
    running, pending = split(plan.tasks, lambda task: task.phase is Phase.RUNNING)
    if intent.how in ("follow-on", "restart") and (interactive := [task for task in plan.tasks if not task.batch]):
        raise InputError(f"{label(interactive)} is an interactive job, which has no script to run again")
    if intent.how == "request":
        plan.effects.append("Nothing is changed. Send this to the cluster's administrators.")
        plan.documents[LETTER] = _letter(context, plan.tasks, limits)
    elif intent.how == "follow-on":
        _follow(plan, context, limits, intent)
    elif intent.how == "restart":
        _raise(plan, context, pending, limits)
        changes = {task.id: Change(time_limit=limits[task.id]) for task in running}
        rerun(
            plan,
            context,
            changes,
            Requeue(arguments=intent.arguments, line=intent.line, environment=intent.environment, resume=intent.resume),
        )
    else:
        _raise(plan, context, plan.tasks, limits)
        if running:
            plan.notes.append("Slurm lets only its operators extend a running job. If it refuses, nothing changes.")
    return plan


def denied(intent: Intent, plan: Plan, entry: Entry) -> list[Task]:
    """The running tasks whose limit Slurm would not raise."""
    is_denied = entry.denied and isinstance(intent, Extend) and intent.how == "in-place"
    return [task for task in plan.tasks if is_denied and task.phase is Phase.RUNNING]


def extendable(context: ActionContext) -> list[Task]:
    """The targets that have a limit to raise. A step's is that of its job."""
    tasks = (context.tasks[task.job_id][task.index] for task in context.targets)
    return list({task.id: task for task in tasks if task.active and task.time_limit}.values())


def forecast_limit(context: ActionContext) -> float | None:
    return max(filter(None, (enough_time(context, task) for task in extendable(context))), default=None)


def _new_limits(plan: Plan, context: ActionContext, intent: Extend) -> dict[str, float]:
    """Always absolute, and always above the present one."""
    tasks = extendable(context)
    if intent.how in ("follow-on", "restart"):
        tasks = with_all_components(context, tasks)
    if not tasks:
        if any(task.active for task in context.targets):
            raise InputError(f"{label(context.targets)} has no time limit")
        raise InputError(f"{label(context.targets)} is over", "`svigil requeue --time` runs it again for longer.")
    to = intent.to or (None if intent.by else forecast_limit(context))
    if not to and not intent.by:
        raise InputError("No forecast says how much more time it needs", "Give a time, as in --by 30m.")
    limits: dict[str, float] = {
        t.id: MINUTE * control.minutes(to or (t.time_limit or 0) + (intent.by or 0)) for t in tasks
    }
    plan.tasks, enough = split(tasks, lambda task: limits[task.id] > (task.time_limit or 0))
    if enough:
        has = f"{label(enough)} already has {format_duration(enough[0].time_limit or 0)}"
        if not plan.tasks:
            raise InputError(f"{has}, so {format_duration(to or 0)} is no extension", "svigil never lowers a limit.")
        plan.notes.append(f"{has}, and keeps it.")
    if over := [task for task in context.targets if task.id in context.named and not task.active]:
        plan.refusals.append(f"{label(over)} is over.")
    return limits


def _raise(plan: Plan, context: ActionContext, tasks: list[Task], limits: dict[str, float]) -> None:
    for (limit, had, _), same in grouped(tasks, lambda t: (limits[t.id], t.time_limit, t.phase)).items():
        change = Change(time_limit=limit)
        for task, *_ in grouped(same, lambda task: (task.job_id, task.partition)).values():
            _validate_raise(plan, context, task, limit)
        plan.effects.append(
            f"Raise the limit of {label(same)} from {format_duration(had or 0)} to {format_duration(limit)}."
        )
        plan.run(control.update(control.names(same), change), expect("changed", same, change))


def _validate_raise(plan: Plan, context: ActionContext, task: Task, limit: float) -> None:
    change = Change(time_limit=limit)
    hint = "A follow-on can go on beyond that (--follow-on)."
    longest, partition = longest_update(context, task.partition)
    if limit > longest:
        raise InputError(
            f"A limit of {format_duration(limit)} for {task.id} is more than partition {partition} allows: "
            f"{format_duration(longest)}",
            hint,
        )
    # A running task is past the checks that could keep it from starting.
    validate(plan, context, task, change, change.applied_to(task) if task.phase is Phase.PENDING else Shape(), hint)


def _follow(plan: Plan, context: ActionContext, limits: dict[str, float], intent: Extend) -> None:
    continuing, plan.tasks = split(plan.tasks, lambda task: context.reading(task).continues)
    if continuing:
        plan.refusals.append(f"{label(continuing)} goes on by itself after its limit, so a follow-on would run twice.")
    followed, plan.tasks = split(plan.tasks, context.lineage.follow_ons)
    if followed:
        last = label(context.lineage.follow_ons(task)[-1] for task in followed)
        plan.refusals.append(f"{label(followed)} already has the follow-on {last}: extend that.")
    if not plan.tasks:
        raise InputError(" ".join(plan.refusals))
    only_one_job(plan.tasks, intent.arguments, intent.line)
    homes: dict[str, str] = {}
    resume = None if intent.from_zero else intent.resume or Resume(is_required=False)
    recipes: dict[str, Recipe] = {}
    for tasks in grouped(plan.tasks, lambda task: task.leader_id).values():
        recipe = context.recipes[tasks[0].job_id].amended(False, None, intent.line)
        recipe = with_arguments(plan, context, tasks, recipe, intent.arguments)
        resumed = resumed_recipes(plan, context, tasks, recipe, resume, {task.id for task in tasks})
        recipes |= {task.id: resumed.get(script_task(task), recipe) for task in tasks}
    for tasks in grouped(plan.tasks, lambda task: (task.leader_id, recipes[task.id].request.script)).values():
        extra = max(limits[task.id] - (task.time_limit or 0) for task in tasks)
        new = _submit_follow_on(plan, context, tasks, recipes[tasks[0].id], extra, intent)
        homes |= dict.fromkeys((task.id for task in tasks), new)
    follow_continuations(plan, context, homes)
    plan.notes.insert(0, "After any other end, a guard stops it before your script. svigil need not be running.")


def _submit_follow_on(
    plan: Plan, context: ActionContext, tasks: list[Task], recipe: Recipe, extra: float, intent: Extend
) -> str:
    task = tasks[0]
    change = Change(time_limit=extra)
    for own in {own.job_id: own for own in tasks}.values():
        validate(plan, context, own, change, new_shape(context, own, change))
    is_array = len(tasks) > 1 and task.component is None
    request = request_for(context, recipe, tasks, change, throttle_of(context, task.job_id))
    whole = (Term("afterany", task.job_id),)
    waits = _would_pass_cap(context, tasks)

    def after(own: Task) -> str:
        return str(Dependency((Term("afternotok", own.leader_id, own.index), *(whole if waits else ()))))

    # An array is submitted with one dependency. Until each task has its own, the guard alone decides.
    options = {"dependency": str(Dependency(whole)) if is_array else after(task), "kill-on-invalid-dep": "yes"}
    if logs_collide(recipe):
        options["open-mode"] = "append"
    request = structs.replace(request, options=request.options | options)
    overwrites = [
        each for each in by_new_job(context, tasks, request) if each.path not in (each.task.stdout, each.task.stderr)
    ]
    logs = logs_to_keep(plan, context, overwrites)
    copies = dict.fromkeys((each.task.index, *logs[each.path][:2]) for each in overwrites if each.path in logs)
    if copies:
        plan.note(f"When it starts, the follow-on keeps the old log as {posixpath.basename(next(iter(copies))[2])}.")
    prelude = injected_lines.log_copies(copies)
    new = launch(plan, context, tasks, recipe, request, environment=intent.environment, follows=True, prelude=prelude)
    if not (shape := new_shape(context, task, change)).partition:
        plan.routed[new] = shape
    if is_array:
        plan.expectations.pop()  # said again below, task by task
        for first in range(0, len(tasks), UPDATES_PER_STEP):
            some = tasks[first : first + UPDATES_PER_STEP]
            waiting = {f"{new}_{each.index}": Change(dependency=after(each)) for each in some}
            argv, stdin = control.batch(control.update([name], wanted) for name, wanted in waiting.items())
            expected = (Expectation("submitted", (name,), wanted, new_jobs=(new,)) for name, wanted in waiting.items())
            plan.run(argv, *expected, stdin=stdin, needs=[new])
    had = task.time_limit or 0
    more = format_duration(extra)
    plan.effects.append(
        f"If {label(tasks)} times out at {format_duration(had)}, continue it in a new job with a limit of {more}: "
        f"{format_duration(had + extra)} in all."
    )
    if any(script_task(own) not in context.checkpoints for own in tasks):
        plan.warn(f"{FROM_THE_TOP} The follow-on has just the extra {more}; --restart gives one run all the time.")
    if waits:
        plan.notes.append(f"To stay within your GPU cap, the follow-on also waits for the rest of {task.job_id}.")
    return new


def _would_pass_cap(context: ActionContext, tasks: list[Task]) -> bool:
    """A follow-on takes the place of its task, unless the array's next task takes that place too."""
    active = [task for task in context.tasks[tasks[0].job_id].values() if task.active]
    free = gpus_free(context, active)
    at_once = throttle_of(context, tasks[0].job_id) or len(active)
    peak = min(len(active), at_once + min(at_once, len(tasks)))
    return free is not None and len(active) > at_once and tasks[0].gpus * peak > free


def _letter(context: ActionContext, tasks: list[Task], limits: dict[str, float]) -> str:
    lines = [f"Subject: More time for job {label(tasks)} on {context.site.name}", "", "Hello,", ""]
    commands = []
    for limit, same in grouped(tasks, lambda task: limits[task.id]).items():
        task = max(same, key=lambda own: own.elapsed(context.now))
        progress = context.reading(task).progress
        used = format_duration(task.elapsed(context.now))
        done = f" and is {progress.fraction:.0%} done" if progress and progress.fraction else ""
        lines.append(
            f"Could you raise the time limit of {', '.join(control.names(same))} ({plain(task.name)}, partition "
            f"{task.partition}) from {format_duration(task.time_limit or 0)} to {format_duration(limit)}? "
            f"It has run for {used}{done}."
        )
        commands.append(f"    {shlex.join(control.update(control.names(same), Change(time_limit=limit)))}")
    return "\n".join([*lines, "", *commands, "", "Thank you,", context.user])
