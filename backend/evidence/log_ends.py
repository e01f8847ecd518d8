"""Remembers where each attempt stopped writing, so that the next one in an appended log is read from there.

Nothing in such a log parts two attempts unless Slurm ended the first, and a new instance has not seen it grow.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from svigil.backend.cluster import Cluster
from svigil.backend.evidence.log_schedule import Followed
from svigil.backend.logs.log import Cursor
from svigil.backend.model.ids import job_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.probe.logs import scan
from svigil.backend.store import JobShelf

Ends = dict[str, Cursor]  # by path
LOG_ENDS = JobShelf("log-ends", dict[str, dict[int, Ends]])  # by task, and by the start of its attempt


class LogEnds:
    """Every method raises HostError when the home is full or hung."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._recalled: set[tuple[str, float | None]] = set()
        self._saved: dict[tuple[str, float | None], int] = {}  # how many errors each attempt had by then
        self._looked_at: set[tuple[str, float | None]] = set()

    async def recall(self, jobs: Mapping[str, Job], tasks: Iterable[Task]) -> dict[str, Ends]:
        """By task, where its earlier attempts ended. Each attempt is answered once."""
        new = [task for task in tasks if self._appends(task) and (task.id, task.started) not in self._recalled]
        requeued = [task for task in new if task.restarts or jobs[task.job_id].attempts]
        stored = await LOG_ENDS.read(self._cluster.store, [jobs[task.job_id] for task in requeued])
        self._recalled.update((task.id, task.started) for task in requeued)
        found: dict[str, Ends] = defaultdict(dict)
        for task in requeued:
            for _, ends in sorted(stored.get(task.job_id, {}).get(task.id, {}).items()):
                earlier = {path: end for path, end in ends.items() if end["mtime"] < (task.started or 0)}
                found[task.id] |= {path: end for path, end in earlier.items() if self._appends_to(task, path)}
        return {task_id: ends for task_id, ends in found.items() if ends}

    async def save_read(self, jobs: Mapping[str, Job], read: Iterable[Followed]) -> None:
        """How far the logs with new errors have been read, while their task can still be requeued."""
        counts = {
            each: sum(log.marks.count for log in each.logs)
            for each in read
            if each.task.queued and self._appends(each.task)
        }
        new = [each for each, count in counts.items() if count > self._saved.get((each.task.id, each.task.started), 0)]
        await self._save(jobs, [(each.task, {log.path: log.cursor for log in each.logs if log.cursor}) for each in new])
        self._saved |= {(each.task.id, each.task.started): counts[each] for each in new}

    def forget_others(self, jobs: Mapping[str, Job]) -> None:
        self._recalled = {run for run in self._recalled if job_of(run[0]) in jobs}
        self._saved = {run: count for run, count in self._saved.items() if job_of(run[0]) in jobs}
        self._looked_at = {run for run in self._looked_at if job_of(run[0]) in jobs}

    async def save_waiting(self, jobs: Mapping[str, Job]) -> None:
        """Where the logs of requeued tasks end while they wait, which needs no reading."""
        runs = [run for job in jobs.values() if job.attempts for run in self._unseen_last_runs(job)]
        if not runs:
            return
        ends = await self._cluster.link.remote(scan.ends)([path for run in runs for path in run.log_paths])
        await self._save(jobs, [(run, {path: ends[path] for path in run.log_paths if path in ends}) for run in runs])
        self._looked_at.update((run.id, run.started) for run in runs)

    def _unseen_last_runs(self, job: Job) -> list[Task]:
        last = {run.id: run for run in job.attempts}
        unseen = [run for run in last.values() if (run.id, run.started) not in self._looked_at]
        begun = {task.id for task in job.tasks if task.phase is not Phase.PENDING} if unseen else set()
        self._looked_at.update((run.id, run.started) for run in unseen if run.id in begun)
        return [run for run in unseen if run.id not in begun]

    def _appends(self, task: Task) -> bool:
        return task.step is None and (bool(task.setup.appended) or self._slurm_appends(task))

    def _appends_to(self, task: Task, path: str) -> bool:
        """A log that is emptied may grow back just as it was, so its old end says nothing."""
        return path in task.setup.appended or self._slurm_appends(task)

    def _slurm_appends(self, task: Task) -> bool:
        site = self._cluster.slurm.known_site
        by_default = bool(site and site.appends_to_logs)
        return by_default if task.setup.appends is None else task.setup.appends

    async def _save(self, jobs: Mapping[str, Job], runs: Sequence[tuple[Task, Ends]]) -> None:
        changed = {run.job_id: jobs[run.job_id] for run, ends in runs if ends and run.job_id in jobs}
        stored = await LOG_ENDS.read(self._cluster.store, changed.values())
        for run, ends in runs:
            stored.setdefault(run.job_id, {}).setdefault(run.id, {}).setdefault(int(run.started or 0), {}).update(ends)
        await LOG_ENDS.write(self._cluster.store, [(job, stored[job.id]) for job in changed.values()])
