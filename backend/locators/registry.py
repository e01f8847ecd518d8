"""The locators, and how what they find gets into the jobs.

Slurm's own patterns come before them, and are applied by the ledger, since it works out only the tasks that changed.
"""

from collections.abc import Callable, Sequence

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.locators.folder import FolderLocator
from svigil.backend.locators.locator import Found, Locator
from svigil.backend.model.jobs import NO_STEP, Job, Phase, Task
from svigil.backend.model.scope import Scope

LOCATORS: list[Callable[[Cluster, Scope], Locator]] = [FolderLocator]


class Locators:
    def __init__(self, cluster: Cluster, scope: Scope) -> None:
        self.problems: tuple[HostError, ...] = ()
        self._locators = [make(cluster, scope) for make in LOCATORS]
        self._applied: dict[tuple[int, str], tuple[Job, Found, Job]] = {}

    async def refresh(self, jobs: Sequence[Job]) -> None:
        problems = []
        for locator in self._locators:
            try:
                await locator.refresh(jobs)
            except HostError as problem:
                problems.append(problem)
        self.problems = tuple(problems)

    def apply(self, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
        """A job that has not changed keeps its identity, which lets every later stage skip it."""
        earlier = self._applied
        self._applied = {}
        located = []
        for job in jobs:
            for place, locator in enumerate(self._locators):
                if found := locator.locate(job):
                    known = earlier.get((place, job.id))
                    if not known or known[0] is not job or known[1] != found:
                        known = job, found, with_logs(job, found)
                    self._applied[place, job.id] = known
                    job = known[2]
            located.append(job)
        return tuple(located) if self._applied else jobs


def with_logs(job: Job, found: Found) -> Job:
    def located(task: Task) -> Task:
        if task.id in found:
            return structs.replace(task, logs=found[task.id], shares_log=False, log_note="")
        if task.shares_log and task.parent_id in found:
            return structs.replace(task, logs=found[task.parent_id], log_note="")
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
