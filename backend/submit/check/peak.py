"""The most GPUs that the user's jobs can come to hold at one moment."""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping

from svigil.backend.model.ids import leader_of
from svigil.backend.model.jobs import Job
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.queue.held_gpus import gpus_held


class Load:
    """Knows how many GPUs each waiting or running job can hold, and which jobs must end before it starts."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._jobs = [job for job in jobs if job.active]
        self.gpus = {job.id: _most_gpus(job) for job in self._jobs}
        self._after: dict[str, set[str]] = {}
        for job in self._jobs:
            if texts := {task.dependency for task in job.tasks if task.active}:
                each = (self._named(Dependency.printed(text), job.name, job.id) for text in texts)
                self._after[job.id] = set.intersection(*each)

    def before(self, dependency: Dependency, name: str) -> set[str]:
        """Return the jobs that will have ended when a new job with this dependency and name starts."""
        ended = set[str]()
        fresh = self._named(dependency, name)
        while fresh:
            ended |= fresh
            fresh = {earlier for job_id in fresh for earlier in self._after.get(job_id, ())} - ended
        return ended

    def peak(self, without: Collection[str] = ()) -> int:
        """Return the most GPUs that can be held at once, by jobs of which none waits for another."""
        gpus = {job_id: count for job_id, count in self.gpus.items() if job_id not in without}
        edges = [(early, late) for late in gpus for early in self._after.get(late, ()) if early in gpus]
        return sum(gpus.values()) - _handed_on(gpus, edges)

    def _named(self, dependency: Dependency, name: str, own_id: str | None = None) -> set[str]:
        if dependency.any_of:
            return set()
        named = {term.target for term in dependency.terms if term.kind in ("afterok", "afterany", "afternotok")}
        singleton = any(term.kind == "singleton" for term in dependency.terms)
        if not named and not singleton:
            return set()
        return {
            job.id
            for job in self._jobs
            if job.leader_id in named
            or all(task.id in named for task in job.tasks if task.active)
            or (singleton and job.name == name and (not own_id or _number(job.id) < _number(own_id)))
        }


def _number(job_id: str) -> int:
    return int(leader_of(job_id))


def _most_gpus(job: Job) -> int:
    tasks = [task for task in job.tasks if task.active and task.reason != "DependencyNeverSatisfied"]
    throttled = job.throttle * max((task.gpus for task in tasks), default=0) if job.throttle else None
    everything = sum(task.gpus * task.count for task in tasks)
    return max(gpus_held(tasks), everything if throttled is None else min(everything, throttled))


def _handed_on(gpus: Mapping[str, int], edges: list[tuple[str, str]]) -> int:
    """Return the most GPUs that jobs can pass on to later jobs. By Dilworth's theorem this is a maximum flow."""
    room: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for early, late in edges:
        room["source"][f"{early} ends"] = gpus[early]
        room[f"{late} starts"]["sink"] = gpus[late]
        room[f"{early} ends"][f"{late} starts"] = room[f"{late} starts"][f"{late} ends"] = math.inf
    total = 0
    while path := _path(room):
        flow = min(room[start][end] for start, end in path)
        for start, end in path:
            room[start][end] -= flow
            room[end][start] += flow
        total += int(flow)
    return total


def _path(room: Mapping[str, Mapping[str, float]]) -> list[tuple[str, str]]:
    came_from = {"source": "source"}
    frontier = deque(["source"])
    while frontier and "sink" not in came_from:
        start = frontier.popleft()
        for end, left in room.get(start, {}).items():
            if left and end not in came_from:
                came_from[end] = start
                frontier.append(end)
    path = []
    end = "sink"
    while end in came_from and end != "source":
        path.append((came_from[end], end))
        end = came_from[end]
    return path
