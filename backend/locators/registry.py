"""The locators, and how what they find gets into the jobs.

Slurm's own patterns come before them, and are applied by the ledger, since it works out only the tasks that changed.
"""

from collections.abc import Callable, Set
from typing import TypeVar

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.link import side_by_side
from svigil.backend.locators.folder import FolderLocator
from svigil.backend.locators.locator import Found, Locator
from svigil.backend.locators.opened import OpenFileLocator
from svigil.backend.locators.projects import Projects
from svigil.backend.locators.search import SearchLocator
from svigil.backend.locators.setups import Setups
from svigil.backend.locators.workflow_files import WorkflowFiles
from svigil.backend.model.jobs import NO_STEP, Job, Phase, Task
from svigil.backend.model.scope import Scope

LOCATORS: list[Callable[[Cluster, Scope], Locator]] = [FolderLocator, SearchLocator, OpenFileLocator]


T = TypeVar("T")


class Locators:
    def __init__(self, cluster: Cluster, scope: Scope) -> None:
        self.problems: tuple[HostError, ...] = ()
        self.located: Set[str] = frozenset()  # the ended tasks whose logs have been looked for since their end
        self._setups = Setups(cluster)
        self._workflow_files = WorkflowFiles(cluster.link)
        self._projects = Projects(cluster.link)
        self._locators = [make(cluster, scope) for make in LOCATORS]
        self._applied: dict[object, dict[str, tuple[Job, object, Job]]] = {}  # by stage and job

    async def refresh(self, jobs: tuple[Job, ...], wanted: Set[str] = frozenset()) -> None:
        """Look for the logs of the tasks that run, of the latest that have ended, and of the `wanted` ones."""
        problems = []

        async def read_scripts() -> None:
            try:
                await self._setups.refresh(jobs, wanted)
            except HostError as problem:
                problems.append(HostError(f"Scripts cannot be read: {problem}", errno=problem.errno))

        async def read_folders() -> None:
            try:
                await self._workflow_files.refresh(jobs)
                await self._projects.refresh(jobs)
            except HostError as problem:
                problems.append(problem)

        await side_by_side(read_scripts(), read_folders())
        jobs = self._with_scripts(jobs)
        for locator in self._locators:
            try:
                await locator.refresh(jobs)
            except HostError as problem:
                problems.append(problem)
            jobs = self._changed(jobs, locator, locator.locate, with_logs)
        self.problems = tuple(problems)
        self.located = frozenset() if self.may_lack_logs else self._setups.settled

    @property
    def may_lack_logs(self) -> bool:
        """Whether a filesystem did not answer."""
        return any(problem.errno is None for problem in self.problems)

    def apply(self, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
        jobs = self._with_scripts(jobs)
        for locator in self._locators:
            jobs = self._changed(jobs, locator, locator.locate, with_logs)
        return self._changed(jobs, self._projects, self._projects.of, self._projects.with_project)

    def _with_scripts(self, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
        """Add what a job's script tells, or else the files of the workflow manager that wrote that script."""
        jobs = self._changed(jobs, self._setups, self._setups.of, self._setups.with_setups)
        return self._changed(jobs, self._workflow_files, self._workflow_files.of, self._workflow_files.with_told)

    def _changed(
        self, jobs: tuple[Job, ...], stage: object, news_of: Callable[[Job], T], change: Callable[[Job, T], Job]
    ) -> tuple[Job, ...]:
        """A job that has not changed keeps its identity, which lets every later stage skip it."""
        earlier = self._applied.get(stage, {})
        applied = self._applied[stage] = {}
        for job in jobs:
            if news := news_of(job):
                known = earlier.get(job.id)
                is_current = known and known[0] is job and known[1] == news
                applied[job.id] = known if known and is_current else (job, news, change(job, news))
        return tuple(applied[job.id][2] if job.id in applied else job for job in jobs) if applied else jobs


def with_known_logs(job: Job, seen: Job | None) -> Job:
    """A job that is fresh from Slurm, with the logs that a monitor has found for the same attempts."""
    started = {task.id: task.started for task in job.tasks + job.steps}
    earlier = seen.tasks + seen.steps if seen else ()
    same = (task for task in earlier if task.started and task.started == started.get(task.id) and not task.shares_log)
    found = {task.id: task.logs for task in same if any(log.found for log in task.logs)}
    return with_logs(job, found) if found else job


def with_logs(job: Job, found: Found) -> Job:
    def located(task: Task) -> Task:
        if task.id in found:
            return structs.replace(task, logs=found[task.id], shares_log=False, log_note="")
        if task.step is not None and (parents := found.get(task.parent_id)):
            paths = {log.path for log in parents}
            if task.shares_log or (task.logs and paths.issuperset(task.log_paths)):
                return structs.replace(task, logs=parents, shares_log=True, log_note="")
        return task

    known = {task.id: task for task in job.tasks + job.steps}
    names = (task_id.partition(".") for task_id in found if task_id not in known)
    steps = (*job.steps, *(_stand_in(known[parent], name) for parent, _, name in names))
    return structs.replace(job, tasks=tuple(map(located, job.tasks)), steps=tuple(map(located, steps)))


def _stand_in(parent: Task, name: str) -> Task:
    """How it ended is not on record, so it never counts as failed."""
    state, phase = ("RUNNING", Phase.RUNNING) if parent.active else ("UNKNOWN", Phase.UNKNOWN)
    step = structs.replace(parent, id=f"{parent.id}.{name}", step=NO_STEP, name=name, state=state, phase=phase)
    return structs.replace(step, exit_code=None, signal=None)
