"""A job's grid: one cell for each task and step, with pending ranges spread out."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome
from svigil.backend.model.work import work_of
from svigil.backend.model.workflows import Rule, Workflow
from svigil.tui.view.looks import look_of

_FIRST = (Phase.RUNNING, Phase.PENDING)


class Line(NamedTuple):
    """One line of a workflow's grid. The head's has no rule."""

    rule: Rule | None
    tasks: Sequence[Task]  # those that are in view; what has failed or runs comes first


def lines_of(workflow: Workflow, row: Job) -> list[Line]:
    shown = {task.id: task for task in row.tasks}
    by_rule = defaultdict(list)
    for task in row.tasks:
        by_rule[work.rule if (work := work_of(task)) else ""].append(task)

    def urgency(task: Task) -> tuple[bool, bool, int]:
        return task.id in workflow.retries, not task.has_failed_on_record, (*_FIRST, task.phase).index(task.phase)

    head = [Line(None, [shown[workflow.head.id]])] if workflow.head and workflow.head.id in shown else []
    return head + [Line(rule, sorted(by_rule[rule.name], key=urgency)) for rule in workflow.rules]


class Cells:
    def __init__(self, job: Job, workflow: Workflow | None = None) -> None:
        self.job = job
        self.workflow = workflow
        self.lines = lines_of(workflow, job) if workflow else []
        ranges = job.tasks if job.is_array else ()
        self.indices = [index for task in ranges for span in task.spans for index in span]
        self.records = [task for task in ranges for span in task.spans for _ in span]  # a range stands in each cell
        if self.indices != sorted(self.indices):  # a range has gaps that other tasks fill
            self.records = [self.records[n] for n in sorted(range(len(self.indices)), key=self.indices.__getitem__)]
            self.indices.sort()
        others = [task for line in self.lines for task in line.tasks] or job.cells[len(ranges) :]
        self.records += others
        self._others = {task.id: len(self.indices) + number for number, task in enumerate(others)}

    def __len__(self) -> int:
        return len(self.records)

    def task(self, position: int) -> Task:
        record = self.records[position]
        return record.narrowed([self.indices[position]]) if record.count > 1 and self.indices else record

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
