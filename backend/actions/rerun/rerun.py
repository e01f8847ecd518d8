"""Run tasks again: in place while the controller has them and the script stays the same, or else as a new job."""

from collections.abc import Mapping

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Requeue
from svigil.backend.actions.plan import Plan, expect, grouped, label, split
from svigil.backend.actions.rerun.changes import described
from svigil.backend.actions.rerun.dependents import (
    InexpressibleError,
    after_reruns,
    follow_reruns,
    kept_dependency,
    new_jobs_in,
)
from svigil.backend.actions.rerun.earlier_runs import (
    by_new_job,
    keep_logs,
    note_attempts,
    rivals_for_slurms_log,
    with_own_logs,
)
from svigil.backend.actions.rerun.environment import lost_variables
from svigil.backend.actions.rerun.in_place import requeue_in_place
from svigil.backend.actions.rerun.limits import (
    gpus_free,
    gpus_needed,
    longest_update,
    new_shape,
    over_cap,
    throttle_of,
    validate,
    within_cap,
)
from svigil.backend.actions.rerun.original_submission import Recipe
from svigil.backend.actions.rerun.resubmit import launch, only_one_job, request_for, with_dependency
from svigil.backend.actions.rerun.resume import resumed_recipes, script_task
from svigil.backend.actions.rerun.settings import with_arguments, with_settings
from svigil.backend.actions.rerun.suggestions import combined
from svigil.backend.actions.verbs.cancel import whole_jobs
from svigil.backend.errors import InputError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.text import listed
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.demand import limit_seconds
from svigil.backend.slurm.batch.dependencies import Dependency, Term
from svigil.backend.slurm.control import Change
from svigil.backend.slurm.queue.held_gpus import gpus_held

FROM_THE_TOP = (
    "The script starts from its top: without checkpoints, the work so far is lost and outputs are overwritten."
)


def rerun(plan: Plan, context: ActionContext, changes: Mapping[str, Change], intent: Requeue) -> None:
    """`changes` has an entry for each of the plan's tasks that is to run again."""
    tasks = [task for task in plan.tasks if task.id in changes]
    only_one_job(tasks, intent.arguments, intent.line)
    homes = _run_again(plan, context, tasks, changes, intent)
    for job_id in context.killed:
        homes |= _revive(plan, context, job_id, homes)
    follow_reruns(plan, context, homes)
    # Last, so that nothing is stopped unless its replacement is queued and what waits for it has been told.
    replaced = (task for task in tasks if task.active and homes[task.id] != task.leader_id)
    for new, same in grouped(replaced, lambda task: homes[task.id]).items():
        plan.run(control.cancel(whole_jobs(context, same)), expect("cancelled", same), needs=[new])
    if running := [task for task in tasks if task.phase is Phase.RUNNING]:
        is_told = all(task.id in context.checkpoints for task in running)
        plan.warnings.insert(0, f"This stops {label(running)}." + ("" if is_told else f" {FROM_THE_TOP}"))


def _run_again(
    plan: Plan, context: ActionContext, tasks: list[Task], changes: Mapping[str, Change], intent: Requeue
) -> dict[str, str]:
    """Gives the job that each task will run in."""
    whys = _whys_anew(plan, context, tasks, changes, intent)
    recipes: dict[str, Recipe] = {}
    for same in grouped((t for t in tasks if t.job_id in context.recipes), lambda task: task.leader_id).values():
        recipe = _amended(plan, context, same, intent)
        resumed = resumed_recipes(plan, context, same, recipe, intent.resume, {t.id for t in same if whys[t.id]})
        recipes |= {task.id: resumed.get(script_task(task), recipe) for task in same}
        whys |= {task_id: whys[task_id] or "since its command line changes" for task_id in resumed}
    of_het_jobs = {task.leader_id: whys[task.id] for task in tasks if task.component is not None and whys[task.id]}
    whys |= {task.id: of_het_jobs[task.leader_id] for task in tasks if task.leader_id in of_het_jobs}
    anew, in_place = split(tasks, lambda task: whys[task.id])
    for same in grouped(tasks, lambda t: (t.job_id, changes[t.id], t.time_limit, t.partition, whys[t.id])).values():
        _validate(plan, context, same[0], changes[same[0].id], anew=bool(whys[same[0].id]))
    free = None if intent.over_cap else gpus_free(context, tasks)
    if free is not None:
        if (needed := gpus_needed(context, in_place)) > max(free, gpus_held(in_place)):
            raise over_cap(context, needed, free)
        free -= needed

    homes = {task.id: task.leader_id for task in in_place}
    if in_place:
        requeue_in_place(plan, context, in_place, changes)
    for same in grouped(anew, lambda task: (task.leader_id, recipes[task.id].request.script)).values():
        throttle = throttle_of(context, same[0].job_id)
        if free is not None and same[0].component is None:
            throttle, free = within_cap(plan, context, same, throttle, free)
        elif free is not None:
            if (needed := sum(task.gpus for task in same)) > max(free, gpus_held(same)):
                raise over_cap(context, needed, free)
            free -= needed
        change = combined([changes[task.id] for task in same])
        new = _resubmit(plan, context, same, recipes[same[0].id], change, throttle, intent, whys[same[0].id])
        homes |= dict.fromkeys((task.id for task in same), new)
    return homes


