"""Which tasks make up each run of a sweep. Pure. A run goes on through reruns, follow-ons and jobs that it submits."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from svigil.backend.errors import InputError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.parameters import Parameters
from svigil.backend.model.single_tasks import spread
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.trackers.files.curves import RunFiles

MOST_RUNS = 10_000
_OF_RESUMING = re.compile(r"(?i)resum|restore|ckpt_path|load_(?:from|checkpoint|ckpt)|init[_-]from|\bcpi\b")


class Run(NamedTuple):
    task: Task  # the latest
    parameters: Parameters  # all that are known
    source: str  # empty if it has no metrics
    files: RunFiles
    earlier: Sequence[Task] = ()  # those that it went through before, oldest first
    ran_other_code: bool = False  # it began after its program was edited, unlike the first of its sweep

    @property
    def folder(self) -> str:
        """That of its tracker's files, where they lie among the run's own."""
        files = [file for file in self.files.files if file.format in ("tensorboard", "csv", "trainer_state")]
        return posixpath.dirname(files[-1].path) if files else ""


def tasks_of_runs(snapshot: Snapshot, refs: Sequence[JobRef]) -> list[list[Task]]:
    """Return the tasks of each run, oldest first. Steps with logs of their own are runs too."""
    named = snapshot.queue.resolve(refs)
    if (count := sum(task.count for _, tasks in named for task in tasks)) > MOST_RUNS:
        raise InputError(f"That is {count:,} runs, and svigil compares up to {MOST_RUNS:,}", "Name fewer tasks.")
    jobs = {job.id: job for job in snapshot.jobs}
    found: dict[str, list[Task]] = {}
    for job, tasks in named:
        packed = [] if job.is_array or tasks != job.tasks else _side_by_side(job)
        for task in packed or spread(tasks, {}):
            latest = snapshot.lineage.successor(task) or task
            own = [*snapshot.lineage.forebears(latest), latest]
            own = own if task.id in {each.id for each in own} else [task, *own]
            while (later := _submitted_by(own[-1], snapshot, jobs)) and later not in own:
                own.append(later)
            found[own[-1].id] = max(own, found.get(own[-1].id, []), key=len)
    return list(found.values())


def missing_jobs(snapshot: Snapshot) -> set[str]:
    """Return the jobs that have a part in the runs of the snapshot's jobs, but that it lacks."""
    present = {job.id for job in snapshot.jobs}
    lineage = snapshot.lineage
    parents = {origin.ref.job_id for child, origin in lineage.origins.items() if child in present}
    submitted = {reading.successor for reading in snapshot.readings.values() if reading.successor}
    return (lineage.family(present) | parents | submitted) - present


def joined_run(parts: Sequence[Run]) -> Run:
    """The option that resumes a run is no parameter that sets it apart."""
    if len(parts) == 1:
        return parts[0]
    files = RunFiles()
    files.files = list({file.path: file for part in parts for file in part.files.files}.values())
    known = [part.parameters for part in parts if part.parameters] or [{}]
    parameters = {**known[0], **{name: value for name, value in known[-1].items() if not _OF_RESUMING.search(name)}}
    source = next((part.source for part in reversed(parts) if part.files.names), "")
    return Run(parts[-1].task, parameters, source, files, [part.task for part in parts[:-1]], parts[-1].ran_other_code)


def _submitted_by(task: Task, snapshot: Snapshot, jobs: dict[str, Job]) -> Task | None:
    job = jobs.get(snapshot.reading(task).successor or "")
    if not job or task.active:
        return None
    return next((each for each in spread(job.tasks, {}) if each.index in (None, task.index)), None)


def _side_by_side(job: Job) -> list[Task]:
    steps = [step for step in job.steps if not step.shares_log]
    return steps if len(steps) > 1 else []
