"""The parts of a plan that keep what a rerun would wipe out: the logs, and how the attempt ended."""

from collections import Counter
from collections.abc import Mapping

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import KeepLogs, Plan
from svigil.backend.history.attempts import attempt_of, place
from svigil.backend.model.jobs import Task
from svigil.backend.slurm.control import Change


def keep_logs(plan: Plan, context: ActionContext, tasks: list[Task], *, may_move: bool) -> str:
    """Add the step that keeps the logs of these tasks or srun steps. Gives its name, if there are any."""
    jobs = [context.jobs[job_id] for job_id in {task.job_id for task in tasks}]
    writers = [task for task in tasks if task.started]
    logs = {path: place(path, t, context.number(t), context.log_folder) for t in writers for path in t.log_paths}
    if not logs:
        return ""
    users = Counter(path for job in jobs for task in job.tasks for path in task.log_paths)
    movable = tuple(path for path in logs if may_move and users[path] <= 1)
    plan.steps.append(KeepLogs(tuple(logs.values()), movable, name=f"logs {len(plan.steps)}"))
    example = next(iter(logs.values()))[1].rpartition("/")[2]
    plan.effects.append(f"Keep the old {'logs, such' if len(logs) > 1 else 'log'} as {example}.")
    return plan.steps[-1].name


def logging_steps(context: ActionContext, tasks: list[Task]) -> list[Task]:
    """Their steps that have logs of their own."""
    ids = {task.id for task in tasks}
    job_ids = dict.fromkeys(task.job_id for task in tasks)
    steps = (step for job_id in job_ids for step in context.jobs[job_id].steps)
    return [step for step in steps if step.parent_id in ids and not step.shares_log]


def note_attempts(plan: Plan, context: ActionContext, tasks: list[Task], changes: Mapping[str, Change]) -> None:
    for task in (task for task in tasks if task.started):
        attempt = attempt_of(task, context.number(task), context.reading(task), context.log_folder, context.now)
        plan.attempts.append(structs.replace(attempt, then=changes.get(task.id, Change())))
