"""A plan: what will happen in plain words, the steps that bring it about, and what Slurm must show afterwards."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct, field, structs

from svigil.backend.history.attempts import Attempt, Log
from svigil.backend.model.ids import MAX_INDEX, format_indices
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.limits import Shape
from svigil.backend.model.lineage import Origin
from svigil.backend.model.text import listed, plain
from svigil.backend.probe.secrets import mask_words
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.submissions import Submission
from svigil.backend.slurm.control import Change, Command, names

NAME_WIDTH = 30
STATE = ("phase", "restarts")
STATE_AND_LIMIT = (*STATE, "time_limit")
K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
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
        first = shlex.join(["cp", "-p", path, beside])
        return f"{first} # and {len(self.logs) - 1:,} more" if len(self.logs) > 1 else first


class Launch(BaseStep, frozen=True, tag="Launch"):
    """Its name stands for the new job's id in later steps, and in what is expected."""

    request: Request
    submission: Submission
    origin: Origin

    def __str__(self) -> str:
        return shlex.join(["sbatch", *mask_words(self.request.words)])


Step = RunCommand | AwaitStop | KeepLogs | Launch


class Expectation(Struct, frozen=True, omit_defaults=True):
    goal: Goal
    ids: tuple[str, ...]
    change: Change = Change()
    count: int = 0  # the restarts before a requeue, or the new throttle
    before: Change = Change()  # what the changed settings were, for the way back
    step: str = ""  # the name of the step whose complaint explains a miss
    new_jobs: tuple[str, ...] | None = None  # the Launch steps whose names stand for job ids in it; None in old records

    def resolved(self, jobs: Mapping[str, str]) -> "Expectation | None":
        """With the ids of the new jobs, given by step. None if one that it is about was not made."""
        names = self.new_jobs
        if names is None:
            names = tuple(re.findall(r"<new\d*>", " ".join([*self.ids, self.change.dependency or ""])))
        if not jobs.keys() >= set(names):
            return None

        def spelled(text: str) -> str:
            for name in names:
                text = text.replace(name, jobs[name])
            return text

        dependency, comment = (text and spelled(text) for text in (self.change.dependency, self.change.comment))
        change = structs.replace(self.change, dependency=dependency, comment=comment)
        return structs.replace(self, ids=tuple(map(spelled, self.ids)), change=change, new_jobs=())


class Doubt(NamedTuple):
    """What only a person can settle. With `--yes` it is a refusal."""

    words: str
    option: str = ""  # the flag that settles it


class Plan(Struct, kw_only=True):
    """Planners add to one; nothing changes it once it has been shown."""

    verb: str
    reruns: bool = False  # as its verb does
    tasks: list[Task] = field(default_factory=list)  # as they were when it was made
    # The facts that it rests on, which are checked again before it is carried out.
    rests_on: tuple[str, ...] = STATE_AND_LIMIT  # attributes of its tasks
    follow_ons: list[Task] = field(default_factory=list)  # further tasks that it cancels
    may_start: set[str] = field(default_factory=set)  # the pending tasks for whose start it provides
    shared_logs: set[str] = field(default_factory=set)  # what a rerun writes to that another job could write to as well
    effects: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)  # named tasks that it cannot act on
    doubts: list[Doubt] = field(default_factory=list)
    documents: dict[str, str] = field(default_factory=dict)  # by title: a difference or a letter
    drafts: dict[str, str] = field(default_factory=dict)  # by step id: scripts that the user can edit
    steps: list[Step] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)  # those that it ends or supersedes
    trials: list[tuple[Task, Change]] = field(default_factory=list)  # to put to Slurm before anything is stopped
    routed: dict[str, Shape] = field(
        default_factory=dict
    )  # by Launch step: the new jobs whose partition the site picks

    @property
    def title(self) -> str:
        """With the job's name, by which a mistyped id shows."""
        names = {plain(task.name)[:NAME_WIDTH] for task in self.tasks}
        return f"{self.verb.capitalize()} {label(self.tasks)}" + (f" ({names.pop()})" if len(names) == 1 else "")

    @property
    def commands(self) -> list[str]:
        return [str(step) for step in self.steps]

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]

    def run(self, argv: Command, *expected: Expectation, needs: Iterable[str] = (), stdin: str = "") -> None:
        name = f"step {len(self.steps)}"
        self.steps.append(RunCommand(argv, stdin, name=name, needs=tuple(needs)))
        self.expectations += [structs.replace(each, step=name, new_jobs=each.new_jobs or ()) for each in expected]

    def warn(self, sentence: str) -> None:
        if sentence not in self.warnings:
            self.warnings.append(sentence)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def allow_for_starts(self, tasks: Iterable[Task], consequence: str) -> None:
        """Say what becomes of array tasks that start before the plan is carried out, so that it need not be made anew.

        Without this, no plan for an array of short tasks would hold for long enough to be agreed to.
        """
        if waiting := [task for task in tasks if task.spans and task.phase is Phase.PENDING]:
            self.may_start |= {task.id for task in waiting}
            self.warn(f"The tasks of {label(waiting)} are starting. One that has started by then {consequence}.")

    def next_job(self) -> str:
        """What stands for the id of the next job to be submitted."""
        return f"<new{len(self.launches) + 1 if self.launches else ''}>"


def expect(
    goal: Goal, tasks: Iterable[Task], change: Change | None = None, count: int = 0, new_jobs: Iterable[str] = ()
) -> Expectation:
    tasks = list(tasks)
    change = change or Change()
    first = tasks[0]
    before = Change(
        time_limit=first.time_limit if change.time_limit else None,
        memory=first.memory // first.node_count if change.memory and first.memory else None,
        partition=first.partition if change.partition else None,
        qos=first.qos if change.qos else None,
        gpu_request=first.gpu_request if change.gpus else None,
    )
    return Expectation(goal, tuple(names(tasks)), change, count, before, new_jobs=tuple(new_jobs))


def label(tasks: Iterable[Task]) -> str:
    """`812_[3,9], 813` or `22-41`, cut short if need be."""
    ids = names(tasks, MAX_INDEX)
    plain_jobs = [int(name) for name in ids if name.isdigit()]
    if len(plain_jobs) > 3:
        return listed([*format_indices(plain_jobs).split(","), *(short(name) for name in ids if not name.isdigit())], 8)
    return listed([short(name) for name in ids])


def short(name: str) -> str:
    return name if len(name) <= 44 else f"{name[:40].rpartition(',')[0]},...]"


def grouped(tasks: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for task in tasks:
        groups[key(task)].append(task)
    return dict(groups)


def split(tasks: Iterable[T], test: Callable[[T], object]) -> tuple[list[T], list[T]]:
    """Those that pass, and the others."""
    groups = grouped(tasks, lambda task: bool(test(task)))
    return groups.get(True, []), groups.get(False, [])
