"""Whose logs to read next."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from svigil.backend.config.logs import LogSettings
from svigil.backend.locators.search_schedule import MOST_ENDED, has_a_script
from svigil.backend.logs.log import Cursor, Log
from svigil.backend.model.ids import job_of
from svigil.backend.model.jobs import Job, Phase, Task

FILES_PER_TICK = 100
FILES_PER_TASK = 50  # in one tick, so that a job of many ranks leaves room for the others
ENDED_PER_TICK = 50
FEW_LOGS = 8
TURN = 7.5  # the least seconds between looks at a log that is not on screen
SHOWN_TURN = 1.5  # and at the one that is: every other tick, since its pane fetches and marks the lines by itself
# The most seconds for which a log that tells of no trouble is left: one that talks is only skimmed for errors
# meanwhile, and a quiet one is not looked at. Less than MEASURE_AHEAD, so that a stall is still told on time.
REST = 23
UNWATCHED_SKIM = 55  # seconds for which a talking log is only skimmed, in a crowd or when nobody looks
SLURMS_DELAY = 5  # seconds between the end of a job and that of the steps that were ended with it
CROWD = 100  # with more tasks than this, less is kept of each


@dataclass(eq=False)
class Followed:
    """One attempt of a task, while its logs are being read."""

    task: Task
    logs: list[Log]
    looked_at: float = -math.inf  # on the monotonic clock
    woke_at: float | None = None  # when it was last seen to run again after being suspended
    read_as_of: float | None = None  # on the cluster's clock
    unread: list[Log] = field(default_factory=list)  # the rest of a round through its logs
    round_began: float | None = None  # on the cluster's clock
    size_read: int = 0  # of its logs together, as of its reading
    rests_until: float = -math.inf  # on the monotonic clock
    was_running: bool = False  # while it was followed
    is_last_round: bool = False  # the present round began after its end, when all its logs had been found
    is_read_to_end: bool = False  # such a round is over

    @property
    def size(self) -> int:
        return sum(log.size for log in self.logs)

    def quiet_for(self, now: float) -> float:
        return now - max((log.changed_at or now for log in self.logs), default=now)

    @property
    def was_only_skimmed(self) -> bool:
        return any(log.skimmed for log in self.logs) and self.size == self.size_read


class Turn(NamedTuple):
    """Some or all of a task's logs, to be read now."""

    followed: Followed
    logs: list[Log]


@dataclass
class Changes:
    updated: list[Task] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)  # also those that have started again
    restated: set[str] = field(default_factory=set)  # ended tasks of which Slurm now gives another state


