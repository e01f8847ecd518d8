"""One run of a workflow: its head, and its jobs by rule."""

import posixpath
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from svigil.backend.model.jobs import Task
from svigil.backend.model.verdict import Outcome
from svigil.backend.model.work import Manager


class Rule(Struct, frozen=True, kw_only=True):
    """The counts also cover the work that has no job in view, as far as the manager's log tells of it."""

    name: str
    tasks: tuple[Task, ...] = ()  # the latest try of each sample
    done: int = 0
    running: int = 0
    pending: int = 0  # in the queue, or yet to be submitted
    failed: int = 0
    total: int = 0
    usual: float | None = None  # how long one of its jobs takes; 0 for a rule that the head runs itself


class Workflow(Struct, frozen=True, kw_only=True, dict=True):
    manager: Manager
    run: str
    folder: str
    head: Task | None  # None where the manager runs outside Slurm
    children: tuple[Task, ...]  # every try, in the order of submission
    rules: tuple[Rule, ...]
    retries: Mapping[str, str]  # by the id of a failed child, the task in which a manager has tried that work again
    outcome: Outcome  # by Slurm's record and the manager's log. `Snapshot.outcome_of` also weighs the head's verdict.
    knows_its_total: bool = False  # Nextflow and Cromwell find more to do as they go
    seconds_to_go: float | None = None  # as of the last poll

    @property
    def title(self) -> str:
        """Its head's name, or else that of its folder."""
        folder = self.folder.removesuffix("/work")
        return self.head.name if self.head else posixpath.basename(folder)

    @property
    def done(self) -> int:
        return sum(rule.done for rule in self.rules)

    @property
    def total(self) -> int:
        return sum(rule.total for rule in self.rules)

    @cached_property
    def job_ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(task.job_id for task in (self.head, *self.children) if task))

    @cached_property
    def failures(self) -> tuple[Task, ...]:
        """The children whose last try in this run has failed."""
        return tuple(task for rule in self.rules if rule.failed for task in rule.tasks if task.has_failed_on_record)


class Child(NamedTuple):
    """What the verdict of a workflow's job takes from the workflow."""

    head: Task | None
    outcome: Outcome  # the workflow's
    retried_as: str | None = None


class Head(NamedTuple):
    """What the reading and the verdict of a head take from its workflow."""

    awaited: tuple[str, ...] = ()  # its children that run or wait
    last_end: float = 0  # of the others
    failures: tuple[str, ...] = ()  # the labels of those that have failed for good
    mended_by: str | None = None  # a job of the later run that has tried all of those again
    finishes_at: float | None = None
