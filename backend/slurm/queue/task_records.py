"""All that squeue and sacct have said about one task: each of its runs, and the steps of the last."""

from math import inf

from msgspec import Struct, structs

from svigil.backend.model.jobs import Phase, Task

# What only one of the two commands prints.
_EITHER = (
    *("restarts", "throttle", "cron", "gpus"),
    *("command", "submit_line", "comment", "stdout_pattern", "stderr_pattern"),
)


class TaskRecords(Struct, gc=False):
    """A requeue gives a task a new submit time, which tells its runs apart."""

    live: Task | None = None  # squeue's row, while there is one
    records: tuple[Task, ...] = ()  # one for each run, oldest first
    steps: dict[int, Task] | None = None
    failed_steps: dict[tuple[int, float], Task] | None = None  # by number and start, since each run numbers anew
    over: float | None = None  # the submit time of a run that a pending range has replaced
    accounted: float | None = None  # the submit time of the last run whose end accounting has recorded
    revoked: Task | None = None  # the latest word that another cluster has it

    @property
    def current(self) -> Task | None:
        """The controller is right about what it still has; the latest record stands in for the rest."""
        if self.revoked and not self.live and not self._has_run_since(self.revoked):
            return structs.replace(lost(self.revoked), state=self.revoked.state)
        if self.live or not self.records or self.records[-1].submitted == self.over:
            return self.live
        return lost(self.records[-1]) if self.records[-1].active else self.records[-1]

    def attempts(self, current: Task | None) -> list[Task]:
        if current and current.cron:
            return []  # its earlier runs were no tries at this one
        return [
            structs.replace(run, state="REQUEUED", phase=Phase.PENDING) if run.phase is Phase.RUNNING else run
            for run in self.records
            if run.started
            and run.state != "RESIZING"  # a record of its own, but the same run
            and not (current and (run.started == current.started or (run.submitted or 0) >= (current.submitted or 0)))
        ]

    def steps_of(self, current: Task) -> list[Task]:
        if current.started is None or not self.steps:
            return []
        # Step numbers begin again with each run, and an earlier run may have used more of them.
        steps = (step for _, step in sorted(self.steps.items()) if (step.started or 0) >= current.started - 1)
        return [step if current.active or not step.active else lost(step) for step in steps]

    def failed_steps_of(self, run: Task) -> list[Task]:
        """Of an earlier run."""
        steps = sorted((self.failed_steps or {}).items())
        return [step for (_, started), step in steps if (run.started or 0) <= started <= (run.ended or 0)]

    def note(self, task: Task) -> bool:
        """Take a row of either command, and tell whether it is news."""
        if task.step is not None:
            return self._note_step(task.step, task)
        if task.elsewhere:
            return self._note_revoked(task)
        if self.live and self.live.cron and (task.submitted or 0) < (self.live.submitted or 0):
            return False  # there can be one for each minute of the history
        before = (self.records, self.accounted)
        if task.queued:
            self.over = None
        elif task.ended:
            self.accounted = max(self.accounted or 0, task.submitted or 0)
        known = next((run for run in self.records if run.submitted == task.submitted), None)
        others = () if task.cron else (run for run in self.records if run is not known)
        record = _merged(known, task) if known else structs.replace(task, queued=False) if task.queued else task
        if record != known:
            self.records = tuple(sorted((*others, record), key=lambda run: run.submitted or 0))
        return before != (self.records, self.accounted)

    def fold(self) -> None:
        """The task waits in a range now, so whatever ran is an earlier attempt."""
        self.records = tuple(run for run in self.records if run.started)
        self.over = self.records[-1].submitted if self.records else None

    def _has_run_since(self, revoked: Task) -> bool:
        """Accounting may list the whole federation: the run of one cluster, beside a revoked copy of each other."""
        return any(
            run.phase is not Phase.PENDING and (run.ended or inf) > (revoked.submitted or 0) for run in self.records
        )

    def _note_revoked(self, task: Task) -> bool:
        known = self.revoked
        if known and not task.queued and (task.submitted or 0) <= (known.submitted or 0):
            return False
        self.revoked = task
        return task != known

    def _note_step(self, number: int, step: Task) -> bool:
        self.steps = self.steps or {}
        known = self.steps.get(number)
        key = number, step.started or 0
        if is_new_failure := step.phase is Phase.FAILED and key not in (self.failed_steps or ()):
            self.failed_steps = self.failed_steps or {}
            self.failed_steps[key] = step
        if known and (known == step or _progress(step) < _progress(known)):
            return is_new_failure
        self.steps[number] = step
        return True


def lost(task: Task) -> Task:
    return structs.replace(
        task, state="UNKNOWN", phase=Phase.UNKNOWN, reason="", ended=None, expected_start=None, queued=False
    )


def _progress(task: Task) -> tuple[float, bool]:
    return task.started or 0, task.ended is not None


def _merged(known: Task, update: Task) -> Task:
    """Two records of one run.

    An end is final, since accounting lags and later rewrites a failure to REQUEUED. Only the controller may restate
    it: before 25.11, accounting reports exit code 137 as 9.
    """
    if update.queued and not update.active:
        wins = True
    else:
        wins = known.active and (not update.active or _progress(update)[::-1] >= _progress(known)[::-1])
    main, other = (update, known) if wins else (known, update)
    gaps = {field: getattr(other, field) for field in _EITHER if not getattr(main, field)}
    both = {"batch": known.batch and update.batch, "requeueable": known.requeueable and update.requeueable}
    return structs.replace(main, **gaps, **both, queued=False)
