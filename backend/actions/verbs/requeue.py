"""Requeue: which tasks are meant, and what changes for each."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Requeue
from svigil.backend.actions.plan import Doubt, Plan, grouped, label, split
from svigil.backend.actions.rerun.changes import shortens
from svigil.backend.actions.rerun.managers import mind_managers
from svigil.backend.actions.rerun.original_submission import Recipe, script_job
from svigil.backend.actions.rerun.rerun import rerun
from svigil.backend.actions.rerun.run_anyway import plan_run_anyway
from svigil.backend.actions.rerun.step_job import rerun_step
from svigil.backend.actions.rerun.suggestions import WHY, combined, suggest, without
from svigil.backend.actions.verbs.cancel import with_all_components
from svigil.backend.errors import InputError
from svigil.backend.model.ids import component_of
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.model.verdict import Outcome
from svigil.backend.slurm.control import Change

_FINISHED = (Outcome.SUCCEEDED, Outcome.DOUBTFUL, Outcome.UNCHECKED)


def plan_requeue(context: ActionContext, intent: Requeue) -> Plan:
    if anyway := plan_run_anyway(context, intent, candidates(context, intent)):
        return anyway
    plan = Plan(verb="requeue")
    if rewritten := _rewritten(plan, context, intent):
        context = structs.replace(context, recipes={**context.recipes, **rewritten})
        intent = structs.replace(intent, edited=True)
    plan.tasks = chosen(context, intent, plan)
    steps, tasks = split(plan.tasks, lambda task: task.step is not None)
    suggested = suggestions(context, plan.tasks, intent)
    _mind_later_runs(plan, context, tasks, again=intent.again)
    _offer_edits(plan, context, tasks, intent)
    rerun(plan, context, {task.id: suggested[task.id] | intent.change for task in tasks}, intent)
    for step in steps:
        rerun_step(plan, context, step, suggested[step.id] | intent.change, intent)
    given = combined(list(suggested.values()))
    for field in (field for field in WHY if getattr(given, field) and getattr(intent.change, field) is None):
        affected = label(task for task in plan.tasks if getattr(suggested[task.id], field))
        plan.notes.append(f"The change for {affected} is svigil's suggestion, {WHY[field]}.")
    limit = intent.change.time_limit
    memory = intent.change.memory
    if limit and (shortened := [task for task in tasks if shortens(intent.change, task)]):
        plan.warnings.append(f"This lowers the limit of {label(shortened)} to {format_duration(limit)}.")
    if memory and (shrunk := [task for task in tasks if memory * task.node_count < (task.memory or 0)]):
        plan.warnings.append(f"This lowers the memory of {label(shrunk)} to {format_size(memory)}.")
    mind_managers(plan, context, tasks, intent)
    if finished := [task for task in tasks if context.verdict(task).outcome in _FINISHED]:
        plan.warnings.append(f"{label(finished)} has finished, and its outputs may be overwritten.")
    _mind_remedies(plan, context, intent)
    return plan


def _mind_remedies(plan: Plan, context: ActionContext, intent: Requeue) -> None:
    """Warn where a task needs a change that this plan does not make."""

    def lacking(task: Task) -> str:
        verdict = context.verdict(task)
        change = verdict.remedy and verdict.remedy.change
        if not verdict.problem or intent.environment or intent.settings or (intent.edited and context.is_edited(task)):
            return ""
        if change == "edit" and intent.change == Change():
            unless = "unless you have mended its code, input or environment"
            return f"with nothing changed in its script, so {unless}, expect the same end ({verdict.problem.title})"
        return "without the environment that it lacked. --env current gives it yours" if change == "environment" else ""

    for why, same in grouped(plan.tasks, lacking).items():
        plan.warnings += [f"{label(same)} runs again {why}."] if why else []


def suggestions(context: ActionContext, tasks: list[Task], intent: Requeue) -> dict[str, Change]:
    """By task id. Tasks with the same cause get the same change, so that a thousand take a few commands."""
    own = {task.id: without(suggest(context, task, intent.change), intent.declined) for task in tasks}
    alike = grouped(tasks, lambda t: (t.job_id, t.partition, *(not getattr(own[t.id], field) for field in WHY)))
    shared = ((same, combined([own[task.id] for task in same])) for same in alike.values())
    return {task.id: change for same, change in shared for task in same}


def candidates(context: ActionContext, intent: Requeue) -> list[Task]:
    """The named targets, and those that had failed when the user looked."""

    def is_meant(task: Task) -> bool:
        verdict = context.verdict(task)
        # One that another job has taken over is a candidate too, so that the plan can say why it is left.
        was_failure = verdict.outcome is Outcome.CONTINUED and verdict.problem and verdict.problem.cause != "cancelled"
        has_failed = (verdict.outcome is Outcome.FAILED or bool(was_failure)) and not context.was_active(task)
        return has_failed or (task.id in context.named and not intent.failed_only)

    return with_all_components(context, [task for task in context.targets if is_meant(task)])


def chosen(context: ActionContext, intent: Requeue, plan: Plan) -> list[Task]:
    """The targets that are to run again. The plan is told about the others."""

    def objection(task: Task) -> str:
        if not intent.again and (known := _known_rerun(context, task)):
            return known
        if not task.batch and task.step is None:
            return "is an interactive job, which has no script"
        is_replaced = intent.new or intent.environment or intent.settings or (intent.edited and context.is_edited(task))
        if task.phase is Phase.PENDING and not is_replaced:
            return "is held: release it instead" if task.held else "is pending already"
        if task.step is not None and task.active:
            return "is still running"
        if context.verdict(task).outcome in _FINISHED and context.was_active(task):
            return "has finished meanwhile"
        return ""

    verdicts = grouped(candidates(context, intent), objection)
    tasks = verdicts.pop("", [])
    for why, same in verdicts.items():
        is_named = any(task.id in context.named for task in same) and not intent.failed_only
        (plan.refusals if is_named else plan.notes).append(f"{label(same)} {why}.")
    ids = {task.id for task in tasks}
    tasks = [task for task in tasks if task.step is None or task.parent_id not in ids]  # its job reruns it anyway
    if intent.siblings and intent.edited:
        tasks += [task for task in siblings(context) if task.id not in ids]
    if not tasks:
        raise _nothing(context, plan)
    plan.notes += _uncertain(context, [task for task in context.targets if task.id not in ids])
    return tasks


def _uncertain(context: ActionContext, left: list[Task]) -> Iterator[str]:
    """Yield a sentence for the tasks that are left alone though they are not known to have succeeded."""
    by_outcome = grouped(left, lambda task: context.verdict(task).outcome)
    for title, same in grouped(by_outcome.get(Outcome.DOUBTFUL, ()), lambda task: _title(context, task)).items():
        yield f"Left as doubtful, unless you name it: {label(same)} ({title})."
    if unchecked := [task for task in by_outcome.get(Outcome.UNCHECKED, ()) if not context.was_active(task)]:
        yield f"{label(unchecked)} exited with 0, and svigil has yet to read the logs."


def _title(context: ActionContext, task: Task) -> str:
    return problem.title if (problem := context.verdict(task).problem) else ""


def _known_rerun(context: ActionContext, task: Task) -> str:
    """Say which job has taken over from the task, where svigil or the task itself submitted that."""
    if later := context.lineage.successor(task):
        if later.active:
            return f"already runs again as {later.leader_id}"
        return f"has been rerun as {later.leader_id}: `svigil requeue {later.leader_id}` runs that again"
    if (child := context.lineage.taken_over_by(task)) and child not in context.jobs:
        return f"has been rerun as {child}, of which Slurm shows no record"
    next_leg = context.reading(task).successor
    if next_leg and any(other.job_id == next_leg and other.active for other in context.queue):
        return f"has submitted itself again, as {next_leg}"
    return ""


def _mind_later_runs(plan: Plan, context: ActionContext, tasks: list[Task], *, again: bool) -> None:
    """Name each job that does the same work as one of the tasks, and that was submitted after it had ended."""
    later = context.later_runs
    sentences = [
        f"{label(same)} seems to have been rerun already: {job_id} was submitted after it had ended, with the same "
        f"script, folder and arguments, and is {later.of[same[0].id].phase}."
        for job_id, same in grouped((t for t in tasks if t.id in later.of), lambda t: later.of[t.id].leader_id).items()
    ]
    if later.unknown and (forgotten := [task for task in tasks if not task.queued]):
        sentences.append(f"Slurm cannot say whether {label(forgotten)} has been rerun already: {later.unknown}.")
    for sentence in sentences:
        if again:
            plan.warn(sentence)
        else:
            plan.doubts.append(Doubt(f"{sentence} --again runs it all the same.", "--again"))
    for known, same in grouped(tasks, lambda task: _known_rerun(context, task)).items():
        if known:
            plan.warn(f"{label(same)} {known}.")


def siblings(context: ActionContext) -> list[Task]:
    """The tasks that have yet to start, of the arrays whose script has been edited."""
    return waiting_tasks(context, (job_id for job_id, recipe in context.recipes.items() if recipe.edited))


def waiting_tasks(context: ActionContext, job_ids: Iterable[str]) -> list[Task]:
    tasks = (task for job_id in job_ids for task in context.tasks[job_id].values() if task.spans)
    return [task for task in tasks if task.phase is Phase.PENDING and not task.held]


def _rewritten(plan: Plan, context: ActionContext, intent: Requeue) -> dict[str, Recipe]:
    """The recipes whose scripts the user has edited for this plan. Such a script stems from no file."""
    rewritten = {}
    for job_id, recipe in context.recipes.items():
        script = intent.scripts.get(script_job(job_id))
        if script is None or script == recipe.request.script:
            continue
        if not script.startswith("#!"):
            raise InputError("A script has to begin with a line such as #!/bin/bash")
        if source := recipe.submission.source:
            plan.note(f"Your edit is for the new job only: {source} stays as it is.")
        submission = structs.replace(recipe.submission, source=None)
        rewritten[job_id] = structs.replace(recipe, edited=script, submission=submission)
    return rewritten


def _offer_edits(plan: Plan, context: ActionContext, tasks: list[Task], intent: Requeue) -> None:
    ids = {task.id for task in tasks}
    job_ids = {task.job_id for task in tasks}
    edited = {
        job_id: recipe
        for job_id, recipe in context.recipes.items()
        if job_id in job_ids and recipe.edited and not component_of(job_id)
    }
    if intent.edited and not edited:
        plan.notes.append("The script has not been edited since it was submitted.")
    for job_id, recipe in edited.items():
        name = recipe.request.name
        if recipe.request.script:
            plan.documents[f"{name} since {job_id} was submitted"] = recipe.difference
        if not intent.edited:
            plan.warnings.append(f"{name} has been edited, and this runs the old one. --edited runs the new one.")
        elif not intent.siblings and (
            waiting := [t for t in siblings(context) if t.job_id == job_id and t.id not in ids]
        ):
            plan.warnings.append(f"{label(waiting)} will still run the old {name}. --siblings replaces those too.")


def _nothing(context: ActionContext, plan: Plan) -> InputError:
    if reasons := plan.refusals + plan.notes:
        if any(_known_rerun(context, task) for task in context.targets):
            return InputError(" ".join(reasons), "--again runs it all the same.", option="--again")
        return InputError(" ".join(reasons))
    task = context.targets[0]
    job = context.jobs[task.job_id]
    hint = ""
    if step := next((step for step in job.steps if context.verdict(step).outcome is Outcome.FAILED), None):
        hint = f"To rerun its failed step, name it: {step.id}."
    elif job.is_array:
        hint = f"To rerun other tasks, name them, as in {task.id}."
    return InputError(
        f"Nothing in {label(context.targets)} has failed",
        " ".join([*_uncertain(context, context.targets), hint]).strip(),
    )