class LogSchedule:
    def __init__(self, settings: LogSettings) -> None:
        self.jobs: dict[str, Job] = {}
        self.tasks: dict[str, Task] = {}
        self.followed: dict[str, Followed] = {}  # whoever has waited longest is first
        self.recent_since = 0.0  # the tasks that ended before then are too many to keep all that is known of them
        self._settings = settings
        self._cells: dict[str, tuple[Task, ...]] = {}
        self._steps: dict[str, dict[str, list[Task]]] = {}  # by job and parent
        self._failed: dict[str, None] = {}  # waiting for a first read, the latest last
        self._ended: dict[str, None] = {}
        self._unlocated: dict[str, None] = {}  # ended tasks whose other logs have yet to be looked for
        self._located: Set[str] | None = None
        self._new_ends: dict[str, None] = {}
        # Where the logs of each task's previous attempt end, and those of ended ones that may yet be requeued.
        self._cursors: dict[str, dict[str, Cursor | None]] = {}
        self._retired: dict[str, dict[str, Cursor | None]] = {}

    def update(self, jobs: Sequence[Job], now: float) -> Changes:
        """Only a job that is a new object is looked into."""
        changes = Changes()
        earlier = self.jobs
        self.jobs = {job.id: job for job in jobs}
        for job_id in earlier.keys() - self.jobs.keys():
            changes.gone += self._remove(self._cells.pop(job_id))
            del self._steps[job_id]
        if not earlier.keys() <= self.jobs.keys():
            self._cursors = {key: kept for key, kept in self._cursors.items() if job_of(key) in self.jobs}
        for job in jobs:
            if job is not earlier.get(job.id):
                self._update(job, changes, now)
        ended = [task for task in changes.updated if task.id not in self.followed and self._has_a_log_to_read(task)]
        ended.sort(key=lambda task: task.ended or 0)
        if len(ended) > MOST_ENDED:
            self.recent_since = max(self.recent_since, ended[-MOST_ENDED].ended or 0)
        for task in ended:
            self.skip(task.id)
            self._new_ends[task.id] = None
            is_failed = task.phase is Phase.FAILED
            (self._failed if is_failed else self._ended if self.is_located(task) else self._unlocated)[task.id] = None
        return changes

    def set_located(self, task_ids: Set[str] | None) -> None:
        """Learn of which ended tasks the logs have been looked for since their end. None stands for all."""
        self._located = task_ids
        found = self._unlocated.keys() if task_ids is None else self._unlocated.keys() & task_ids
        for task_id in sorted(found, key=lambda each: self.tasks[each].ended or 0):
            self._ended[task_id] = self._unlocated.pop(task_id)

    def is_located(self, task: Task) -> bool:
        return self._located is None or task.id in self._located or task.step is not None or not has_a_script(task)

    def unchecked(self) -> Iterator[str]:
        """Yield the ended tasks whose logs have yet to be read to their end, in the order of their turns."""
        followed = (task_id for task_id, each in self.followed.items() if not (each.task.active or each.is_read_to_end))
        return chain(followed, reversed(self._failed), reversed(self._ended), reversed(self._unlocated))

    def take_new_ends(self) -> list[Task]:
        """Return each task that waits for a first read once, so that what is already known of it can be recalled."""
        new = [self.tasks[task_id] for task_id in self._new_ends if task_id in self.tasks]
        self._new_ends = {}
        return new

    def skip(self, task_id: str) -> None:
        """The task need not wait for a first read."""
        for waiting in (self._failed, self._ended, self._unlocated):
            waiting.pop(task_id, None)

    def steps_of(self, task: Task) -> Sequence[Task]:
        """A step's are itself, or all of its job's if it writes to that log."""
        if task.step is not None and not task.shares_log:
            return [task]
        return self._steps[task.job_id].get(task.parent_id, ())

    def logs_of_steps(self, task: Task) -> list[Log]:
        """Return the logs that are being read of those of a job's steps that have their own."""
        steps = (step for step in self.steps_of(task) if not step.shares_log) if task.step is None else ()
        return [log for step in steps if (own := self.followed.get(step.id)) for log in own.logs]

    def stirred_at(self, followed: Followed, now: float) -> float | None:
        """The latest sign of life outside a task's own logs. A running step that cannot be seen may be moving."""
        signs = [followed.woke_at]
        for step in self._steps[followed.task.job_id].get(followed.task.id, ()):
            # Slurm ends the steps with their job. Only a step's own log can say whether it worked until then.
            was_ended_too = step.shares_log and (step.ended or 0) >= (followed.task.ended or math.inf) - SLURMS_DELAY
            signs += step.started, None if was_ended_too else step.ended
            if step.active and not step.shares_log:
                logs = own.logs if (own := self.followed.get(step.id)) else []
                signs += [now if log.fresh or log.problem or log.skimmed else log.spoke_at for log in logs] or [now]
        return max(filter(None, signs), default=None)

    def is_sole_writer(self, task: Task) -> bool:
        """Whether the progress in a task's log is its own."""
        if not task.shares_log:
            return True
        writers = (step for step in self._steps[task.job_id][task.parent_id] if step.active and step.shares_log)
        return task.active and len([*islice(writers, 2)]) == 1

    def follow(self, task_id: str) -> Followed:
        self.skip(task_id)
        if task_id not in self.followed:
            task = self.tasks[task_id]
            self.followed[task_id] = Followed(task, self._logs(task, ()))
        return self.followed[task_id]

    def _logs(self, task: Task, kept: Sequence[Log]) -> list[Log]:
        """A step and its job read a file that they share only once."""
        parent = self.followed.get(task.parent_id)
        known = {log.path: log for log in (*kept, *(parent.logs if parent else ()))}
        return [known.get(path) or self._log(task, path) for path in task.log_paths]

    def _log(self, task: Task, path: str) -> Log:
        # The queue lags, so the last look at the previous attempt's log may have seen this attempt's lines.
        cursor = self._cursors.get(task.id, {}).get(path)
        earlier = cursor if cursor and cursor["mtime"] < (task.started or 0) else None
        samples = 256 if len(self.followed) + len(task.logs) <= CROWD else 64
        return Log(path, self._settings, earlier, samples, task.restarts)

    def begin_after(self, task_id: str, ends: Mapping[str, Cursor]) -> None:
        """Read a task's logs from where an earlier attempt ended, unless this instance saw that for itself."""
        followed = self.followed.get(task_id)
        if not followed or task_id in self._cursors:
            return
        self._cursors[task_id] = dict(ends)
        followed.logs = [self._log(followed.task, log.path) for log in followed.logs]
        followed.unread = []
        for step in self.steps_of(followed.task):
            if own := self.followed.get(step.id):
                own.logs = self._logs(own.task, own.logs)
                own.unread = []

    def retire(self, followed: Followed) -> None:
        """Its logs will not change any more, unless it is requeued."""
        del self.followed[followed.task.id]
        if followed.task.queued:
            self._retired[followed.task.id] = {log.path: log.cursor for log in followed.logs}

    def due(self, now: float, focus: str | None) -> list[Turn]:
        """This second's share. Failed tasks go first, but leave most of it to running ones that are waiting."""
        turns: dict[Followed, Turn] = {}
        room = FILES_PER_TICK
        shown = self.followed.get(focus or "")
        if shown and len(shown.logs) <= FEW_LOGS and now - shown.looked_at >= SHOWN_TURN:
            turns[shown] = self._turn(shown, now, room)
            room -= len(turns[shown].logs)
        overdue = (each for each in self.followed.values() if each.unread or self._is_due(each, now))
        in_turn = [*islice(overdue, room)]
        for source, leave in (
            (self._first_reads(self._failed), min(room * 3 // 4, len(in_turn))),
            (iter(in_turn), 0),
            (islice(self._first_reads(self._ended), ENDED_PER_TICK), 0),
        ):
            while room - leave >= 2 and (each := next(source, None)):
                if each not in turns:
                    turns[each] = self._turn(each, now, min(FILES_PER_TASK, room - leave))
                    room -= len(turns[each].logs)
        return [*turns.values()]

    def everything(self, now: float, most_new: int, *, is_first_pass: bool) -> list[Turn]:
        """Return whole turns for the followed tasks, and for `most_new` of those that wait for a first read."""
        waiting = islice(chain(self._first_reads(self._failed), self._first_reads(self._ended)), most_new)
        followed = [
            each for each in self.followed.values() if is_first_pass or not (each.task.active or each.is_last_round)
        ]
        everyone = [*dict.fromkeys([*followed, *waiting])]
        for each in everyone:
            each.unread = []
        return [self._turn(each, now, len(each.logs)) for each in everyone]

    def _turn(self, followed: Followed, now: float, most: int) -> Turn:
        if not followed.unread:
            followed.looked_at = now
            followed.round_began = None
            followed.is_last_round = not followed.task.active and self.is_located(followed.task)
            followed.unread = [] if self._is_read_for_its_job(followed) else [*followed.logs]
        logs = followed.unread[:most]
        del followed.unread[:most]
        self.followed[followed.task.id] = self.followed.pop(followed.task.id)
        return Turn(followed, logs)

    def _has_a_log_to_read(self, task: Task) -> bool:
        """A step that shares its job's log has nothing of its own to say, unless it failed or Slurm ended it alone."""
        if task.active or not task.started:
            return False
        parent = self.tasks.get(task.parent_id, task)
        was_ended_alone = task.phase is Phase.CANCELLED and (
            parent.phase is Phase.COMPLETED or parent.exited_with_error
        )
        return not task.shares_log or task.phase is Phase.FAILED or was_ended_alone

    def _is_read_for_its_job(self, step: Followed) -> bool:
        if len(step.logs) <= FEW_LOGS or not step.task.shares_log:
            return False
        parent = self.followed.get(step.task.parent_id)
        return bool(parent and set(parent.logs).issuperset(step.logs))

    def _is_due(self, followed: Followed, now: float) -> bool:
        awaits_last_round = not (followed.task.active or followed.is_last_round) and self.is_located(followed.task)
        return awaits_last_round or (now - followed.looked_at >= TURN and now >= followed.rests_until)

    def _first_reads(self, waiting: dict[str, None]) -> Iterator[Followed]:
        while waiting:
            yield self.follow(next(reversed(waiting)))

    def _update(self, job: Job, changes: Changes, now: float) -> None:
        cells = job.cells
        before = self._cells.get(job.id, ())
        self._cells[job.id] = cells
        earlier_steps = self._steps.get(job.id, {})
        steps = self._steps[job.id] = {}
        for step in job.steps:
            steps.setdefault(step.parent_id, []).append(step)
        present = {task.id for task in cells}
        changes.gone += self._remove([task for task in before if task.id not in present])
        for task in cells:
            known = self.tasks.get(task.id)
            self.tasks[task.id] = task
            has_same_steps = not steps or _states(steps.get(task.id, ())) == _states(earlier_steps.get(task.id, ()))
            if task == known and has_same_steps:
                continue
            if known and known.started and known.started != task.started:
                self._set_aside(task.id)
                changes.gone.append(task.id)
            elif known and not known.active and has_same_steps and not _has_news(known, task):
                if not task.queued:
                    self._retired.pop(task.id, None)
                continue  # the controller has forgotten it, or accounting has added a detail
            changes.updated.append(task)
            if known and not known.active and known.state != task.state:
                changes.restated.add(task.id)
            if task.phase is Phase.PENDING:
                self._set_aside(task.id)
            elif task.phase is Phase.RUNNING or task.id in self.followed:
                followed = self.follow(task.id)
                if followed.task.paused or followed.task.starting:
                    followed.woke_at = now
                followed.logs = self._logs(task, followed.logs)
                followed.unread = []
                followed.task = task
                followed.was_running |= task.active
                followed.is_last_round = followed.is_read_to_end = False
                followed.looked_at = followed.rests_until = -math.inf
                if not task.active:  # it has just ended: before all others
                    self._failed[task.id] = None

    def _set_aside(self, task_id: str) -> None:
        """The attempt is over. The next may append to its logs."""
        self.skip(task_id)
        followed = self.followed.pop(task_id, None)
        cursors = {log.path: log.cursor for log in followed.logs} if followed else self._retired.pop(task_id, None)
        if cursors:
            self._cursors[task_id] = cursors

    def _remove(self, tasks: Sequence[Task]) -> list[str]:
        for task in tasks:
            self._set_aside(task.id)
            del self.tasks[task.id]
        return [task.id for task in tasks]


def _states(steps: Iterable[Task]) -> list[str]:
    return [step.state for step in steps]


def _has_news(known: Task, task: Task) -> bool:
    """Whether the reading of an ended task may change. Its setup and the logs found are dropped once it is old."""
    has_new_logs = not set(task.log_paths) <= set(known.log_paths)
    return task.state != known.state or has_new_logs or (task.setup.is_sought and task.setup != known.setup)
