"""Which job is a rerun or a follow-on of which."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from svigil.backend.model.ids import JobRef, job_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.single_tasks import spread

FOLLOWS = "svigil-follows="  # in a follow-on's comment, once the job that it follows has been replaced
_SLACK = 120  # between a plan's start and its job's submit time, which a slow controller or another clock may cause


class Origin(Struct, frozen=True, kw_only=True, dict=True):
    """Where a job that svigil submitted comes from. Its tasks have the indices of those that they stand for."""

    kind: Literal["rerun", "follow-on"]
    parent: str  # 811, 812_[3,9] or 811.2
    made: float = 0
    runs: int = 1  # the most that any of those tasks has had, in all the jobs before this one
    guessed_environment: bool = True  # that of the first job was not known in full, as it never was in old records

    @cached_property
    def ref(self) -> JobRef:
        return JobRef.parse(self.parent)

    def is_about(self, job: Job) -> bool:
        """Whether it means this job, be that the old one or the new, and not a later one with the same id."""
        return job.was_submitted_at(self.made + _SLACK)


class Lineage(Struct, frozen=True, dict=True):
    origins: Mapping[str, Origin] = field(default_factory=dict)  # by the id of the new job, oldest first
    jobs: Mapping[str, Job] = field(default_factory=dict)  # those of the old and the new ones that are known
    queued: Mapping[str, Task] = field(default_factory=dict)  # the controller's word on single tasks of ranges

    @classmethod
    def of(
        cls, origins: Mapping[str, Origin], jobs: Iterable[Job], queued: Mapping[str, Task] | None = None
    ) -> "Lineage":
        """Of the stored origins, those that are about these jobs."""
        by_id = {job.id: job for job in jobs}
        kept = {}
        related: dict[str, Job] = {}
        for child, origin in sorted(origins.items(), key=lambda item: item[1].made):
            known = {job_id: by_id[job_id] for job_id in (child, origin.ref.job_id) if job_id in by_id}
            if known and all(map(origin.is_about, known.values())):
                kept[child] = origin
                related |= known
        return cls(kept, related, queued or {})

    def family(self, job_ids: Iterable[str]) -> set[str]:
        """These jobs, and all that stem from them or their forebears: a rerun takes over its parent's follow-ons."""
        found = set(job_ids)
        forebears = set(found)
        while more := {self.origins[each].ref.job_id for each in forebears & self.origins.keys()} - forebears:
            forebears |= more
        while more := {child for each in found | forebears for child in self.children(each)} - found:
            found |= more
        return found

    def children(self, job_id: str) -> dict[str, Origin]:
        return self._children.get(job_id, {})

    def earlier_runs(self, task: Task) -> int:
        """How often it has run in the jobs that it stems from."""
        return self.origins[task.job_id].runs if task.job_id in self.origins else 0

    @cached_property
    def guessed_environments(self) -> dict[str, str]:
        """The jobs that may lack some of their parent's environment, each with that parent."""
        return {child: origin.ref.job_id for child, origin in self.origins.items() if origin.guessed_environment}

    def is_follow_on(self, task: Task) -> bool:
        return task.job_id in self.origins and self.origins[task.job_id].kind == "follow-on"

    def follow_ons(self, task: Task) -> list[Task]:
        """Those that still wait for it, and theirs."""
        waiting = (
            own for own in self._offspring.get(task.id, ()) if self.is_follow_on(own) and own.phase is Phase.PENDING
        )
        return [found for follow_on in waiting for found in (follow_on, *self.follow_ons(follow_on))]

    def successor(self, task: Task) -> Task | None:
        """The task of another job that has taken over from this one, and has not been cancelled."""
        for child in reversed(self._offspring.get(task.id, ())):
            took_over = task.timed_out if self.is_follow_on(child) else not task.active
            if took_over and (later := self.successor(child) or child).phase is not Phase.CANCELLED:
                return later
        return None

    def forebears(self, task: Task) -> list[Task]:
        """Return the known tasks of earlier jobs whose work it goes on with, oldest first."""
        parent = self._parents.get(task.id)
        return [*self.forebears(parent), parent] if parent else []

    def taken_over_by(self, task: Task) -> str | None:
        """The latest job that was made to take over from this task, whatever has become of that since."""
        for child, origin in reversed(self.children(task.job_id).items()):
            ref = origin.ref
            is_named = ref.step == task.step and (ref.spans is None or any(task.index in span for span in ref.spans))
            if is_named and (origin.kind == "rerun" or task.timed_out):
                return child
        return None

    def continued_by(self, task: Task) -> str | None:
        """Return the job that carries on the work of an ended task. One that was cancelled does not."""
        if later := self.successor(task):
            return later.leader_id
        child = self.taken_over_by(task)
        return None if child in self.jobs else child

    def reruns_of(self, jobs: Iterable[Job]) -> dict[str, str]:
        """By the id of each ended task or step of these jobs, the job that was made to take over from it."""
        ended = (task for job in jobs if self.children(job.id) for task in job.cells if not task.active)
        return {task.id: child for task in ended if (child := self.taken_over_by(task))}

    @cached_property
    def _children(self) -> dict[str, dict[str, Origin]]:
        found: dict[str, dict[str, Origin]] = defaultdict(dict)
        for child, origin in self.origins.items():
            found[job_of(origin.parent)][child] = origin
        return found

    @cached_property
    def _parents(self) -> dict[str, Task]:
        known = {task.id: task for job in self.jobs.values() for task in job.cells}
        return {child.id: known[key] for key, children in self._offspring.items() if key in known for child in children}

    @cached_property
    def _offspring(self) -> dict[str, list[Task]]:
        """By the id of the task that each stands for."""
        found = defaultdict(list)
        for child, origin in self.origins.items():
            step = "" if origin.ref.step is None else f".{origin.ref.step}"
            for task in spread(self.jobs[child].tasks, self.queued) if child in self.jobs else ():
                moved = task.comment.partition(FOLLOWS)[2]
                parent = moved if moved.isdigit() else origin.ref.job_id
                index = "" if task.index is None else f"_{task.index}"
                found[parent + index + step].append(task)
        return found
