"""Run tasks again: in place while the controller has them and the script stays the same, or else as a new job."""

import math
from collections.abc import Callable, Iterable, Mapping

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Requeue
from svigil.backend.actions.plan import AwaitStop, Plan, expect, grouped, label, split
from svigil.backend.actions.rerun.dependents import follow_reruns, kept_dependency
from svigil.backend.actions.rerun.earlier_runs import keep_logs, logging_steps, note_attempts
from svigil.backend.actions.rerun.limits import (
    gpus_free,
    gpus_held,
    gpus_needed,
    over_cap,
    throttle_of,
    validate,
    within_cap,
)
from svigil.backend.actions.rerun.recipes import Recipe
from svigil.backend.actions.rerun.resubmit import launch, logs_collide, only_one_job, origin_of, request_for
from svigil.backend.actions.rerun.suggestions import combined
from svigil.backend.actions.verbs.cancel import whole_jobs
from svigil.backend.history.attempts import names_job
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.text import listed
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.dependencies import Dependency, Term
from svigil.backend.slurm.control import Change

FROM_THE_TOP = (
    "The script starts from its top: without checkpoints, the work so far is lost and outputs are overwritten."
)


def rerun(plan: Plan, context: ActionContext, changes: Mapping[str, Change], intent: Requeue) -> None:
    """`changes` has an entry for each of the plan's tasks that is to run again."""
    tasks = [task for task in plan.tasks if task.id in changes]
    only_one_job(tasks, intent.arguments, intent.line)
    for same in grouped(tasks, lambda task: (task.job_id, changes[task.id], task.time_limit)).values():
        validate(context, same[0], changes[same[0].id])
    anew, in_place = split(tasks, lambda task: _why_anew(context, task, changes[task.id], intent))
    free = None if intent.over_cap else gpus_free(context, tasks)
    if free is not None:
        if (needed := gpus_needed(context, in_place)) > max(free, gpus_held(in_place)):
            raise over_cap(context, needed, free)
        free -= needed

    homes = {task.id: task.leader_id for task in in_place}
    if in_place:
        _requeue(plan, context, in_place, changes)
    for same in grouped(anew, lambda task: task.job_id).values():
        throttle = throttle_of(context, same[0].job_id)
        if free is not None:
            throttle, free = within_cap(plan, context, same, throttle, free)
        new = _resubmit(plan, context, same, combined([changes[task.id] for task in same]), throttle, intent)
        homes |= dict.fromkeys((task.id for task in same), new)
    follow_reruns(plan, context, homes)
    # Last, so that nothing is stopped unless its replacement is queued and what waits for it has been told.
    for new, replaced in grouped((task for task in anew if task.active), lambda task: homes[task.id]).items():
        plan.run(control.cancel(control.names(replaced)), expect("cancelled", replaced), needs=[new])
    if running := [task for task in tasks if task.phase is Phase.RUNNING]:
        plan.warnings.insert(0, f"This stops {label(running)}. {FROM_THE_TOP}")


def described(change: Change, *tasks: Task) -> str:
    """`, with 8G of memory (was 4G)`, or nothing."""

    def was(values: Iterable[float | None], spell: Callable[[float], str]) -> str:
        known = sorted({value for value in values if value})
        return f" (was {' to '.join(dict.fromkeys(map(spell, (known[0], known[-1]))))})" if known else ""

    parts = []
    if change.memory:
        had = was((task.memory and task.memory / task.node_count for task in tasks), format_size)
        each = " a node" if any(task.node_count > 1 for task in tasks) else ""
        parts.append(f"with {format_size(change.memory)} of memory{each}{had}")
    if change.time_limit:
        had = was((task.time_limit for task in tasks), format_duration)
        parts.append(f"with a limit of {format_duration(60 * control.minutes(change.time_limit))}{had}")
    if change.partition:
        parts.append(f"in {change.partition}")
    if change.excluded:
        parts.append(f"not on {listed(change.excluded)}")
    return "".join(f", {part}" for part in parts)


def shortens(change: Change, task: Task) -> bool:
    return bool(change.time_limit and change.time_limit < (task.time_limit or math.inf))


