"""Requeues tasks under their own ids."""

from collections.abc import Mapping

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import AwaitStop, Plan, expect, grouped, label
from svigil.backend.actions.rerun.changes import described, shortens
from svigil.backend.actions.rerun.earlier_runs import by_requeue, keep_logs, note_attempts
from svigil.backend.actions.rerun.limits import throttle_of
from svigil.backend.actions.verbs.cancel import whole_jobs
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm import control
from svigil.backend.slurm.control import Change


def requeue_in_place(plan: Plan, context: ActionContext, tasks: list[Task], changes: Mapping[str, Change]) -> None:
    def complete(task: Task) -> Change:
        change = changes[task.id]
        had = context.placements.get(task.id, control.Placement()).excluded
        return structs.replace(change, excluded=change.excluded and tuple(dict.fromkeys(had + change.excluded)))

    ids = whole_jobs(context, tasks)
    by_change = grouped(tasks, complete)
    for change, same in by_change.items():
        plan.effects.append(f"Run {label(same)} again under the same id{described(change, *same)}.")
        if structs.replace(change, dependency=None):
            plan.trials += [(own[0], change) for own in grouped(same, lambda task: task.job_id).values()]
    expected = grouped(tasks, lambda task: (complete(task), task.restarts)).items()
    # A site's filter can refuse a release like any update. Unheld, a task still waits for two minutes.
    holds = not context.site.filters_jobs
    running = tuple(task.id for task in tasks if task.phase is Phase.RUNNING)
    # Without a hold, a log that cannot be kept has to stop the requeue itself. A running task's is not whole yet.
    keeps_first = not holds and not running
    kept = keep_logs(plan, context, by_requeue(context, tasks), may_move=True) if keeps_first else ""
    goals = (expect("requeued", same, change, restarts) for (change, restarts), same in expected)
    plan.run(control.requeue(ids, held=holds), *goals, needs=[kept] if kept else [])
    requeued = plan.steps[-1].name
    if running:
        plan.steps.append(AwaitStop(control.still_stopping(task.job_id for task in tasks), running))
    if not keeps_first:
        kept = keep_logs(plan, context, by_requeue(context, tasks), may_move=True)
    for change, same in by_change.items():
        # Were the requeue to fail, a lower limit would fall on the running job, and could not be undone.
        is_risky = any(task.phase is Phase.RUNNING and shortens(change, task) for task in same)
        plan.run(control.update(control.names(same), change, start_now=True), needs=[requeued] if is_risky else [])
    if holds:
        plan.run(control.release(ids), needs=[kept] if kept else [])
    plan.note("Under the same id, a job keeps the environment that it was submitted in.")
    for job_id in sorted({task.job_id for task in tasks}):
        if throttle_of(context, job_id) and context.jobs[job_id].tally.get(Phase.PENDING):
            plan.notes.append(f"Slurm starts requeued tasks after those of {job_id} that are waiting now.")
    note_attempts(plan, context, tasks, {task.id: complete(task) for task in tasks})