def _amended(plan: Plan, context: ActionContext, tasks: list[Task], intent: Requeue) -> Recipe:
    recipe = context.recipes[tasks[0].job_id].amended(intent.edited, None, intent.line)
    recipe = with_arguments(plan, context, tasks, recipe, intent.arguments)
    return with_settings(plan, context, tasks, recipe, intent.settings)


def _validate(plan: Plan, context: ActionContext, task: Task, change: Change, *, anew: bool) -> None:
    if anew:
        validate(plan, context, task, change, new_shape(context, task, change))
        return
    shape = change.applied_to(task)
    submitted = limit_seconds(context.options(task.job_id).get("time", ""))
    longest, owner = context.limits.longest_time(shape)
    if not (change.time_limit or change.partition or change.qos) and (submitted or 0) <= longest < (
        task.time_limit or 0
    ):
        plan.warn(f"{task.id} has more time than {owner} allows. It can start again only if an operator gave it that.")
        shape = structs.replace(shape, time_limit=None)
    validate(plan, context, task, change, shape)


def _revive(plan: Plan, context: ActionContext, job_id: str, homes: Mapping[str, str]) -> dict[str, str]:
    """Run again what Slurm cancelled because these tasks had failed. What stands in its way stops nothing else."""
    tasks = [
        task
        for task in context.tasks[job_id].values()
        if task.phase is Phase.CANCELLED and not task.started and task.id not in homes
        if not context.lineage.is_follow_on(task) and not context.lineage.taken_over_by(task)
    ]
    rewrite = after_reruns(plan, context, homes)
    recipe = context.recipes[job_id]
    try:
        waits = {task.id: wait for task in tasks if (wait := rewrite(context.killed[job_id], task.index))}
        if not (tasks := [task for task in tasks if task.id in waits]):
            return {}
        if blockers := [name for wait in waits.values() for name in wait.blockers]:
            raise InexpressibleError(f"it also needs {listed(sorted(set(blockers)))}, which did not succeed")
        changes = {task_id: Change(dependency=str(wait.still_open())) for task_id, wait in waits.items()}
        if len(set(changes.values())) > 1:
            raise InexpressibleError("its tasks would have to wait for different jobs")
        if later := next((context.later_runs.of[task.id] for task in tasks if task.id in context.later_runs.of), None):
            raise InexpressibleError(f"it seems to have been submitted again, as {later.leader_id}")
        if any(_whys_anew(plan, context, tasks, changes, Requeue()).values()):
            if recipe.doubt or recipe.line_doubt:
                raise InexpressibleError("its command line is in doubt")
            if lost := lost_variables(context, tasks[0], recipe.request, None):
                raise InexpressibleError(f"its script reads {listed(lost)}, and what it had there is lost")
        revived = _run_again(plan, context, tasks, changes, Requeue(over_cap=True))
    except (InexpressibleError, InputError) as obstacle:
        why = obstacle.message if isinstance(obstacle, InputError) else obstacle
        plan.warn(f"Slurm cancelled {job_id} when this failed, and it is not brought back: {why}.")
        return {}
    plan.tasks = [*plan.tasks, *tasks]
    plan.note(f"{label(tasks)} comes back because Slurm cancelled it when the job that it waited for failed.")
    return revived


