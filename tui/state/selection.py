"""The order and filter of the list, the cursor and the marks. They follow jobs by id when the rows move."""

from collections.abc import Callable, Set
from contextlib import suppress
from typing import Any

from svigil.backend.errors import InputError
from svigil.backend.model.campaigns import as_one_job
from svigil.backend.model.findings import Concern
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.parameters import parse_where
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import BY_RECORD, Outcome, leading
from svigil.backend.model.work import label_of
from svigil.tui.state.cells import Cells
from svigil.tui.view.looks import OUTCOMES

_ACTIVITY = {Phase.RUNNING: 0, Phase.PENDING: 1}
ORDERS: dict[str, Callable[[Job, Snapshot], Any]] = {
    "state": lambda job, _: (_ACTIVITY.get(job.phase, 2), -job.submitted),
    "newest": lambda job, _: -job.submitted,
    "name": lambda job, _: job.name.casefold(),
    "failures": lambda job, snapshot: -snapshot.tally(job)[Outcome.FAILED],
}


class Selection:
    def __init__(
        self, snapshot: Snapshot, named: Set[str] = frozenset(), place: str = "", *, is_own: bool = True
    ) -> None:
        """The jobs in `named` are those that the user asked for, and their campaigns begin unfolded."""
        self.snapshot = snapshot
        self.place = place  # the cluster's name, where it is one of several
        self.is_own = is_own  # or else these are colleagues' jobs
        self.order = "state"
        self.filter = ""
        self.jobs: list[Job] = []  # the rows: a campaign that is folded is one
        self._named = named
        self._turned: set[str] = set()  # the first job of each campaign that the user has folded or unfolded
        self.row = 0
        self.marks: set[str] = set()  # of jobs, tasks and steps
        self._concern_key = ""
        self._task_ids: dict[str, str] = {}  # each visited job's cell
        self._cells: dict[str, Cells] = {}
        self._arrange()

    def update(self, snapshot: Snapshot) -> None:
        changed = snapshot.jobs is not self.snapshot.jobs or snapshot.campaigns != self.snapshot.campaigns
        # A filter can ask for parameters and outcomes, which arrive after the jobs do.
        depends_on_logs = self.filter or self.order == "failures"
        has_read_more = snapshot.readings is not self.snapshot.readings or snapshot.recounts != self.snapshot.recounts
        self.snapshot = snapshot
        if changed or (depends_on_logs and has_read_more):
            present = {job.id for job in snapshot.jobs}
            self.marks = {mark for mark in self.marks if JobRef.parse(mark).job_id in present}
            present |= {job.id for job in self.jobs}
            self._cells = {job_id: cells for job_id, cells in self._cells.items() if job_id in present}
            self._task_ids = {job_id: task for job_id, task in self._task_ids.items() if job_id in present}
            self._arrange(keep=self.job.id if self.job else None)

    @property
    def job(self) -> Job | None:
        return self.jobs[self.row] if self.jobs else None

    @property
    def own_job(self) -> Job | None:
        """Return the Slurm job of the task under the cursor, even where its row is a whole campaign."""
        task = self.task
        return next((job for job in self.snapshot.jobs if task and job.id == task.job_id), None)

    @property
    def cells(self) -> Cells | None:
        return self.cells_of(self.job) if self.job else None

    @property
    def position(self) -> int:
        """Return the position of the cursor among the job's cells."""
        if not (cells := self.cells):
            return 0
        position = cells.position(self._task_ids.get(cells.job.id, ""))
        if position is None:
            position = cells.liveliest(self.snapshot)
            if len(cells) > 1 and cells.records[position].started:  # otherwise a better one may yet appear
                self._task_ids[cells.job.id] = cells.task(position).id
        return position

    @property
    def task(self) -> Task | None:
        return cells.task(self.position) if (cells := self.cells) else None

    @property
    def concern(self) -> Concern | None:
        return next((concern for concern in self.snapshot.concerns if concern.key == self._concern_key), None)

    def cells_of(self, job: Job) -> Cells:
        if job.id not in self._cells or self._cells[job.id].job is not job:
            self._cells[job.id] = Cells(job, self.snapshot.workflow_in(job))
        return self._cells[job.id]

    def move_to_row(self, row: int) -> None:
        self.row = max(0, min(row, len(self.jobs) - 1))

    def move_to_cell(self, position: int) -> None:
        if cells := self.cells:
            self._task_ids[cells.job.id] = cells.task(max(0, min(position, len(cells) - 1))).id

    def move_to(self, task_id: str) -> bool:
        """Put the cursor on a task, and clear the filter if that hides it. Return whether the task is listed."""
        job_id = JobRef.parse(task_id).job_id
        if not any(_holds(job, job_id) for job in self.jobs):
            self.set_filter("")
        row = next((row for row, job in enumerate(self.jobs) if _holds(job, job_id)), None)
        if row is not None:
            self.row = row
            self._task_ids[self.jobs[row].id] = task_id
        return row is not None

    def choose_concern(self, concern: Concern, step: int = 0) -> None:
        """Put the cursor on the concern's first task, or move it by `step` among them if it is there already."""
        ids = concern.task_ids
        here = self.task.id if self.task else ""
        number = ids.index(here) + step if concern.key == self._concern_key and here in ids else 0
        self._concern_key = concern.key
        if ids:
            self.move_to(ids[number % len(ids)])

    def set_filter(self, words: str) -> None:
        self.filter = words
        self._arrange()

    def next_order(self) -> None:
        names = list(ORDERS)
        self.order = names[(names.index(self.order) + 1) % len(names)]
        self._arrange()

    def fold(self) -> bool:
        """Fold or unfold the campaign under the cursor, and return whether there is one."""
        campaign = self.snapshot.campaign_of.get(self.task.job_id) if self.task else None
        if campaign:
            self._turned ^= {campaign.job_ids[0]}
            self._arrange()
        return bool(campaign)

    def _arrange(self, keep: str | None = None) -> None:
        """Filter, fold and sort the rows, keeping the cursor on its job.

        The job `keep` stays even if it no longer fits the filter, or the next key would act on its neighbour.
        """
        current = self.job.id if self.job else None
        task = self.task
        words = self.filter.casefold().split()
        jobs = self.snapshot.jobs
        shown = [job for job in jobs if not words or job.id == keep or all(self._fits(job, word) for word in words)]
        self.jobs = sorted(
            shown if words else self._folded(shown), key=lambda job: ORDERS[self.order](job, self.snapshot)
        )
        same = (row for row, job in enumerate(self.jobs) if job.id == current or (task and _holds(job, task.job_id)))
        self.move_to_row(next(same, self.row))
        if task and self.job and self.job.id != current and _holds(self.job, task.job_id):
            self._task_ids[self.job.id] = task.id

    def _folded(self, jobs: list[Job]) -> list[Job]:
        rows = {job.id: job for job in jobs}
        for campaign in self.snapshot.campaigns:
            # A workflow's own row has more to say than those of its jobs.
            begins_folded = bool(campaign.workflow) or self._named.isdisjoint(campaign.job_ids)
            is_folded = begins_folded != (campaign.job_ids[0] in self._turned)
            if is_folded and (members := [rows.pop(job_id) for job_id in campaign.job_ids if job_id in rows]):
                rows[campaign.name] = as_one_job(campaign, members)
        return list(rows.values())

    def _fits(self, job: Job, word: str) -> bool:
        """Return whether the job matches one word of the filter.

        A word such as `lr=0.01` is a condition, which one of the job's tasks has to meet.
        """
        if word in f"{self.place}:{_searchable(job, self.snapshot)}".casefold():
            return True
        with suppress(InputError):
            [condition] = parse_where(word)
            own = (self.snapshot.parameters(task.id).items() for task in job.tasks if task.started)
            return any(condition.holds({name.casefold(): value for name, value in each}) for each in own)
        return False


def job_ids(row: Job) -> list[str]:
    return [task.job_id for task in row.tasks] if row.is_campaign else [row.id]


def _holds(row: Job, job_id: str) -> bool:
    return row.id == job_id or (row.is_campaign and job_id in job_ids(row))


def _searchable(job: Job, snapshot: Snapshot) -> str:
    tally = snapshot.tally(job)
    states = " ".join(f"{outcome} {OUTCOMES[outcome].word}" for outcome in tally)
    # Slurm's word for the job counts only where it does not contradict the verdict.
    states += f" {job.state}" if leading(tally) in (BY_RECORD[job.phase].outcome, Outcome.SUCCEEDED) else ""
    states += " completed" if tally[Outcome.SUCCEEDED] else ""
    workflow = snapshot.workflow_of(job.id)
    names = f"{job.name} {label_of(job)} " + (f"{workflow.manager} {workflow.title}" if workflow else "")
    return f"{job.id} {names} {job.project} {states} {job.tasks[0].partition} {job.tasks[0].owner}"
