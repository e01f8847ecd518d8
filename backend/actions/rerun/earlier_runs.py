"""The parts of a plan that keep what a rerun would wipe out: the logs, and how the attempt ended."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import KeepLogs, Plan, grouped
from svigil.backend.actions.rerun.overwritten_logs import NEW_ID, names_task
from svigil.backend.errors import InputError
from svigil.backend.history.attempts import Log, attempt_of, place
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.text import listed
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.control import Change


class Overwrite(NamedTuple):
    """A file that a task writes to when it runs again."""

    task: Task
    path: str
    empties: bool  # otherwise it is appended to, or it is not known how it is opened


def by_requeue(context: ActionContext, tasks: list[Task]) -> Iterator[Overwrite]:
    for job_id, same in grouped(tasks, lambda task: task.job_id).items():
        appends = _appends(context, context.options(job_id))
        for task in same + logging_steps(context, same):
            yield from (Overwrite(task, log.path, not appends and not log.found) for log in task.logs)
        script = context.recipes[job_id].request.script if job_id in context.recipes else ""
        yield from map(Overwrite._make, context.login.script_logs(same, script))


def by_new_job(context: ActionContext, tasks: list[Task], request: Request) -> Iterator[Overwrite]:
    """What the script says is worked out anew, since it or its arguments may have changed."""
    appends = _appends(context, request.effective_options)
    old = {context.login.as_new_job(task, request): task for task in tasks if not task.component}
    predicted = [(new, path, not appends) for new in old for path in new.log_paths]
    for new, path, empties in (*predicted, *context.login.script_logs(list(old), request.script)):
        if NEW_ID not in path:
            yield Overwrite(old[new], path, empties)
    # A path that could not be worked out is taken to stay as it is, unless it holds the old job's id.
    for task in tasks + logging_steps(context, tasks):
        others = (log for log in task.logs if log.found or task.step is not None)
        yield from (Overwrite(task, log.path, False) for log in others if not names_task(log.path, task))


def by_step(step: Task) -> Iterator[Overwrite]:
    return (Overwrite(step, path, True) for path in step.log_paths if not names_task(path, step))


def busy_logs(plan: Plan, context: ActionContext) -> dict[str, Task]:
    """By path, a task outside the plan that is writing to the file, or that may be by the time a rerun starts."""
    own = {task.id for task in plan.tasks}
    busy = {}
    for path, writers in (context.log_writers or {}).items():
        others = [task for task in writers if task.active and own.isdisjoint((task.id, task.parent_id))]
        running = [task for task in others if task.phase is Phase.RUNNING]
        if live := running or [task for task in others if not task.dependency]:
            busy[path] = live[0]
    return busy


def rivals_for_slurms_log(plan: Plan, context: ActionContext, tasks: list[Task]) -> dict[str, Task]:
    """By task id, a live task whose log Slurm would empty when it starts that one again."""
    busy = busy_logs(plan, context)
    emptied = (task for task in tasks if busy and not _appends(context, context.options(task.job_id)))
    paths = ((task, posixpath.normpath(log.path)) for task in emptied for log in task.logs if not log.found)
    return {task.id: busy[path] for task, path in paths if path in busy}


def with_own_logs(plan: Plan, context: ActionContext, tasks: list[Task], request: Request) -> Request:
    """Return the request with the new job's id in the name of Slurm's log, if a live job writes to the old name."""
    options = request.effective_options
    if not (busy := busy_logs(plan, context)) or _appends(context, options):
        return request
    paths = (path for task in tasks for path in context.login.as_new_job(task, request).log_paths)
    if not (taken := next((path for path in paths if posixpath.normpath(path) in busy), None)):
        return request
    own = {}
    for stream in ("output", "error"):
        if (pattern := options.get(stream, "/dev/null")) != "/dev/null":
            stem, extension = posixpath.splitext(pattern)
            own[stream] = f"{stem}-{'%A_%a' if tasks[0].spans else '%j'}{extension}"
    plan.note(f"The new job writes to {listed(list(dict.fromkeys(own.values())))}, and leaves {taken} as it is.")
    return structs.replace(request, options=request.options | own)


def logs_to_keep(plan: Plan, context: ActionContext, overwrites: Iterable[Overwrite]) -> dict[str, Log]:
    """By path. Raises InputError if the rerun would empty a file that a running job writes to."""
    busy = busy_logs(plan, context)
    logs: dict[str, Log] = {}
    for task, path, empties in overwrites:
        if not names_task(path, task):
            plan.shared_logs.add(posixpath.normpath(path))
        other = busy.get(posixpath.normpath(path))
        if other and other.phase is Phase.RUNNING:
            if empties:
                raise InputError(
                    f"{other.parent_id} is writing to {path}, which another run of {task.id} would overwrite",
                    f"Wait until {other.parent_id} has ended, or give the log another name and add --edited.",
                )
        elif path not in logs and (last := _last_writer(context, task, path)).started:
            logs[path] = place(path, last, context.number(last), context.log_folder)
    return logs


def keep_logs(plan: Plan, context: ActionContext, overwrites: Iterable[Overwrite], *, may_move: bool) -> str:
    """Add the step that keeps these logs. Gives its name, if there are any."""
    if not (logs := logs_to_keep(plan, context, overwrites)):
        return ""
    users = Counter(path for job in context.jobs.values() for task in job.tasks for path in task.log_paths)
    # A program may need its own log in order to go on, as GROMACS does.
    needed = {log.path for job in context.jobs.values() for task in job.tasks for log in task.logs if not log.stream}
    movable = tuple(path for path in logs if may_move and users[path] == 1 and path not in needed)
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
    """Record how these runs ended, and where their logs are from now on. One that the plan does not copy stays put."""
    copied = {path for step in plan.steps if isinstance(step, KeepLogs) for path, _, _ in step.logs}
    for task in (task for task in tasks if task.started):
        attempt = attempt_of(task, context.number(task), context.verdict(task), context.log_folder, context.now)
        logs = tuple(
            log if log[0] in copied or not names_task(log[0], task) else (log[0], log[0], log[0])
            for log in attempt.logs
        )
        plan.attempts.append(structs.replace(attempt, logs=logs, then=changes.get(task.id, Change())))


def _appends(context: ActionContext, options: Mapping[str, str]) -> bool:
    usual = "append" if context.site.appends_to_logs else "truncate"
    return options.get("open-mode", usual).lower().startswith("a")


def _last_writer(context: ActionContext, task: Task, path: str) -> Task:
    """A log that a later job has written since is kept as that job's."""
    writers = (context.log_writers or {}).get(posixpath.normpath(path), [])
    return max([task, *(each for each in writers if each.job_id != task.job_id)], key=lambda each: each.started or 0)
