"""Starts, runs and ends the demo's tasks on a clock that is passed in."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from svigil.backend.demo.workload import CRASHES, Workload
from svigil.backend.model.ids import JobRef
from svigil.backend.model.units import HOUR

NODES = [f"gpu{number:02}" for number in range(1, 9)]
GPUS_PER_NODE = 4


@dataclass
class SimulatedTask:
    """A job, an array task or a step. One with steps lasts as long as they do."""

    job: int
    name: str
    submitted: float
    workload: Workload | None = None
    index: int | None = None
    step: int | None = None
    steps: list["SimulatedTask"] = field(default_factory=list)
    project: str = "vit"
    arguments: str = ""  # of its script
    gpus: int = 1
    limit: float = HOUR
    memory: int = 64 * 1024
    excluded: str = ""
    after: str = ""  # the task that must succeed first
    not_before: float = 0
    state: str = "PENDING"
    reason: str = "None"
    held: bool = False
    restarts: int = 0
    node: str = ""
    started: float | None = None
    ended: float | None = None
    output: Iterator[tuple[float, str]] = field(default_factory=lambda: iter(()))
    upcoming: tuple[float, str] | None = None
    sampled_until: float = 0

    @property
    def id(self) -> str:
        return (
            f"{self.job}{'' if self.index is None else f'_{self.index}'}{'' if self.step is None else f'.{self.step}'}"
        )

    @property
    def log(self) -> str:
        return f"logs/{self.name}-{self.id.partition('.')[0]}.out"


class Scheduler:
    def __init__(self, folder: Path, runs: list[SimulatedTask], throttles: dict[int, int]) -> None:
        self.folder = folder
        self.runs = runs
        self.throttles = throttles
        self.earlier: list[SimulatedTask] = []
        self.last_week: list[SimulatedTask] = []  # only reports reach so far back
        self.now = min(run.submitted for run in runs)
        for project in {run.project for run in runs}:
            (folder / project / "logs").mkdir(parents=True)

    def named(self, name: str) -> list[SimulatedTask]:
        ref = JobRef.parse(name)
        runs = [run for run in self.runs if str(run.job) == ref.job_id]
        if ref.step is not None:
            return [step for run in runs for step in run.steps if step.step == ref.step]
        return [run for run in runs if ref.spans is None or any(run.index in span for span in ref.spans)]

    def advance(self, until: float) -> None:
        """In strides, so that the story so far takes no time to play."""
        while self.now < until:
            self.now = min(until, self.now + 30)
            for run in self.runs:
                if run.state == "RUNNING":
                    self._work(run)
            for run in self.runs:
                if run.state == "PENDING" and run.submitted <= self.now:
                    run.reason = self._obstacle(run) or self._start(run)

    def end(self, run: SimulatedTask, state: str, why: str = "") -> None:
        if run.state not in ("PENDING", "RUNNING"):
            return
        if why and run.started:
            self._write(run, f"\nslurmstepd: error: *** JOB {run.job} ON {run.node} CANCELLED {why}***\n", self.now)
        run.state = state
        run.ended = self.now
        run.reason = "None"
        for step in run.steps:
            self.end(step, "CANCELLED")

    def requeue(self, run: SimulatedTask) -> None:
        self.end(run, "REQUEUED")
        self.earlier.append(replace(run, steps=[]))
        run.restarts += 1
        run.submitted = max(self.now, run.submitted + 1)
        for part in (run, *run.steps):
            part.state = "PENDING"
            part.started = None
            part.ended = None
            part.node = ""
            part.workload = part.workload and part.workload._replace(fate="finish")  # here, a second try works

    def free_gpus(self, node: str) -> int:
        return GPUS_PER_NODE - sum(run.gpus for run in self.runs if run.node == node and run.state == "RUNNING")

    def _obstacle(self, run: SimulatedTask) -> str:
        awaited = {other.state for other in self.named(run.after)} - {"COMPLETED"} if run.after else set()
        siblings = sum(other.job == run.job and other.state == "RUNNING" for other in self.runs)
        if run.held:
            return "JobHeldUser"
        if awaited:
            return "Dependency" if awaited <= {"PENDING", "RUNNING"} else "DependencyNeverSatisfied"
        if 0 < self.throttles.get(run.job, 0) <= siblings:
            return "JobArrayTaskLimit"
        return "BeginTime" if run.not_before > self.now else ""

    def _start(self, run: SimulatedTask) -> str:
        node = next((n for n in NODES if n not in run.excluded and self.free_gpus(n) >= run.gpus), None)
        if not node:
            return "Resources"
        for number, part in enumerate((run, *run.steps)):
            part.state = "RUNNING"
            part.node = node
            part.started = self.now
            part.output = part.workload.output((run.index or 0) + number) if part.workload else iter(())
            part.upcoming = next(part.output, None)
            (self.folder / part.project / part.log).write_bytes(b"")
        return "None"

    def _work(self, run: SimulatedTask) -> None:
        age = self.now - (run.started or 0)
        pieces = []
        last = 0.0
        while run.upcoming and run.upcoming[0] <= age:
            last, text = run.upcoming
            pieces.append(text)
            run.upcoming = next(run.output, None)
        if pieces:
            self._write(run, "".join(pieces), (run.started or 0) + last)
        for step in run.steps:
            if step.state == "RUNNING":
                self._work(step)
        if not run.upcoming and all(step.ended for step in run.steps):
            self.end(run, "FAILED" if run.workload and run.workload.fate in CRASHES else "COMPLETED")
        elif age > run.limit and run.step is None:
            self.end(run, "TIMEOUT", "DUE TO TIME LIMIT ")

    def _write(self, run: SimulatedTask, text: str, when: float) -> None:
        folder = self.folder / run.project
        with (folder / run.log).open("a", encoding="utf-8") as log:
            log.write(text)
        tracked = folder / f"runs/{run.id}/version_{run.restarts}"
        if run.workload:
            run.workload.track(tracked, text)
        for path in (folder / run.log, *tracked.glob("metrics.csv")):
            os.utime(path, (when, when))
        for path in tracked.glob("hparams.yaml"):
            os.utime(path, (run.started or 0, run.started or 0))
