"""All that a plan depends on. Planning itself asks Slurm nothing."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct, field

from svigil.backend.actions.rerun.recipes import Recipe
from svigil.backend.config import Profile
from svigil.backend.history.attempts import Attempt, numbers
from svigil.backend.model.jobs import Job, Phase, Task, spread
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.partitions import Partition
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.slurm import control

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
    lineage: Lineage = Lineage()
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

    def reading(self, task: Task) -> Reading:
        return self.readings.get(task.id, UNREAD)

    def number(self, task: Task) -> int:
        """Which attempt of its job this is."""
        return self._numbers.get(task.parent_id, task.restarts + 1)

    def runs(self, task: Task) -> int:
        """How often it has run, counting the jobs that it stems from."""
        return self.number(task) + self.lineage.earlier_runs(task)

    def options(self, job_id: str) -> dict[str, str]:
        """Those that it was submitted with, as far as they are known."""
        return self._options.get(job_id, {})

    def is_edited(self, task: Task) -> bool:
        """Whether its script's file now differs from what was submitted."""
        return task.job_id in self.recipes and bool(self.recipes[task.job_id].edited)
