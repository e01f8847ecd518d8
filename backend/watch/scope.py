"""Cuts a job down to what a watcher was asked about, and finds its logs in a folder that the user names."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, structs

from svigil.backend.link import Link
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.probe.host import listing

NO_STEP = -1  # the number of a stand-in step, which carries a log that no step of Slurm's claims


def narrowed(job: Job, ref: JobRef) -> Job | None:
    """With a step as JOB, that step is the only task."""
    if ref.spans is None and ref.step is None:
        return job
    if not (tasks := job.select(ref)):
        return None
    ids = {task.id for task in tasks}
    lead = next((task for phase in (Phase.RUNNING, Phase.PENDING) for task in tasks if task.phase is phase), tasks[0])
    attempts = structs.replace(job, tasks=job.attempts).select(ref) if ref.step is None else ()
    steps = tuple(step for step in job.steps if step.parent_id in ids)
    return structs.replace(
        job, state=lead.state, phase=lead.phase, tasks=tasks, steps=steps, attempts=attempts, tally=tally_of(tasks)
    )


def tally_of(tasks: Sequence[Task]) -> dict[Phase, int]:
    tally = Counter[Phase]()
    for task in tasks:
        tally[task.phase] += task.count
    return dict(tally)


class LogFolder(Struct, frozen=True):
    """Holds `NAME-%A_%a.out` for an array's tasks, `NAME-%j.out` for a job and `NAME-%j_RUN.out` for its steps."""

    path: str
    name: str | None = None  # None: any

    async def files(self, link: Link) -> list[str]:
        return await link.remote(listing.matching)(folder=self.path, pattern=self._pattern)

    def applied(self, job: Job, files: Sequence[str]) -> Job:
        """The job with the files as its logs. Where Slurm's records give the same name elsewhere, this folder wins."""
        present = set(files)
        job = structs.replace(job, tasks=self._moved(job.tasks, present), steps=self._moved(job.steps, present))
        known = {posixpath.basename(path) for task in job.tasks + job.steps for path in task.logs}
        tasks, steps = {task.id: task for task in job.tasks}, {step.id: step for step in job.steps}
        by_raw_id = {task.raw_id: task for task in job.tasks if task.started}
        by_name = {(step.parent_id, step.name): step for step in job.steps}
        for file in files:
            if file in known or not (found := re.fullmatch(self._pattern, file, re.DOTALL)):
                continue
            (number, run), path = found.groups(), posixpath.join(self.path, file)
            if job.is_array and number == job.id and run and run.isdecimal():
                task, run = tasks.get(f"{number}_{run}"), None
            else:
                task = by_raw_id.get(number)
            if task and task.started and run:
                step = by_name.get((task.id, run)) or _stand_in(task, run)
                steps[step.id] = _writing_to(step, path)
            elif task and task.started:
                tasks[task.id] = _writing_to(task, path)
        return structs.replace(job, tasks=tuple(tasks.values()), steps=tuple(steps.values()))

    def _moved(self, tasks: Sequence[Task], files: set[str]) -> tuple[Task, ...]:
        def moved(path: str | None) -> str | None:
            name = posixpath.basename(path or "")
            return posixpath.join(self.path, name) if name in files else path

        return tuple(structs.replace(task, stdout=moved(task.stdout), stderr=moved(task.stderr)) for task in tasks)

    @property
    def _pattern(self) -> str:
        return rf"{'.*?' if self.name is None else re.escape(self.name)}-(\d+)(?:_(.+))?\.out"


def _writing_to(task: Task, path: str) -> Task:
    other = None if task.shares_log else task.stderr
    return structs.replace(task, stdout=path, stderr=other or path, shares_log=False, log_note="")


def _stand_in(parent: Task, run: str) -> Task:
    """How it ended is not on record, so it never counts as failed."""
    state, phase = ("RUNNING", Phase.RUNNING) if parent.active else ("UNKNOWN", Phase.UNKNOWN)
    step = structs.replace(parent, id=f"{parent.id}.{run}", step=NO_STEP, name=run, state=state, phase=phase)
    return structs.replace(step, exit_code=None, signal=None, shares_log=True)
