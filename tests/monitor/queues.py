"""Queues made by hand, whose logs are real files that the real probe reads."""

import os
import time
from collections import Counter

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.link import Output
from svigil.backend.model.jobs import Job, Task, standard_logs
from svigil.backend.model.snapshot import Queue
from svigil.backend.probe.host.commands import NOT_FOUND
from svigil.backend.slurm.values import phase_of
from svigil.backend.store import Store


def cluster_on(link, profile=None, **config):
    """With a store, but no Slurm."""

    async def name():
        return "made-up"

    async def not_installed(argv, **_):
        return Output(NOT_FOUND, "", "")

    cluster = Cluster(link, Config(**config), profile or Profile())
    cluster.store = Store(link, name)
    cluster.slurm.run = not_installed  # This machine may have Slurm's programs, and they belong to no lab.
    return cluster


def task(task_id, state="RUNNING", log=None, **fields):
    """It started five minutes ago, and if it has ended, it and its logs did so two minutes ago."""
    job_id, _, index = task_id.partition(".")[0].partition("_")
    phase, now = phase_of(state), time.time()
    if log and phase not in ("pending", "running") and "ended" not in fields:
        for path in filter(os.path.isfile, (log, fields.get("stderr", log))):
            os.utime(path, (now - 120,) * 2)
    defaults = {
        "spans": (range(int(index), int(index) + 1),) if index else (),
        "step": int(task_id.partition(".")[2]) if "." in task_id else None,
        "name": "sweep",
        "submitted": 1000.0,
        "started": None if phase == "pending" else now - 300,
        "ended": None if phase in ("pending", "running") else now - 120,
        "time_limit": 3600,
        "logs": standard_logs(log and str(log), fields.pop("stderr", log and str(log))),
        "queued": True,
    }
    return Task(id=task_id, job_id=job_id, state=state, phase=phase, **{**defaults, **fields})


def job(*cells):
    tasks, tally = [cell for cell in cells if cell.step is None], Counter()
    for each in tasks:
        tally[each.phase] += each.count
    lead = next((each for each in tasks if each.active), tasks[0])
    return Job(
        id=lead.job_id,
        name=lead.name,
        state=lead.state,
        phase=lead.phase,
        submitted=1000.0,
        tasks=tuple(tasks),
        steps=tuple(cell for cell in cells if cell.step is not None),
        tally=dict(tally),
    )


def queue(*cells, **fields):
    by_job = {}
    for cell in cells:
        by_job.setdefault(cell.job_id, []).append(cell)
    return Queue(jobs=tuple(job(*own) for own in by_job.values()), polled_at=time.time(), **fields)


def write(path, text, age=0):
    path.write_bytes(text.encode())
    if age:
        os.utime(path, (time.time() - age,) * 2)
    return path


def append(path, text):
    with path.open("ab") as file:
        file.write(text.encode())
