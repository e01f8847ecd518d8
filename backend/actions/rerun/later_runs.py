"""Finds the jobs that did a task's work again after it had ended, whoever submitted them and however."""

import asyncio
import posixpath
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct, field

from svigil.backend.actions.rerun.original_submission import Recipe, fetch_recipes
from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.secrets import mask, mask_words
from svigil.backend.script.inputs import uses
from svigil.backend.slurm.batch.environments import ENVIRONMENTS, Environment
from svigil.backend.slurm.batch.injected_lines import without_prelude
from svigil.backend.slurm.batch.options import read_submit_line, wrapped_command
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue import sacct
from svigil.backend.slurm.queue.lag import CATCHING_UP, lacks_submit_line, young_jobs
from svigil.backend.slurm.queue.ledger import Ledger

MOST_JOBS = 5000  # whose command lines are asked for, in one argument of sacct's
MOST_SCRIPTS = 50  # each of which may cost a request to the controller
JUST_ASKED = 5  # seconds for which the caller's answer from squeue will do


class LaterRuns(Struct, frozen=True):
    of: dict[str, Task] = field(default_factory=dict)  # by the id of the task whose work each does again
    unknown: str = ""  # why Slurm could not tell of all of them


async def fetch_later_runs(
    slurm: Slurm,
    ended: Sequence[Task],
    jobs: Mapping[str, Job],
    recipes: Mapping[str, Recipe],
    queue: Sequence[Task],
    known: Collection[str],
) -> LaterRuns:
    """`queue` must be fresh. The `known` jobs are left out, since svigil has a record of what each of them reruns."""
    by_job: dict[str, list[Task]] = {}
    for task in ended:
        if task.ended and task.batch and task.step is None and task.job_id in recipes:
            by_job.setdefault(task.job_id, []).append(task)
    if not by_job:
        return LaterRuns()
    unknown = ""
    try:
        rows = [*queue, *await _accounted_since(slurm, [task for tasks in by_job.values() for task in tasks])]
    except SlurmError as error:
        rows = list(queue)
        unknown = error.message
    others = [row for row in rows if row.job_id not in known and row.job_id not in by_job and not row.component]
    alike = {
        job_id: {row.job_id for row in others if _is_alike(row, tasks[0], recipes[job_id])}
        for job_id, tasks in by_job.items()
    }
    later = await _whole_jobs(slurm, {job_id for ids in alike.values() for job_id in ids})
    found: dict[str, Task] = {}
    for job_id, tasks in by_job.items():
        candidates = [job for job in later if job.id in alike[job_id] and _runs_again(job, tasks)]
        for job in await _with_same_inputs(slurm, jobs[job_id], recipes[job_id], candidates):
            found |= _runs_again(job, tasks)
    return LaterRuns(found, unknown)


async def _accounted_since(slurm: Slurm, tasks: Sequence[Task]) -> list[Task]:
    """While the controller has a task, it also has every job that was submitted after that ended."""
    ends = [task.ended for task in tasks if task.ended and not task.queued]
    if not ends:
        return []
    fields = await sacct.available(slurm)
    window = sacct.of_last(slurm.link.now() - min(ends) + MINUTE, pending_too=False)
    return sacct.parse(await slurm.ask(sacct.command(fields, "--allocations", *window), timeout=120), fields)


def _is_alike(row: Task, task: Task, recipe: Recipe) -> bool:
    """Whether the job is worth a closer look, as far as one row of Slurm's tells."""
    if row.work_dir != task.work_dir or not row.batch or (row.submitted or 0) < (task.submitted or 0):
        return False
    scripts = [row.command.partition(" ")[0], *read_submit_line(row.submit_line, row.name)[1][:1]]
    return row.name == task.name or recipe.request.name in map(posixpath.basename, scripts)


