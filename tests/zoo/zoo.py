"""What the checks share: the jobs, the way to ask svigil, and what `svigil jobs` has said of each task.

Only `svigil jobs` is held against the truth. Every other face is held against `svigil jobs`, so a wrong verdict is
one miss, and a miss of another face means that the faces disagree.
"""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tests.cluster.harness import Lab
from tests.zoo.job import Job


class Miss(NamedTuple):
    job: Job | None  # None stands for a count of the whole queue.
    face: str
    said: str


@dataclass
class Zoo:
    lab: Lab
    jobs: list[Job]
    events: Path  # The monitor's notification command appends to this file.
    listed: dict[str, dict] = field(default_factory=dict)
    waiters: dict = field(default_factory=dict)  # The process of each job's `submit --wait`.
    pool: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(4))

    @property
    def ids(self) -> list[str]:
        return [job.id for job in self.jobs] + [job.successor for job in self.jobs if job.successor]

    def outcome(self, task: str) -> str:
        return self.listed[task]["outcome"]

    def count(self, outcome: str) -> int:
        return sum(task["outcome"] == outcome for task in self.listed.values())

    def ask(self, *argv: str) -> dict:
        """Return a command's JSON, which may tell of an error."""
        result = self.lab.svigil(*argv, "--json", timeout=600)
        assert result.stdout and "Traceback" not in result.stderr, result.stderr
        return json.loads(result.stdout)

    @staticmethod
    def tasks_of(document: dict) -> dict[str, dict]:
        """Return the tasks of `svigil jobs` by id, without the steps."""
        return {task["id"]: task for job in document["jobs"] for task in job["tasks"] if "." not in task["id"]}


def narrowed(face: str, jobs: list[Job], fault_of: Callable[[list[Job]], str]) -> list[Miss]:
    """Ask about all the jobs in one call, and about halves of them only if that finds a fault."""
    if not jobs or not (fault := fault_of(jobs)):
        return []
    if len(jobs) == 1:
        return [Miss(jobs[0], face, fault)]
    half = len(jobs) // 2
    misses = narrowed(face, jobs[:half], fault_of) + narrowed(face, jobs[half:], fault_of)
    return misses or [Miss(None, face, f"only with {len(jobs)} jobs named together: {fault}")]


def task_of(name: str) -> str:
    """Return the id of a step's task, or a task's own."""
    return name.partition(".")[0]
