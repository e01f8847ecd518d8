"""Fetches what a plan needs in order to resume tasks: their checkpoints, and the source of their programs."""

import asyncio
from contextlib import suppress

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.rerun.command_lines import calls_in
from svigil.backend.checkpoints.find import find_checkpoints, first_starts, run_folders_of
from svigil.backend.errors import HostError
from svigil.backend.link import Link
from svigil.backend.model.checkpoints import Checkpoints
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.programs.sources import Sources, read_sources
from svigil.backend.script.setup import setup_of

MOST_TASKS = 20  # of one job, whose scripts are followed to learn which programs it runs


async def fetch_checkpoints(link: Link, context: ActionContext) -> dict[str, Checkpoints]:
    """Raises HostError."""
    meant = (task for task in context.targets if task.phase is not Phase.COMPLETED or task.id in context.named)
    wanted = {task.id: task for task in meant if task.started and task.step is None and not task.component}
    if not wanted:
        return {}
    job_ids = {task.job_id for task in wanted.values()}
    folders = {task.work_dir for task in wanted.values()}
    known = {task.id: task for task in context.queue if task.work_dir in folders}
    known |= {task.id: task for job_id in job_ids for task in context.tasks[job_id].values()}
    tasks = [await _with_setup(context, task) for task in known.values() if task.started and not task.component]
    return await find_checkpoints(
        link,
        [task for task in tasks if task.id in wanted],
        others=tasks,
        run_folders=run_folders_of({task.id: context.reading(task) for task in tasks}),
        since=first_starts(context.jobs.values()),
    )


async def fetch_sources(link: Link, context: ActionContext) -> Sources:
    """A program whose source cannot be read is treated like one that declares nothing."""
    calls = []
    for job_id, recipe in context.recipes.items():
        tasks = [task for task in context.targets if task.job_id == job_id][:MOST_TASKS]
        for each in (recipe, recipe.amended(True, None, None)) if recipe.edited else (recipe,):
            calls += [call for task in tasks for call in calls_in(context, task, each)]
    with suppress(HostError):
        return await read_sources(link, calls)
    return {}


async def _with_setup(context: ActionContext, task: Task) -> Task:
    shown = context.shown.get(task.id, task)
    if shown.setup.flow.is_known or task.job_id not in context.recipes:
        return structs.replace(task, setup=shown.setup)
    await asyncio.sleep(0)  # a thousand scripts take long enough to hold up the link
    script = context.recipes[task.job_id].request.script
    return structs.replace(task, setup=setup_of(task, script, context.login.folders, context.login.naming))
