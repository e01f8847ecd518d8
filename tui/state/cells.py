"""A job's grid: one cell for each task and step, with pending ranges spread out."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain

from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome
from svigil.tui.view.looks import look_of


class Cells:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.indices = [index for task in job.tasks for span in task.spans for index in span]
        self.records = [task for task in job.tasks for span in task.spans for _ in span]  # a range stands in each cell
        if self.indices != sorted(self.indices):  # a range has gaps that other tasks fill
            self.records = [self.records[n] for n in sorted(range(len(self.indices)), key=self.indices.__getitem__)]
            self.indices.sort()
        others = job.cells[len(job.tasks) :] if job.is_array else job.cells
        self.records += others
        self._others = {task.id: len(self.indices) + number for number, task in enumerate(others)}

    def __len__(self) -> int:
        return len(self.records)

    def task(self, position: int) -> Task:
        record = self.records[position]
        return record.narrowed([self.indices[position]]) if record.count > 1 else record

    def label(self, position: int) -> str:
        if position < len(self.indices):
            return str(self.indices[position])
        task = self.records[position]
        if self.job.is_campaign:
            return task.id
        return "job" if task.step is None else f"{task.index}.{task.step}" if task.spans else task.name

    def position(self, task_id: str) -> int | None:
        """Return the position of a task's cell. A range has its first cell, and a step without one has its task's."""
        if task_id in self._others:
            return self._others[task_id]
        digits = task_id.partition("_")[2].lstrip("[").partition(".")[0].partition(",")[0].partition("-")[0]
        if not digits.isdecimal():
            return None
        found = bisect_left(self.indices, int(digits))
        return found if self.indices[found : found + 1] == [int(digits)] else None

    def troubled(self, snapshot: Snapshot, after: int = -1) -> Iterator[int]:
        """Yield the troubled cells after `after`, wrapping round. A range counts once."""
        previous = self.records[after] if after >= 0 and self.records[after].count > 1 else None
        for position in chain(range(after + 1, len(self)), range(after + 1)):
            task = self.records[position]
            if task is not previous and look_of(task, snapshot.reading(task), snapshot.verdict(task)).troubled:
                yield position
            previous = task

    def liveliest(self, snapshot: Snapshot) -> int:
        """Return the cell where the cursor starts: one that runs and has a log of its own, or else one that failed."""
        tally = snapshot.tally(self.job)
        for outcome in (Outcome.RUNNING, Outcome.FAILED, Outcome.DOUBTFUL):
            first = (
                0 if self.job.is_array or self.job.is_campaign or all(task.shares_log for task in self.job.steps) else 1
            )
            if tally[outcome] or self.job.steps:
                for position in range(first, len(self)):
                    if snapshot.verdict(self.records[position]).outcome is outcome:
                        return position
        return 0
