"""The CPU time that accounting has for tasks that may have hung before Slurm ended them."""

from collections.abc import Sequence
from contextlib import suppress

from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Task
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.resources.usage_query import runs_of_jobs

ASK_AGAIN_AFTER = 10  # seconds, and only once: accounting lags behind the end of a job


class SpentCpu:
    """Asks Slurm nothing unless there is such a task."""

    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._seconds: dict[str, dict[tuple[str, float | None], float]] = {}  # by job, and by attempt
        self._asked_at: dict[str, float] = {}

    def of(self, task: Task) -> float | None:
        """A step has none of its own here."""
        return self._seconds.get(task.job_id, {}).get((task.id, task.started))

    def forget_others(self, job_ids: set[str]) -> None:
        for job_id in self._asked_at.keys() - job_ids:
            self._seconds.pop(job_id, None)
            del self._asked_at[job_id]

    async def refresh(self, tasks: Sequence[Task]) -> None:
        """One answer covers a whole array, whose other tasks mostly end in the same way."""
        now = self._slurm.link.now()
        job_ids = {task.job_id for task in tasks if task.step is None and self._is_due(task, now)}
        if not job_ids:
            return
        self._asked_at |= dict.fromkeys(job_ids, now)
        with suppress(SlurmError, HostError):
            for run in await runs_of_jobs(self._slurm, [*map(JobRef.parse, sorted(job_ids))], is_live=False):
                if run.cpu_time is not None and run.task.ended and run.task.job_id in job_ids:
                    self._seconds.setdefault(run.task.job_id, {})[run.task.id, run.task.started] = run.cpu_time

    def _is_due(self, task: Task, now: float) -> bool:
        asked_at = self._asked_at.get(task.job_id, 0)
        was_too_early = asked_at < (task.ended or 0) + ASK_AGAIN_AFTER
        return self.of(task) is None and was_too_early and now - asked_at >= ASK_AGAIN_AFTER
