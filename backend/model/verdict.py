"""What svigil says of a task. `diagnosis.judge` decides it, and every view only shows it."""

from collections import Counter
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from svigil.backend.model.findings import Culprit, Diagnosis, FillingDisk, Hang
from svigil.backend.model.jobs import Phase
from svigil.backend.model.roles import Role

Verb = Literal["requeue", "cancel", "extend", "release", "inspect"]
Change = Literal["memory", "time", "nodes", "environment", "edit", "resume"]
_OPTIONS = {"environment": ["--env", "current"], "edit": ["--edited"], "resume": ["--resume"]}


class Outcome(StrEnum):
    """In the order in which they speak for a job with several tasks."""

    RUNNING = "running"
    PENDING = "pending"
    FAILED = "failed"  # Slurm says so, or its program died and the script hid that
    DOUBTFUL = "doubtful"  # it exited with 0, but stopped short, diverged, lost a worker or left no log to read
    UNKNOWN = "unknown"  # Slurm has not said how it ended
    UNCHECKED = "unchecked"  # it exited with 0, and its logs have yet to be read
    CANCELLED = "cancelled"
    CONTINUED = "continued"  # another job carries its work on, or it is a pilot that ended as pilots do
    SUCCEEDED = "succeeded"

    @property
    def published(self) -> "Outcome":
        """In JSON, only the counts tell an unchecked task from an unknown one."""
        return Outcome.UNKNOWN if self is Outcome.UNCHECKED else self


class Remedy(Struct, frozen=True):
    verb: Verb
    ids: tuple[str, ...]  # what the verb applies to, which is not always the task itself
    change: Change | None = None

    @property
    def command(self) -> str:
        options = _OPTIONS.get(self.change or "", [])
        ids = (f"'{each}'" if "[" in each else each for each in self.ids)
        return " ".join(["svigil", self.verb, *ids, *options])


class Verdict(Struct, frozen=True):
    outcome: Outcome
    problem: Diagnosis | None = None  # what is wrong, with its evidence
    remedy: Remedy | None = None
    culprit: Culprit | None = None
    advice: str = ""
    trouble: str = ""  # its group in "Needs you"; empty if it does not need the user
    successor: str | None = None  # the job that carries its work on
    later_success: str | None = None  # a job with the same work that the user has submitted since
    failed_steps: tuple[str, ...] = ()  # those that it failed by, though Slurm calls it completed
    is_packed: bool = False  # they are runs of their own, which can be rerun without the rest of the job
    role: Role = Role.RUN
    disk: FillingDisk | None = None  # one that it writes to, and that will be full before it ends

    @property
    def failed_runs(self) -> tuple[str, ...]:
        return self.failed_steps if self.is_packed else ()

    @property
    def hang(self) -> Hang | None:
        return self.problem.hang if self.problem else None


# What Slurm's record says by itself. It cannot say that a task succeeded.
BY_RECORD = {
    Phase.PENDING: Verdict(Outcome.PENDING),
    Phase.RUNNING: Verdict(Outcome.RUNNING),
    Phase.COMPLETED: Verdict(Outcome.UNCHECKED),
    Phase.FAILED: Verdict(Outcome.FAILED),
    Phase.CANCELLED: Verdict(Outcome.CANCELLED),
    Phase.UNKNOWN: Verdict(Outcome.UNKNOWN),
}


def leading(tally: Counter[Outcome]) -> Outcome:
    """Return the outcome that stands for all the counted tasks."""
    return next((outcome for outcome in Outcome if tally[outcome]), Outcome.UNKNOWN)
