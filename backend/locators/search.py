"""Looks for the files that a task's script, its steps, its launcher and the config say it may write."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.locators import matches
from svigil.backend.locators.locator import Found
from svigil.backend.locators.search_schedule import is_due
from svigil.backend.locators.setups import naming_of
from svigil.backend.locators.submitit import SubmititLogs
from svigil.backend.model.jobs import Job, LogFile, Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.setup import LogPattern
from svigil.backend.probe.logs import search
from svigil.backend.script.log_patterns import rank_patterns, users_pattern

FILES_PER_SECOND = 25  # that searches may look at, once each task has had its first
MOST_LOGS = 2048  # of one task


class Search(NamedTuple):
    """The latest one for a task or a step."""

    started: float | None  # tells the attempt
    at: float
    patterns: tuple[LogPattern, ...]
    logs: tuple[LogFile, ...]


class SearchLocator:
    def __init__(self, cluster: Cluster, scope: Scope) -> None:
        self._cluster = cluster
        self._submitit = SubmititLogs(cluster.link)
        self._searches: dict[str, dict[str, Search]] = {}  # by job, and task or step
        self._refreshed_at = -math.inf

    async def refresh(self, jobs: Sequence[Job]) -> None:
        now = self._cluster.link.now()
        tasks = [task for job in jobs for task in job.tasks if task.setup.is_sought]
        steps: dict[str, list[Task]] = {task.id: [] for task in tasks}
        for step in chain.from_iterable(job.steps for job in jobs):
            if not step.shares_log and step.parent_id in steps:
                steps[step.parent_id].append(step)
        present = {task.job_id for task in tasks}
        self._searches = {job_id: own for job_id, own in self._searches.items() if job_id in present}
        self._submitit.forget_others(tasks)
        try:
            await self._submitit.refresh([task for task in tasks if self._is_due(task, now)])
            wanted = await self._patterns(tasks, steps)
            await self._search(self._within_budget(wanted, now), now)
        except HostError as problem:
            raise HostError(f"Logs cannot be sought: {problem}", errno=problem.errno) from None
        self._refreshed_at = now

    def locate(self, job: Job) -> Found:
        if not (searches := self._searches.get(job.id)):
            return {}
        own = {
            task.id: (task, last.logs)
            for task in chain(job.tasks, job.steps)
            if (last := searches.get(task.id)) and last.logs and last.started == task.started
        }
        return _shared_out(job, own) if own else {}

    async def _patterns(self, tasks: list[Task], steps: dict[str, list[Task]]) -> list[tuple[Task, list[LogPattern]]]:
        if not tasks:
            return []
        naming = await naming_of(self._cluster)
        home = (await self._cluster.link.host()).home
        wanted = []
        for task in tasks:
            patterns = [*self._submitit.patterns(task), *(each for each in task.setup.patterns if not each.is_data)]
            patterns += (users_pattern(each, task, home, naming) for each in self._cluster.config.logs.also)
            wanted.append((task, patterns))
            wanted += ((step, rank_patterns(step, task, naming)) for step in steps[task.id])
        return [(task, patterns) for task, patterns in wanted if patterns]

    def _last(self, task: Task) -> Search | None:
        last = self._searches.get(task.job_id, {}).get(task.id)
        return last if last and last.started == task.started else None

    def _is_due(self, task: Task, now: float) -> bool:
        last = self._last(task)
        return is_due(task, last and last.at, now, self._cluster.config.stall_after)

    def _within_budget(
        self, wanted: list[tuple[Task, list[LogPattern]]], now: float
    ) -> list[tuple[Task, list[LogPattern]]]:
        """A first search and a last one are never put off. Of the others, whoever has waited longest goes first."""
        chosen = []
        repeats = []
        for task, patterns in wanted:
            last = self._last(task)
            if not last or last.patterns != tuple(patterns) or (not task.active and self._is_due(task, now)):
                chosen.append((task, patterns))
            elif self._is_due(task, now):
                repeats.append((last, task, patterns))
        room = FILES_PER_SECOND * max(1, now - self._refreshed_at)
        for last, task, patterns in sorted(repeats, key=lambda repeat: repeat[0].at):
            cost = len(patterns) + len(last.logs)
            if room > 0 and cost <= FILES_PER_SECOND * max(1, now - last.at):
                chosen.append((task, patterns))
                room -= cost
        return chosen

    async def _search(self, wanted: list[tuple[Task, list[LogPattern]]], now: float) -> None:
        if not wanted:
            return
        searches = [matches.search_for(pattern, task) for task, patterns in wanted for pattern in patterns]
        results = iter(await self._cluster.link.remote(search.files)(searches))
        taken = {log.path for own in self._searches.values() for last in own.values() for log in last.logs}
        for task, patterns in wanted:
            last = self._last(task)
            own = {log.path for log in last.logs} if last else set()
            logs: dict[str, LogFile] = {}
            for pattern in patterns:
                paths = matches.unambiguous(pattern, matches.written_during(task, next(results)), own, taken)
                logs |= {path: matches.log_file(pattern, path, task) for path in paths if path not in logs}
            in_order = sorted(logs.values(), key=_by_rank)[:MOST_LOGS]
            self._searches.setdefault(task.job_id, {})[task.id] = Search(
                task.started, now, tuple(patterns), tuple(in_order)
            )


def _shared_out(job: Job, own: dict[str, tuple[Task, tuple[LogFile, ...]]]) -> Found:
    """Who gets which file. The ranks of a step are its job's, unless other steps with logs run beside it."""
    writers = Counter(log.path for task, logs in own.values() if task.step is None for log in logs)
    steps: dict[str, list[Task]] = {}
    for step in job.steps:
        if not step.shares_log:
            steps.setdefault(step.parent_id, []).append(step)
    found = {}
    for task in (task for task in job.tasks if task.id in own or task.id in steps):
        siblings = steps.get(task.id, [])
        ranks: list[LogFile] = []
        of_steps: set[str] = set()
        for step in siblings:
            logs = own[step.id][1] if step.id in own else ()
            if logs and not any(_overlap(step, other) for other in siblings):
                ranks += logs
            elif logs:
                found[step.id] = tuple(_merged([log for log in step.logs if log.path in _paths(logs)], logs))
                of_steps |= _paths(logs)
            elif not set(step.log_paths) <= set(task.log_paths):
                of_steps.update(step.log_paths)
        # A file that several of an array's tasks write to tells nothing about any one of them.
        logs = own[task.id][1] if task.id in own else ()
        ranks += (log for log in logs if writers[log.path] == 1 and log.path not in of_steps)
        if ranks:
            found[task.id] = tuple(_merged(task.logs, sorted(ranks, key=_by_rank)))
    return found


def _by_rank(log: LogFile) -> int:
    return -1 if log.rank is None else log.rank


def _paths(logs: Sequence[LogFile]) -> set[str]:
    return {log.path for log in logs}


def _overlap(step: Task, other: Task) -> bool:
    start = max(step.started or 0, other.started or 0)
    return step is not other and start < min(step.ended or math.inf, other.ended or math.inf)


def _merged(named: Sequence[LogFile], found: Sequence[LogFile]) -> Iterator[LogFile]:
    """Each file once. Those that Slurm names stay first, and learn their rank where there are several."""
    by_path = {log.path: log for log in found}
    has_ranks = len({log.rank for log in found} - {None}) > 1
    for log in named:
        same = by_path.pop(log.path, None)
        yield structs.replace(log, label=same.label, rank=same.rank) if same and has_ranks else log
    yield from by_path.values()