async def _whole_jobs(slurm: Slurm, job_ids: set[str]) -> list[Job]:
    """With their command lines, for which a job that has only just been submitted has to wait for accounting."""
    refs = sorted((JobRef.parse(job_id) for job_id in job_ids), key=lambda ref: int(ref.leader))[-MOST_JOBS:]
    if not refs:
        return []
    site = await slurm.site()
    for pause in (0, *CATCHING_UP):
        await asyncio.sleep(pause)
        ledger = Ledger(slurm, Scope.only(refs))
        await ledger.poll_queue(JUST_ASKED)
        queue = await ledger.poll_accounting(0)
        if not any(lacks_submit_line(job, site) for job in young_jobs(queue, slurm.link.now())):
            break
    return list(queue.jobs)


def _runs_again(job: Job, tasks: Sequence[Task]) -> dict[str, Task]:
    """By the id of each task that had ended when the job was submitted, the job's own task with that index."""
    standing = [own for own in job.tasks if own.phase is not Phase.CANCELLED]
    by_index = {index: own for own in standing for index in (own.indices if own.spans else [None])}
    return {
        task.id: by_index[task.index]
        for task in tasks
        if task.index in by_index and (job.submitted, int(job.leader_id)) > (task.ended or 0, int(task.leader_id))
    }


async def _with_same_inputs(slurm: Slurm, first: Job, recipe: Recipe, candidates: list[Job]) -> list[Job]:
    jobs = [job for job in candidates if not _has_another_command_line(job.tasks[0], recipe)][-MOST_SCRIPTS:]
    if not jobs:
        return []
    recipes = await fetch_recipes(slurm, jobs)
    environments: dict[str, Environment] = {}
    with suppress(HostError):
        environments = await ENVIRONMENTS.read(slurm.store, [first, *jobs])

    def has_other_variables(job: Job) -> bool:
        if not environments.keys() >= {first.id, job.id}:
            return False
        ours, theirs = environments[first.id].variables, environments[job.id].variables
        return any(ours.get(name) != theirs.get(name) for name in uses(recipe.request.script).read)

    return [
        job
        for job in jobs
        if _is_same_script(recipe, recipes[job.id], has_same_name=job.name == first.name)
        and _has_same_arguments(recipe, recipes[job.id])
        and not has_other_variables(job)
    ]


def _has_another_command_line(task: Task, recipe: Recipe) -> bool:
    """Tells most of a sweep's other jobs apart without asking for their scripts."""
    options, words = read_submit_line(task.submit_line, task.name)
    if "wrap" in options:
        return not (command := wrapped_command(recipe.request.script)) or command not in task.submit_line
    if recipe.line_doubt or not words or posixpath.basename(words[0]) != recipe.request.name:
        return False
    return _spelled(words[1:]) != _spelled(recipe.request.arguments) or _exports(options) != _exports(
        recipe.request.options
    )


def _is_same_script(ours: Recipe, theirs: Recipe, *, has_same_name: bool) -> bool:
    """A file that was mended before it was submitted again is still the same script.

    One that a generator writes anew for each job is not, and such jobs are told apart by their names.
    """
    texts = [without_prelude(each.request.script).strip() for each in (ours, theirs)]
    if all(texts) and texts[0] == texts[1]:
        return True
    paths = [posixpath.normpath(each.submission.source or "") for each in (ours, theirs)]
    is_svigils_copy = any("/receipts/" in path or path == "." for path in paths)
    is_same_file = ours.request.name == theirs.request.name and (is_svigils_copy or paths[0] == paths[1])
    if paths == [".", "."] and all(texts):  # neither came from a file
        return False
    return is_same_file and (has_same_name or not all(texts))


def _has_same_arguments(ours: Recipe, theirs: Recipe) -> bool:
    """Arguments that Slurm has not recorded may be the same."""
    return bool(ours.line_doubt or theirs.line_doubt) or _spelled(ours.request.arguments) == _spelled(
        theirs.request.arguments
    )


def _spelled(arguments: Sequence[str]) -> list[str]:
    """As accounting has them, which is without their quoting."""
    return " ".join(mask_words(arguments)).split()


def _exports(options: Mapping[str, str]) -> set[str]:
    return {item for item in mask(options.get("export", "")).split(",") if "=" in item}
