"""Which task a JOB means, and which server of that task. Pure."""

from svigil.backend.errors import InputError
from svigil.backend.model.ids import JobRef, array_id
from svigil.backend.model.jobs import Task
from svigil.backend.model.roles import Service
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.roles.table import ANY_SERVER
from svigil.backend.slurm.values import hosts


def task_named(snapshot: Snapshot, ref: JobRef, port: int | None) -> Task:
    """Return the one task that has yet to end, if there is any. Of a heterogeneous job, it is the part that serves."""
    tasks = [task for _, some in snapshot.queue.resolve([ref]) for task in some]
    active = [task for task in tasks if task.active]
    if (count := sum(task.count for task in active if task.spans)) > 1:
        example = array_id(active[0].job_id, [active[0].index or 0])
        raise InputError(f"{ref} has {count:,} tasks that run or wait", f"Name one, as in {example}.")
    return next((task for task in active if _known(snapshot, task, port)), (active or tasks)[0])


def service_of(snapshot: Snapshot, task: Task, port: int | None) -> Service | None:
    """Return the server with that port, or else the task's own. A port that none has is taken on the first node."""
    return _known(snapshot, task, port) or (Service(ANY_SERVER, hosts(task.nodes)[0], port) if port else None)


def _known(snapshot: Snapshot, task: Task, port: int | None) -> Service | None:
    """A step may write to its job's log or to one of its own, so the readings of both count."""
    jobs = (job for job in snapshot.jobs if job.id == task.job_id)
    kin = (each for job in jobs for each in (*job.tasks, *job.steps) if each.active and _are_kin(each, task))
    services = filter(None, (snapshot.reading(each).service for each in (task, *kin)))
    return next((each for each in services if port in (None, each.port) and each.node in hosts(task.nodes)), None)


def _are_kin(one: Task, other: Task) -> bool:
    return one.parent_id == other.id or one.id == other.parent_id