def _why_anew(context: ActionContext, task: Task, change: Change, intent: Requeue) -> str:
    if intent.edited and context.is_edited(task):
        return "with the edited script"
    if not task.queued:
        return "since Slurm has forgotten it"
    if intent.arguments is not None or intent.line is not None:
        return "with those arguments"
    if not task.requeueable:
        return "since Slurm may not requeue it"
    if not task.started or (context.lineage.is_follow_on(task) and task.phase is Phase.CANCELLED):
        return "since it never ran"
    # In place it would keep SLURM_MEM_PER_GPU beside the new SLURM_MEM_PER_NODE, which is fatal to each srun.
    if change.memory and "mem-per-gpu" in context.options(task.job_id):
        return "since its memory is set for each GPU"
    return ""


def _requeue(plan: Plan, context: ActionContext, tasks: list[Task], changes: Mapping[str, Change]) -> None:
    def complete(task: Task) -> Change:
        change = changes[task.id]
        had = context.placements.get(task.id, control.Placement()).excluded
        return structs.replace(change, excluded=change.excluded and tuple(dict.fromkeys(had + change.excluded)))

    ids = whole_jobs(context, tasks)
    by_change = grouped(tasks, complete)
    for change, same in by_change.items():
        plan.effects.append(f"Run {label(same)} again under the same id{described(change, *same)}.")
        if change:
            plan.trials += [(own[0], change) for own in grouped(same, lambda task: task.job_id).values()]
    expected = grouped(tasks, lambda task: (complete(task), task.restarts)).items()
    plan.run(control.requeue_held(ids), *(expect("requeued", same, change, n) for (change, n), same in expected))
    requeued = plan.steps[-1].name
    if running := tuple(task.id for task in tasks if task.phase is Phase.RUNNING):
        plan.steps.append(AwaitStop(control.still_stopping(task.job_id for task in tasks), running))
    kept = keep_logs(plan, context, tasks + logging_steps(context, tasks), may_move=True)
    for change, same in by_change.items():
        # Were the requeue to fail, a lower limit would fall on the running job, and could not be undone.
        is_risky = any(task.phase is Phase.RUNNING and shortens(change, task) for task in same)
        plan.run(control.update(control.names(same), change, start_now=True), needs=[requeued] if is_risky else [])
    plan.run(control.release(ids), needs=[kept] if kept else [])
    for job_id in sorted({task.job_id for task in tasks}):
        if throttle_of(context, job_id) and context.jobs[job_id].tally.get(Phase.PENDING):
            plan.notes.append(f"Slurm starts requeued tasks after those of {job_id} that are waiting now.")
    note_attempts(plan, context, tasks, {task.id: complete(task) for task in tasks})


def _resubmit(
    plan: Plan, context: ActionContext, tasks: list[Task], change: Change, throttle: int | None, intent: Requeue
) -> str:
    recipe = context.recipes[tasks[0].job_id].amended(intent.edited, intent.arguments, intent.line)
    request = request_for(context, recipe, tasks, change, throttle)
    if any(task.active for task in tasks):
        options = request.options | {"dependency": str(_takeover(tasks, recipe))}
        request = structs.replace(request, options={k: v for k, v in options.items() if v or k != "dependency"})
    pace = f", {throttle} at a time" if throttle and throttle < len(tasks) else ""
    why = _why_anew(context, tasks[0], change, intent)
    plan.effects.append(f"Submit {label(tasks)} as a new job, {why}{described(change, *tasks)}{pace}.")
    ids = {task.id for task in tasks}
    first = tasks[0].job_id
    if throttle and any(task.active and task.id not in ids for task in context.tasks[first].values()):
        plan.notes.append(f"The new job has a throttle of its own, so its tasks run beside the rest of {first}.")
    if old := [task for task in tasks if task.active]:
        plan.effects.append(f"Then cancel the old {label(old)}.")
    writers = [
        step for step in logging_steps(context, tasks) if not all(names_job(path, step) for path in step.log_paths)
    ]
    if logs_collide(recipe):
        writers = tasks + writers
        note_attempts(plan, context, tasks, {})
    kept = keep_logs(plan, context, writers, may_move=False)
    return launch(plan, recipe, request, origin_of(context, tasks), needs=kept)


def _takeover(tasks: list[Task], recipe: Recipe) -> Dependency:
    """A replacement waits for what its tasks wait for, and for their end, since both would write the same files."""
    waiting = [task for task in tasks if task.phase is Phase.PENDING]
    if waiting:
        kept = kept_dependency(waiting)
    elif "singleton" in recipe.options.get("dependency", ""):
        kept = Dependency((Term("singleton"),))
    else:
        kept = Dependency()
    ends = (Term("afterany", task.job_id, task.index) for task in tasks if task.phase is Phase.RUNNING)
    return kept if kept.any_of else Dependency((*kept.terms, *ends))
