"""Tells a job from older ones that had its id. A later submit time alone does not: a requeue sets one too."""

from collections.abc import Iterable

from svigil.backend.model.jobs import Task

PURGE_DELAY = 120  # seconds by which the controller may outlast MinJobAge


class ReusedIds:
    def __init__(self, min_job_age: float) -> None:
        self.born = 0.0  # what was submitted earlier belongs to another job
        self._memory = (min_job_age or float("inf")) + PURGE_DELAY
        self._last_known: dict[float, float] = {}  # by submit time
        self._requeues: set[float] = set()

    @property
    def submitted(self) -> float:
        """The first submit time that is known of the present job."""
        return min(self._last_known, default=0)

    def consider(self, rows: Iterable[Task], now: float) -> bool:
        """Take rows of either command, and tell whether they show that the job known so far is an older one."""
        known = self.submitted
        for row in rows:
            if row.step is None and (submitted := row.submitted) and submitted >= self.born:
                runs_until = (row.started or submitted) + (row.time_limit or 0)
                last = row.ended or (now if row.queued else min(now, runs_until))
                self._last_known[submitted] = max(self._last_known.get(submitted, 0), last)
                if row.restarts:
                    self._requeues.add(submitted)
                elif row.queued and row.count == 1:  # a range speaks for its first task only
                    self.born = submitted
        # The controller cannot requeue what it has forgotten.
        remembered_until = None
        for submitted, last in sorted(self._last_known.items()):
            if remembered_until and submitted > remembered_until and submitted not in self._requeues:
                self.born = max(self.born, submitted)
            remembered_until = max(remembered_until or 0, last + self._memory)
        self._last_known = {submitted: last for submitted, last in self._last_known.items() if submitted >= self.born}
        return 0 < known < self.born
