"""What a plan has to say about the rerun of a workflow's head, of one of its jobs, or of a pilot."""

import re
from collections.abc import Sequence

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Requeue
from svigil.backend.actions.plan import Doubt, Plan, grouped, label
from svigil.backend.model.jobs import Task
from svigil.backend.model.roles import Role
from svigil.backend.model.work import work_of


def mind_managers(plan: Plan, context: ActionContext, tasks: Sequence[Task], intent: Requeue) -> None:
    for manager, managed in grouped(tasks, lambda task: (work := work_of(task)) and work.manager).items():
        if manager:
            remedy = context.verdict(managed[0]).remedy
            instead = (
                f"Rerun its head instead: {remedy.command}" if remedy else f"Leave it to {manager}, or run that again."
            )
            plan.warnings.append(f"{manager} owns {label(managed)}, and will not see this run. {instead}")
    if pilots := [task for task in tasks if context.verdict(task).role is Role.PILOT]:
        plan.warnings.append(f"{label(pilots)} works for a manager, which starts its own workers and may be gone.")
    for head in (task for task in tasks if context.reading(task).role is Role.MANAGER):
        _mind_head(plan, context, head, intent)


def _mind_head(plan: Plan, context: ActionContext, head: Task, intent: Requeue) -> None:
    manager = context.reading(head).program
    workflow = context.workflows.get(head.job_id)
    own = set(workflow.job_ids[1:]) if workflow else set()
    if left := [task for task in context.queue if task.job_id in own and task.active]:
        sentence = (
            f"Its workflow still has {label(left)} in the queue, and a new head would do that work a second time."
        )
        if intent.again:
            plan.warn(sentence)
        else:
            plan.doubts.append(Doubt(f"{sentence} Cancel that first, or add --again.", "--again"))
    recipe = context.recipes.get(head.job_id)
    script = (intent.edited and recipe.edited) or recipe.request.script if recipe else ""
    words = " ".join([script, head.submit_line, intent.arguments or ""])
    if manager == "Nextflow" and not re.search(r"(?<![\w-])-resume\b", words):
        plan.warn("Without -resume, Nextflow does all the finished work again. --args=-resume adds it.")
    if manager == "Snakemake" and not (head.exited_with_error or head.exit_code == 0) and "--unlock" not in words:
        plan.warn("Snakemake was stopped, and may have left its folder locked. `snakemake --unlock` frees that.")
