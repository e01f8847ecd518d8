"""Real jobs, and what svigil makes of them."""

import textwrap
from contextlib import aclosing

from svigil.backend.config import Config
from svigil.backend.config.table import Duration
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from tests.waiting import eventually


def submit(lab, body, *options, arguments=(), name="job.sh"):
    script = lab.write(name, f"#!/bin/bash\n{textwrap.dedent(body).strip()}\n")
    return lab.submit(*options, script, *arguments)


def python(lab, name, source):
    return lab.write(name, textwrap.dedent(source))


async def snapshot_when(lab, jobs, condition, stall_after=None, timeout=90, **config):
    """The first snapshot of a new monitor for which the condition holds."""
    cluster = lab.cluster(Config(stall_after=stall_after and Duration(stall_after), **config))
    refs = [JobRef(job) for job in ([jobs] if isinstance(jobs, str) else jobs)]
    seen = []

    async def look():
        seen[:] = [await monitor.poll(0)]
        return seen[0].jobs and condition(seen[0]) and seen[0]

    try:
        async with aclosing(Monitor(cluster, Scope.only(refs))) as monitor:
            return await eventually(look, timeout, every=0.5)
    except AssertionError as error:
        error.add_note(f"{seen[0].concerns}\n{seen[0].readings}"[:6000] if seen else "")
        raise
    finally:
        await cluster.close()


async def reading_when(lab, job, condition, **options):
    """The first reading of a plain job for which the condition holds."""
    snapshot = await snapshot_when(
        lab, job, lambda now: job in now.readings and condition(now.readings[job]), **options
    )
    return snapshot.readings[job]


def tasks_of(lab, job):
    """`svigil jobs --json`, by task id."""
    return {task["id"]: task for each in lab.json("jobs", job)["jobs"] for task in each["tasks"]}


def log_names(lab, task):
    return [log["path"].removeprefix(f"{lab.work}/") for log in task["logs"]]
