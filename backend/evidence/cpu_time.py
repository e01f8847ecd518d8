"""Whether a quiet task still works: by its CPU time and its I/O in `sstat`, and by the data files that it writes."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.jobs import Task
from svigil.backend.model.setup import PLACEHOLDERS
from svigil.backend.model.silence import BUSY, MOVING_DATA, Activity
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.logs import search
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.waiting_steps import has_waiting_step
from svigil.backend.slurm.resources.sstat import running_steps
from svigil.backend.slurm.resources.steps import Use
from svigil.backend.store import Store

ASK_EVERY = 20  # seconds, while some task has yet to be measured
MEASURE_EVERY = 5 * MINUTE  # a task that stays quiet
SHORTEST_WINDOW = 4  # Slurm counts CPU time in whole seconds
TASKS_AT_ONCE = 16  # the controller asks each one's nodes
TASKS_FOR_A_COMMAND = 64  # which has no later turn for the others


class Sample(NamedTuple):
    at: float
    uses: dict[str, Use]  # by raw step id


class Measurement(NamedTuple):
    """What a monitor found, which spares a command the wait for two samples."""

    quiet_since: float
    at: float
    activity: Activity


class Activities:
    """Asks Slurm nothing while every task talks."""

    def __init__(self, slurm: Slurm, store: Store) -> None:
        self.grew_at: dict[str, float] = {}  # by task id: when one of its data files last changed
        self._slurm = slurm
        self._store = store
        self._measured: dict[str, Activity] = {}
        self._samples: dict[str, Sample] = {}
        self._quiet_since: dict[str, float] = {}
        self._asked_at = -math.inf
        self._files_seen_at = -math.inf

    def of(self, task: Task, quiet_since: float) -> Activity | None:
        """None until this silence of the task's has been measured."""
        return self._measured.get(task.id) if self._quiet_since.get(task.id) == quiet_since else None

    async def refresh(self, quiet: Sequence[tuple[Task, float]], *, wait: bool) -> bool:
        """`quiet` has each task with the start of its silence. Gives whether anything new is known."""
        since = {task.id: at for task, at in quiet}
        lasting = {task_id for task_id, at in since.items() if self._quiet_since.get(task_id) == at}
        self._measured = {task_id: each for task_id, each in self._measured.items() if task_id in lasting}
        self._samples = {task_id: each for task_id, each in self._samples.items() if task_id in lasting}
        self._quiet_since = since
        tasks = [task for task, _ in quiet]
        now = self._slurm.link.now()
        has_news = False
        if tasks and (wait or now - self._files_seen_at >= ASK_EVERY / 2 or len(lasting) < len(tasks)):
            self._files_seen_at = now
            has_news = await self._look_at_files(tasks)
        tasks = [task for task in tasks if self.grew_at.get(task.id, 0) <= since[task.id]]
        if wait and (recalled := await self._recall(tasks, now)):
            tasks = [task for task in tasks if task.id not in recalled]
            has_news = True
        due = self._due(tasks, now)[: TASKS_FOR_A_COMMAND if wait else TASKS_AT_ONCE]
        if due and (wait or now - self._asked_at >= ASK_EVERY):
            await self._ask(due)
            if wait and (halfway := [task for task in due if task.id not in self._measured]):
                await asyncio.sleep(SHORTEST_WINDOW + 1)
                await self._ask(halfway)
            if not wait:
                await self._share(due)
            self._lend_to_siblings(tasks)
            has_news = True
        return has_news

    def forget(self, task_id: str) -> None:
        self.grew_at.pop(task_id, None)

    async def _recall(self, tasks: list[Task], now: float) -> set[str]:
        """Take over what a monitor has lately measured of these very silences, and return the ids of those tasks."""
        recalled = set()
        with suppress(HostError):
            stored = await self._store.read("activity", Measurement, [task.id for task in tasks])
            for task_id, each in stored.items():
                is_same_silence = abs(each.quiet_since - self._quiet_since[task_id]) < SHORTEST_WINDOW
                if is_same_silence and 0 <= now - each.at < MEASURE_EVERY:
                    self._measured[task_id] = each.activity
                    recalled.add(task_id)
        return recalled

    async def _share(self, tasks: list[Task]) -> None:
        measurements = {
            task.id: Measurement(self._quiet_since[task.id], self._sampled_at(task), self._measured[task.id])
            for task in tasks
            if task.id in self._measured
        }
        with suppress(HostError):
            await self._store.write("activity", measurements)

    def _due(self, tasks: list[Task], now: float) -> list[Task]:
        """Those that are half measured go first, then those that never were."""
        waiting = [task for task in tasks if task.id not in self._measured]
        waiting.sort(key=lambda task: task.id not in self._samples)
        stale = [task for task in tasks if task.id in self._measured and now - self._sampled_at(task) >= MEASURE_EVERY]
        stale.sort(key=self._sampled_at)
        if not waiting and now - self._asked_at < MINUTE:
            return []
        return waiting + stale

    def _sampled_at(self, task: Task) -> float:
        return self._samples[task.id].at if task.id in self._samples else -math.inf

    async def _ask(self, tasks: list[Task]) -> None:
        self._asked_at = self._slurm.link.now()
        try:
            at, uses = await running_steps(self._slurm, tasks, SHORTEST_WINDOW)
        except (SlurmError, HostError):
            at, uses = self._asked_at, {}
        for task in tasks:
            sample = Sample(at, _own(task, uses))
            earlier = self._samples.get(task.id)
            if earlier and at - earlier.at < SHORTEST_WINDOW:
                continue  # the profile's floor has held the answer back
            self._samples[task.id] = sample
            if activity := _activity(earlier, sample, at - self._quiet_since[task.id]):
                if activity.is_idle and await self._has_waiting_step(task, sample):
                    activity = activity._replace(has_waiting_step=True)
                self._measured[task.id] = activity

    async def _has_waiting_step(self, task: Task, sample: Sample) -> bool:
        """Asked only where another step runs, which may hold what it needs."""
        if task.step is None and any(step.partition(".")[2].isdecimal() for step in sample.uses):
            with suppress(SlurmError, HostError):
                return await has_waiting_step(self._slurm, task, SHORTEST_WINDOW)
        return False

    def _lend_to_siblings(self, tasks: list[Task]) -> None:
        """Of an array that is quiet as a whole, the tasks that wait their turn are taken to be as busy as the rest."""
        busy = {task.job_id: each for task in tasks if (each := self._measured.get(task.id)) and each.is_busy}
        for task in tasks:
            if task.spans and task.job_id in busy and task.id not in self._samples:
                self._measured[task.id] = busy[task.job_id]

    async def _look_at_files(self, tasks: list[Task]) -> bool:
        files = [(task.id, path) for task in tasks for path in _data_files(task)][:100]
        before = dict(self.grew_at)
        with suppress(HostError):
            times = await self._slurm.link.remote(search.changed_at)([path for _, path in files]) if files else []
            for (task_id, _), at in zip(files, times, strict=True):
                self.grew_at[task_id] = max(at or 0, self.grew_at.get(task_id, 0))
        return self.grew_at != before


