"""Keeps the logs and causes of attempts that Slurm or plain scontrol has requeued, before the next one starts."""

from collections import defaultdict
from contextlib import suppress

from msgspec import structs

from svigil.backend.actions.execution.execute import settle
from svigil.backend.cluster import Cluster
from svigil.backend.errors import SvigilError
from svigil.backend.history import attempts
from svigil.backend.history.attempts import Attempt, Log
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Verdict
from svigil.backend.probe.logs import archive

COPYING_TAKES_AT_MOST = 120
CLOCK_SLACK = 2


class AttemptArchive:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._before: Snapshot | None = None
        self._kept: set[tuple[str, float | None]] = set()

    async def after_poll(self, snapshot: Snapshot) -> list[str]:
        """Tells of a log that could not be kept, and of an interrupted action that did not go through."""
        before = self._before
        self._before = snapshot
        said = await self._keep_logs(snapshot, before)
        with suppress(SvigilError):
            failed = (entry for entry in await settle(self._cluster) if not entry.ok)
            said += [f"{entry.title} did not go through: {entry.summary}." for entry in failed]
        return said

    async def _keep_logs(self, snapshot: Snapshot, before: Snapshot | None) -> list[str]:
        self._kept &= {(run.id, run.started) for job in snapshot.jobs for run in job.attempts}
        jobs = [job for job in snapshot.jobs if any((run.id, run.started) not in self._kept for run in job.attempts)]
        if not jobs:
            return []
        folder = await self._cluster.store.folder("logs")
        records: list[Attempt] = []
        logs: list[Log] = []
        done = set()
        for job in jobs:
            waiting = {f"{job.id}_{i}" for task in job.tasks if task.phase is Phase.PENDING for i in task.indices}
            waiting |= {task.id for task in job.tasks if task.phase is Phase.PENDING}
            stopping = {task.id for task in job.tasks if task.stopping}
            restarts = {task.id: task.restarts for task in job.tasks}
            for task_id, runs in _by_task(job).items():
                run = runs[-1]
                done |= {(own.id, own.started) for own in runs[: -1 if task_id in stopping else None]}
                if (run.id, run.started) in self._kept or task_id in stopping:
                    continue
                run, verdict, steps = _last_seen(before, run)
                number = max(len(runs), restarts.get(task_id, 0))
                records.append(attempts.attempt_of(run, number, verdict, folder, snapshot.taken_at))
                if task_id in waiting:  # otherwise the log is already the next attempt's
                    logs += [
                        attempts.place(path, own, number, folder) for own in (run, *steps) for path in own.log_paths
                    ]
        failures = await self._cluster.link.remote(archive.keep_unchanged, within=COPYING_TAKES_AT_MOST)(
            logs=logs, since=(snapshot.queue.polled_at or 0) + CLOCK_SLACK
        )
        await attempts.record(self._cluster.store, jobs, records, replace=False)
        self._kept |= done
        return [f"A requeued task's log could not be kept: {failure}" for failure in failures[:3]]


def _by_task(job: Job) -> dict[str, list[Task]]:
    runs = defaultdict(list)
    for run in job.attempts:
        runs[run.id].append(run)
    return runs


def _last_seen(before: Snapshot | None, run: Task) -> tuple[Task, Verdict | None, list[Task]]:
    """What the previous snapshot knew of that very run: all its logs, its verdict, and its steps with other logs."""
    job = next((job for job in before.jobs if job.id == run.job_id), None) if before else None
    seen = next((task for task in job.tasks if (task.id, task.started) == (run.id, run.started)), None) if job else None
    if not before or not job or not seen:
        return run, None, []
    run = structs.replace(run, logs=(*run.logs, *(log for log in seen.logs if log.found)))
    return run, before.verdict(seen), [step for step in job.steps if step.parent_id == run.id and not step.shares_log]