def _whys_anew(
    plan: Plan, context: ActionContext, tasks: list[Task], changes: Mapping[str, Change], intent: Requeue
) -> dict[str, str]:
    """By task id, why it needs a new job. That is empty for one that can run again under its own id."""
    whys = {task.id: _why_anew(context, task, changes[task.id], intent) for task in tasks}
    for task_id, rival in rivals_for_slurms_log(plan, context, tasks).items():
        whys[task_id] = whys[task_id] or f"since {rival.job_id} writes to the same log"
    return whys


def _why_anew(context: ActionContext, task: Task, change: Change, intent: Requeue) -> str:
    if intent.edited and context.is_edited(task):
        return "with the edited script"
    if intent.settings:
        return f"with {' '.join(f'{name}={value}' for name, value in intent.settings.items())}"
    if intent.environment:
        return "in another environment"
    if intent.new:
        return "as you asked"
    if not task.queued:
        return "since Slurm has forgotten it"
    if intent.arguments is not None or intent.line is not None:
        return "with those arguments"
    if not task.requeueable:
        return "since Slurm may not requeue it"
    if change.dependency is not None:  # it is being revived
        return "since it never ran" if task.spans or "<" in change.dependency else ""
    if not task.started or (context.lineage.is_follow_on(task) and task.phase is Phase.CANCELLED):
        return "since it never ran"
    # In place it would keep SLURM_MEM_PER_GPU beside the new SLURM_MEM_PER_NODE, which is fatal to each srun.
    if change.memory and "mem-per-gpu" in context.options(task.job_id):
        return "since its memory is set for each GPU"
    is_unrecorded = not context.site.features.has_submit_line and task.job_id in context.recipes
    if change.memory and task.gpus and is_unrecorded and context.recipes[task.job_id].line_doubt:
        return "since its memory may be set for each GPU"
    if change.time_limit and change.time_limit > longest_update(context, change.partition or task.partition)[0]:
        return "since Slurm would not give the old one that much time"
    if change and context.limits.objections(change.applied_to(task)) and not new_shape(context, task, change).partition:
        return "for which the site chooses the partition"
    return ""


def _resubmit(
    plan: Plan,
    context: ActionContext,
    tasks: list[Task],
    recipe: Recipe,
    change: Change,
    throttle: int | None,
    intent: Requeue,
    why: str,
) -> str:
    request = request_for(context, recipe, tasks, change, throttle)
    if change.dependency is not None:
        request = with_dependency(request, change.dependency)
    elif any(task.active for task in tasks):
        request = with_dependency(request, str(_takeover(tasks, recipe)))
    request = with_own_logs(plan, context, tasks, request)
    pace = f", {throttle} at a time" if throttle and throttle < len(tasks) else ""
    plan.effects.append(f"Submit {label(tasks)} as a new job, {why}{described(change, *tasks)}{pace}.")
    ids = {task.id for task in tasks}
    first = tasks[0].job_id
    if throttle and any(task.active and task.id not in ids for task in context.tasks[first].values()):
        plan.notes.append(f"The new job has a throttle of its own, so its tasks run beside the rest of {first}.")
    if old := [task for task in tasks if task.active]:
        plan.effects.append(f"Then cancel the old {label(old)}.")
    kept = keep_logs(plan, context, by_new_job(context, tasks, request), may_move=False)
    if kept:
        note_attempts(plan, context, tasks, {})
    needs = [kept, *new_jobs_in(plan, change.dependency)]
    new = launch(plan, context, tasks, recipe, request, environment=intent.environment, needs=needs)
    if not (shape := new_shape(context, tasks[0], change)).partition:
        plan.routed[new] = shape
    return new


def _takeover(tasks: list[Task], recipe: Recipe) -> Dependency:
    """A replacement waits for what its tasks wait for, and for their end, since both would write the same files."""
    waiting = [task for task in tasks if task.phase is Phase.PENDING]
    if waiting:
        kept = kept_dependency(waiting)
    elif "singleton" in recipe.options.get("dependency", ""):
        kept = Dependency((Term("singleton"),))
    else:
        kept = Dependency()
    ends = dict.fromkeys(Term("afterany", task.leader_id, task.index) for task in tasks if task.phase is Phase.RUNNING)
    return kept if kept.any_of else Dependency((*kept.terms, *ends))
