"""The "Needs you" list: every task's trouble, grouped by kind, worst first, without what the user has dismissed."""

from collections.abc import Iterable, Mapping

from svigil.backend.diagnosis.troubles import STALLS
from svigil.backend.model.findings import Cause, Concern, Detail
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.monitor.needs_you.trouble import Trouble
from svigil.backend.monitor.needs_you.wording import concerns_for, subject
from svigil.backend.store import JobShelf, Store

DISMISSALS = JobShelf("dismissed", list[str])
_FAILURES = [cause for cause in Cause if cause is not Cause.NAN_LOSS]
ORDER = (
    *(Cause.DISK_FULL, *(cause for cause in _FAILURES if cause is not Cause.DISK_FULL), "failed", Cause.NAN_LOSS),
    *(Detail.HUNG, Detail.ENDED_EARLY, Detail.LOST_WORKER, Detail.RANKS_ALONE),
    *(*STALLS.values(), "disk_filling", "will_time_out", "ending", "never_starts", "held", Detail.HUNG_AFTER_FINISHING),
    *("gpu_unused", "disagreement", "at_risk", "idle", "over_cap", "buffered"),
)


class Concerns:
    """Only the groups that have changed are worded again, so a large one costs nothing while it stands still."""

    def __init__(self, store: Store) -> None:
        self.jobs: Mapping[str, Job] = {}
        self._store = store
        self._groups: dict[str, dict[str, Trouble]] = {kind: {} for kind in ORDER}
        self._kinds: dict[str, str] = {}  # by task id
        self._worded: dict[str, list[Concern]] = {}
        self._dismissed: dict[str, set[str]] = {}  # by job id
        self._gpus = (0, 0)

    def put(self, task_id: str, task: Task | None, reading: Reading, verdict: Verdict | None) -> None:
        """Take a task's new verdict. With none, the task is gone."""
        trouble = Trouble(task, reading, verdict) if task and verdict and verdict.trouble else None
        if kind := self._kinds.pop(task_id, None):
            if self._groups[kind].pop(task_id) != trouble:
                self._worded.pop(kind, None)
        elif trouble:
            self._worded.pop(trouble.kind, None)
        if trouble:
            if trouble.kind != kind:
                self._worded.pop(trouble.kind, None)
            self._kinds[task_id] = trouble.kind
            self._groups[trouble.kind][task_id] = trouble

    def set_queue(self, jobs: Mapping[str, Job], gpus_in_use: int, cap: int | None) -> None:
        self.jobs = jobs
        self._gpus = (gpus_in_use, cap or 0)
        self._worded = {}
        self._dismissed = {job_id: tokens for job_id, tokens in self._dismissed.items() if job_id in jobs}
        over = _over_the_cap(jobs.values(), gpus_in_use - cap) if cap and gpus_in_use > cap else []
        self._groups["over_cap"] = {
            task.id: Trouble(task, UNREAD, Verdict(Outcome.RUNNING, trouble="over_cap")) for task in over
        }

    def concerns(self) -> tuple[Concern, ...]:
        for kind in self._groups.keys() - self._worded.keys():
            self._worded[kind] = self._word(kind)
        return tuple(concern for kind in ORDER for concern in self._worded[kind])

    async def dismiss(self, concern: Concern) -> None:
        """It is hidden here at once, even if it cannot be stored."""
        kind = concern.group
        group = self._groups[kind]
        job_ids = set()
        named = set(concern.task_ids)
        for trouble in group.values():
            if trouble.task.id in named or trouble.task.parent_id in named:
                job_ids.add(trouble.task.job_id)
                self._dismissed.setdefault(trouble.task.job_id, set()).add(_token(trouble))
        self._worded.pop(kind, None)
        jobs = [self.jobs[job_id] for job_id in job_ids]
        await self._recall(jobs)
        await DISMISSALS.write(self._store, [(job, sorted(self._dismissed.get(job.id, ()))) for job in jobs])

    async def recall(self) -> None:
        """Learn what was dismissed earlier, or in another instance."""
        job_ids = {trouble.task.job_id for group in self._groups.values() for trouble in group.values()}
        await self._recall([self.jobs[job_id] for job_id in job_ids])

    @property
    def troubled(self) -> int:
        return len(self._kinds) + len(self._groups["over_cap"])

    async def _recall(self, jobs: list[Job]) -> None:
        for job_id, tokens in (await DISMISSALS.read(self._store, jobs)).items():
            if not (known := self._dismissed.setdefault(job_id, set())).issuperset(tokens):
                known.update(tokens)
                self._worded = {}

    def _word(self, kind: str) -> list[Concern]:
        group = self._groups[kind]
        shown = [
            trouble
            for trouble in group.values()
            if not ((dismissed := self._dismissed.get(trouble.task.job_id)) and _token(trouble) in dismissed)
        ]
        if not shown:
            return []
        shown.sort(key=lambda each: (-self.jobs[each.task.job_id].submitted, each.task.job_id, each.task.index or 0))
        if kind != "over_cap":
            return concerns_for(kind, shown, self.jobs)
        tasks = [trouble.task for trouble in shown]
        note = "{} in use, cap {}".format(*self._gpus)
        ids = tuple(task.id for task in tasks)
        title = "Over the GPU cap"
        return [Concern(key=kind, kind=kind, title=title, subject=subject(tasks, self.jobs), note=note, task_ids=ids)]


def _token(trouble: Trouble) -> str:
    """A later attempt of the task is not covered. A pending range is one thing, whichever tasks it holds."""
    task = trouble.task
    return f"{trouble.kind} {task.id if task.count == 1 else task.job_id} {task.started or task.submitted or 0:.0f}"


def _over_the_cap(jobs: Iterable[Job], excess: int) -> list[Task]:
    """The tasks that started last."""
    holding = [task for job in jobs if job.active for task in job.tasks if task.phase is Phase.RUNNING and task.gpus]
    over = []
    for task in sorted(holding, key=lambda task: task.started or 0, reverse=True):
        if excess > 0:
            over.append(task)
            excess -= task.gpus
    return over
