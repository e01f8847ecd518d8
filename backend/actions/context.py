"""All that a plan depends on. Planning itself asks Slurm nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec import Struct, field, structs

from svigil.backend.actions.rerun.recipes import Recipe
from svigil.backend.config import Profile
from svigil.backend.history.attempts import Attempt, numbers
from svigil.backend.history.lineage import Origin
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.partitions import Partition
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.injected_lines import FOLLOWS

RERUNS = ("requeue", "extend")  # the verbs that may have to submit a job again


class ActionContext(Struct, kw_only=True, dict=True):
    """Every Task in it is a single one: pending ranges are spread out."""

    cluster: str = ""
    user: str = ""
    now: float = 0
    profile: Profile = Profile()
    targets: list[Task]
    named: set[str] = field(default_factory=set)  # the targets that were given by more than their array's id
    absent: list[str] = field(default_factory=list)  # indices that were named, but that Slurm does not know
    jobs: dict[str, Job]  # those of the targets, and the reruns and follow-ons that stem from them
    queued: dict[str, Task] = field(default_factory=dict)  # the controller's tasks of these and of related jobs
    queue: list[Task] = field(default_factory=list)  # all that the user has, in squeue's folded rows
    readings: Mapping[str, Reading] = field(default_factory=dict)
    shown: dict[str, Phase] = field(default_factory=dict)  # of each target, when the user chose it
    origins: dict[str, Origin] = field(default_factory=dict)
    known_origins: frozenset[str] = frozenset()  # every job that svigil had made by then
    partitions: dict[str, Partition] = field(default_factory=dict)
    recipes: dict[str, Recipe] = field(default_factory=dict)
    placements: dict[str, control.Placement] = field(default_factory=dict)
    attempts: dict[str, list[Attempt]] = field(default_factory=dict)
    log_folder: str = ""

    @cached_property
    def tasks(self) -> dict[str, dict[int | None, Task]]:
        """By job id and index."""
        return {job.id: {t.index: t for t in spread(job.tasks, self.queued)} for job in self.jobs.values()}

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {task_id: number for job in self.jobs.values() for task_id, number in numbers(job).items()}

    @cached_property
    def _options(self) -> dict[str, dict[str, str]]:
        return {job_id: recipe.options for job_id, recipe in self.recipes.items()}

    @cached_property
    def _offspring(self) -> dict[str, list[Task]]:
        found = defaultdict(list)
        for child, origin in sorted(self.origins.items(), key=lambda item: item[1].made):
            step = "" if origin.ref.step is None else f".{origin.ref.step}"
            for index, task in self.tasks.get(child, {}).items():
                moved = task.comment.partition(FOLLOWS)[2]
                parent = moved if moved.isdigit() else origin.ref.job_id
                found[parent + ("" if index is None else f"_{index}") + step].append(task)
        return found

    def reading(self, task: Task) -> Reading:
        return self.readings.get(task.id, UNREAD)

    def number(self, task: Task) -> int:
        """Which attempt of its job this is."""
        return self._numbers.get(task.parent_id, task.restarts + 1)

    def runs(self, task: Task) -> int:
        """How often it has run, counting the jobs that it stems from."""
        return self.number(task) + (self.origins[task.job_id].runs if task.job_id in self.origins else 0)

    def options(self, job_id: str) -> dict[str, str]:
        """Those that it was submitted with, as far as they are known."""
        return self._options.get(job_id, {})

    def is_edited(self, task: Task) -> bool:
        """Whether its script's file now differs from what was submitted."""
        return task.job_id in self.recipes and bool(self.recipes[task.job_id].edited)

    def is_follow_on(self, task: Task) -> bool:
        return task.job_id in self.origins and self.origins[task.job_id].kind == "follow-on"

    def follow_ons(self, task: Task) -> list[Task]:
        """Those that still wait for it, and theirs."""
        waiting = [t for t in self._offspring[task.id] if self.is_follow_on(t) and t.phase is Phase.PENDING]
        return [found for follow_on in waiting for found in (follow_on, *self.follow_ons(follow_on))]

    def was_rerun(self, task: Task) -> bool:
        """Whether another job was ever made to take over from it, even one that has been cancelled since."""
        job, is_timeout = self.jobs[task.job_id], task.timed_out
        origins = (origin for origin in self.origins.values() if origin.kind == "rerun" or is_timeout)
        return any(own.id == task.id for origin in origins for own in job.select(origin.ref))

    def successor(self, task: Task) -> Task | None:
        """The task of another job that has taken over from this one."""
        for child in reversed(self._offspring[task.id]):
            took_over = task.timed_out if self.is_follow_on(child) else not task.active
            if took_over and (later := self.successor(child) or child).phase is not Phase.CANCELLED:
                return later
        return None


def spread(tasks: Iterable[Task], queued: Mapping[str, Task]) -> Iterator[Task]:
    """Each task on its own. A range hides what differs between its tasks, so the controller's word is taken."""
    for task in tasks:
        if not task.spans or task.step is not None or (task.count == 1 and task.phase is not Phase.PENDING):
            yield task
            continue
        for index in task.indices:
            task_id = f"{task.job_id}_{index}"
            own = queued.get(task_id) or structs.replace(task, id=task_id, spans=(range(index, index + 1),))
            yield structs.replace(own, submit_line=task.submit_line)