def _data_files(task: Task) -> list[str]:
    return [each.path for each in task.setup.patterns if each.is_data and set(PLACEHOLDERS).isdisjoint(each.path)]


def _own(task: Task, uses: Mapping[str, Use]) -> dict[str, Use]:
    job = task.raw_id.partition(".")[0]
    if task.step is not None and not task.shares_log:
        return {step: use for step, use in uses.items() if step == f"{job}.{task.step}"}
    return {step: use for step, use in uses.items() if step.partition(".")[0] == job and not step.endswith(".extern")}


def _activity(earlier: Sample | None, sample: Sample, quiet_for: float) -> Activity | None:
    """None if it takes another sample to tell."""
    times = {step: use.cpu_time for step, use in sample.uses.items() if use.cpu_time is not None}
    if not times or len(times) < len(sample.uses):
        return Activity()
    if not earlier:
        # Whatever it has used since its start is too little to have kept it busy through this silence.
        used = sum(times.values()) + len(times)
        moved = sum(use.io or 0 for use in sample.uses.values())
        return Activity(0) if used < BUSY * quiet_for and moved < MOVING_DATA * quiet_for else None
    seconds = sample.at - earlier.at
    before = {step: earlier.uses.get(step, Use()) for step in times}
    # A sum falls when a process ends, which is activity too.
    cpu_time = sum(abs(time - (before[step].cpu_time or 0)) for step, time in times.items())
    io = sum(abs((use.io or 0) - (before[step].io or 0)) for step, use in sample.uses.items())
    return Activity(cpu_time / seconds, io / seconds)
