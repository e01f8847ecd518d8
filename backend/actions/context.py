"""All that a plan depends on. Planning itself asks Slurm nothing."""

from collections.abc import Iterator, Mapping
from enum import Flag, auto
from functools import cached_property
from typing import TypeVar

from msgspec import Struct, field

from svigil.backend.actions.rerun.later_runs import LaterRuns
from svigil.backend.actions.rerun.original_submission import Recipe
from svigil.backend.actions.rerun.originals import Original
from svigil.backend.actions.rerun.overwritten_logs import Login
from svigil.backend.config import Profile
from svigil.backend.diagnosis.judge import Evidence, judge
from svigil.backend.history.attempts import Attempt, numbers
from svigil.backend.model.checkpoints import Checkpoints
from svigil.backend.model.ids import component_of
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.limits import Limits
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.single_tasks import each_by_index
from svigil.backend.model.verdict import Verdict
from svigil.backend.model.workflows import Workflow
from svigil.backend.programs.sources import Sources
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.batch.environments import Environment
from svigil.backend.slurm.client import Site
from svigil.backend.slurm.queue.log_paths import Naming

V = TypeVar("V")


class Need(Flag):
    """What a verb needs beyond the controller's word on the tasks. Each costs requests, or a wait for accounting."""

    NOTHING = 0
    STEPS = auto()  # and all else that only accounting knows
    LIMITS = auto()
    RECIPES = auto()
    SUBMIT_LINES = auto()
    EARLIER_CHANGES = auto()
    KILLED_DEPENDENTS = auto()
    PLACEMENTS = auto()
    LATER_RUNS = auto()
    LOGIN = auto()
    SAVED_WORK = auto()  # the checkpoints, and the source of the programs
    AWAITED_ARRAYS = auto()  # every task of an array that another job waits for


class Undeclared(Mapping[str, V]):
    """Stands for a fact that was not fetched, which must not pass for an empty one."""

    def __init__(self, need: Need) -> None:
        self._fault = RuntimeError(f"This verb does not declare {need}")

    def __getitem__(self, key: str) -> V:
        raise self._fault

    def __iter__(self) -> Iterator[str]:
        raise self._fault

    def __len__(self) -> int:
        raise self._fault


class ActionContext(Struct, kw_only=True, dict=True):
    """Every Task in it is a single one: pending ranges are spread out."""

    user: str = ""
    now: float = 0
    profile: Profile = Profile()
    targets: list[Task]
    named: set[str] = field(default_factory=set)  # the targets that were given by more than their array's id
    absent: list[str] = field(default_factory=list)  # indices that were named, but that Slurm does not know
    jobs: dict[str, Job]  # those of the targets, and the reruns and follow-ons that stem from them
    queued: Mapping[str, Task] = field(default_factory=dict)  # the controller's tasks of these and of related jobs
    queue: list[Task] = field(default_factory=list)  # all that the user has, in squeue's folded rows
    readings: Mapping[str, Reading] = field(default_factory=dict)
    shown: Mapping[str, Task] = field(default_factory=dict)  # each target as it was when the user chose it
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)  # as they were then
    workflows: Mapping[str, Workflow] = field(default_factory=dict)  # of the targets, by job id, as they were then
    lineage: Lineage = Lineage()
    known_origins: frozenset[str] = frozenset()  # every job that svigil had made by then
    unread_origins: str = ""  # why they could not be read
    site: Site = Site({})
    fetched_limits: Limits | None = None
    killed: Mapping[str, Dependency] = Undeclared(Need.KILLED_DEPENDENTS)  # by job id: what each waited for
    recipes: Mapping[str, Recipe] = Undeclared(Need.RECIPES)
    placements: Mapping[str, control.Placement] = Undeclared(Need.PLACEMENTS)
    attempts: Mapping[str, list[Attempt]] = Undeclared(Need.EARLIER_CHANGES)
    later_runs: LaterRuns = LaterRuns()
    checkpoints: Mapping[str, Checkpoints] = field(default_factory=dict)  # of the targets that have any
    unread_checkpoints: str = ""  # why they could not be looked for
    sources: Sources = field(default_factory=dict)
    log_folder: str = ""
    shell: Environment = Environment()  # svigil's own
    overtaken: bool = False  # an earlier plan for these tasks was outdated before it could be carried out
    # These two are filled in once a plan turns out to need them.
    originals: dict[str, Original] = field(default_factory=dict)  # by job id
    log_writers: Mapping[str, list[Task]] | None = None  # by path

    @property
    def limits(self) -> Limits:
        if self.fetched_limits is None:
            raise RuntimeError(f"This verb does not declare {Need.LIMITS}")
        return self.fetched_limits

    @cached_property
    def login(self) -> Login:
        folders = {name: value for name, value in self.shell.variables.items() if value.startswith("/")}
        return Login(Naming(self.user, self.site.features, {}), folders | {"USER": self.user})

    @cached_property
    def tasks(self) -> dict[str, Mapping[int | None, Task]]:
        """By job id and index."""
        return {job.id: each_by_index(job.tasks, self.queued) for job in self.jobs.values()}

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {task_id: number for job in self.jobs.values() for task_id, number in numbers(job).items()}

    @cached_property
    def _options(self) -> dict[str, dict[str, str]]:
        return {job_id: recipe.options_of(component_of(job_id)) for job_id, recipe in self.recipes.items()}

    @property
    def only_recipe(self) -> Recipe | None:
        """That of the targets, if they are of one job."""
        leaders = {task.leader_id for task in self.targets}
        return self.recipes.get(self.targets[0].job_id) if len(leaders) == 1 else None

    def reading(self, task: Task) -> Reading:
        return self.readings.get(task.id, UNREAD)

    def verdict(self, task: Task) -> Verdict:
        """Return the verdict that the user saw, or a new one if the task has since moved on."""
        shown = self.shown.get(task.id, task)
        is_as_shown = (shown.state, shown.started) == (task.state, task.started)
        if is_as_shown and task.id in self.verdicts:
            return self.verdicts[task.id]
        return judge(task, Evidence(self.reading(task) if is_as_shown else UNREAD), self.lineage)

    def was_active(self, task: Task) -> bool:
        """Whether it was running or waiting when the user chose it."""
        return self.shown.get(task.id, task).active

    def number(self, task: Task) -> int:
        """Which attempt of its job this is."""
        return self._numbers.get(task.parent_id, task.restarts + 1)

    def runs(self, task: Task) -> int:
        """How often it has run, counting the jobs that it stems from."""
        return self.number(task) + self.lineage.earlier_runs(task)

    def options(self, job_id: str) -> dict[str, str]:
        """Those that it was submitted with, as far as they are known."""
        return self._options.get(job_id, {})

    def is_routed(self, task: Task) -> bool:
        """Whether the site may have chosen its partition, and would choose again for a new job."""
        if original := self.originals.get(task.job_id):
            return original.is_routed
        return self.site.filters_jobs and "partition" not in self.options(task.job_id)

    def is_edited(self, task: Task) -> bool:
        """Whether its script's file now differs from what was submitted."""
        return task.job_id in self.recipes and bool(self.recipes[task.job_id].edited)
