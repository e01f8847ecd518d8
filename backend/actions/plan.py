"""A plan: what will happen in plain words, the steps that bring it about, and what Slurm must show afterwards."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Literal, TypeVar

from msgspec import Struct, field

from svigil.backend.history.attempts import Attempt, Log
from svigil.backend.model.ids import MAX_INDEX
from svigil.backend.model.jobs import Task
from svigil.backend.model.lineage import Origin
from svigil.backend.model.text import listed, plain
from svigil.backend.slurm.batch.options import spell_options
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.submissions import Submission
from svigil.backend.slurm.control import Change, Command, names

NAME_WIDTH = 30
K = TypeVar("K", bound=Hashable)
Goal = Literal["cancelled", "signalled", "requeued", "submitted", "held", "released", "changed", "throttled"]


class BaseStep(Struct, frozen=True, kw_only=True):
    """A step's tag is stored, and tells the probe what to do, so it must never change."""

    name: str = ""
    needs: tuple[str, ...] = ()  # the names of steps without which this one is left out


class RunCommand(BaseStep, frozen=True, tag="Run"):
    argv: Command
    stdin: str = ""

    def __str__(self) -> str:
        return shlex.join(self.argv) + (f" <<END\n{self.stdin}END" if self.stdin else "")


class AwaitStop(BaseStep, frozen=True, tag="AwaitStop"):
    argv: Command
    task_ids: tuple[str, ...]

    def __str__(self) -> str:
        return "# wait until the processes have ended"


class KeepLogs(BaseStep, frozen=True, tag="KeepLogs"):
    logs: tuple[Log, ...]
    movable: tuple[str, ...] = ()  # those that nothing else writes to

    def __str__(self) -> str:
        path, beside, _ = self.logs[0]
        return shlex.join(["cp", "-p", path, beside]) + (f" # and {len(self.logs) - 1:,} more" * (len(self.logs) > 1))


class Launch(BaseStep, frozen=True, tag="Launch"):
    """Its name stands for the new job's id in later steps, and in what is expected."""

    request: Request
    submission: Submission
    origin: Origin

    def __str__(self) -> str:
        return sbatch_line(self.request)


Step = RunCommand | AwaitStop | KeepLogs | Launch


class Expectation(Struct, frozen=True, omit_defaults=True):
    goal: Goal
    ids: tuple[str, ...]
    change: Change = Change()
    count: int = 0  # the restarts before a requeue, or the new throttle
    step: str = ""  # the name of the step whose complaint explains a miss


class Plan(Struct, kw_only=True):
    """Planners add to one; nothing changes it once it has been shown."""

    verb: str
    tasks: list[Task] = field(default_factory=list)  # as they were when it was made
    effects: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)  # named tasks that it cannot act on
    doubts: list[str] = field(default_factory=list)  # what only a person can settle
    documents: dict[str, str] = field(default_factory=dict)  # by title: a difference or a letter
    drafts: dict[str, str] = field(default_factory=dict)  # by step id: scripts that the user can edit
    steps: list[Step] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)  # those that it ends or supersedes
    trials: list[tuple[Task, Change]] = field(default_factory=list)  # to put to Slurm before anything is stopped

    @property
    def title(self) -> str:
        """With the job's name, by which a mistyped id shows."""
        names = {plain(task.name)[:NAME_WIDTH] for task in self.tasks}
        return f"{self.verb.capitalize()} {label(self.tasks)}" + (f" ({names.pop()})" if len(names) == 1 else "")

    @property
    def commands(self) -> list[str]:
        return [str(step) for step in self.steps]

    def run(self, argv: Command, *expected: Expectation, needs: Iterable[str] = (), stdin: str = "") -> None:
        name = f"step {len(self.steps)}"
        self.steps.append(RunCommand(argv, stdin, name=name, needs=tuple(needs)))
        self.expectations += [Expectation(e.goal, e.ids, e.change, e.count, name) for e in expected]

    def next_job(self) -> str:
        """What stands for the id of the next job to be submitted."""
        launches = sum(isinstance(step, Launch) for step in self.steps)
        return f"<new{launches + 1 if launches else ''}>"


def expect(goal: Goal, tasks: Iterable[Task], change: Change | None = None, count: int = 0) -> Expectation:
    return Expectation(goal, tuple(names(tasks)), change or Change(), count)


def sbatch_line(request: Request) -> str:
    return shlex.join(["sbatch", *spell_options(request.options), request.name, *request.arguments])


def label(tasks: Iterable[Task]) -> str:
    """`812_[3,9], 813`, cut short if need be."""
    return listed([short(name) for name in names(tasks, MAX_INDEX)])


def short(name: str) -> str:
    return name if len(name) <= 44 else f"{name[:40].rpartition(',')[0]},...]"


def grouped(tasks: Iterable[Task], key: Callable[[Task], K]) -> dict[K, list[Task]]:
    groups: dict[K, list[Task]] = defaultdict(list)
    for task in tasks:
        groups[key(task)].append(task)
    return dict(groups)


def split(tasks: Iterable[Task], test: Callable[[Task], object]) -> tuple[list[Task], list[Task]]:
    """Those that pass, and the others."""
    groups = grouped(tasks, lambda task: bool(test(task)))
    return groups.get(True, []), groups.get(False, [])
