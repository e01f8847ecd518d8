"""Tells a failure that recurs with no progress in between from a run that gets further each time."""

import re
from contextlib import suppress

from msgspec import Struct

from svigil.backend.actions.context import ActionContext
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.model.jobs import Task
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.host import files
from svigil.backend.store import JobShelf

SHORT = 5 * MINUTE  # a longer run may be getting on without saying so
LEAST_GAIN = 0.1  # of what one attempt covers; less is the noise of a run that starts from the top
TAIL = 64 << 10
_COUNTER = re.compile(rb"(?i)(?:step|epoch|iter(?:ation)?|batch|chunk|part|checkpoint|ckpt|progress)s?[\W_]{0,3}\d+")


class Failure(Struct, frozen=True, kw_only=True):
    """How an attempt ended, and how far it had got."""

    started: float | None
    mishap: str
    is_short: bool
    first: float | None = None  # the positions of its main loop
    last: float | None = None
    goal: float | None = None
    counters: tuple[str, ...] = ()  # the last of each log, for a run with no main loop to speak of

    def repeats(self, earlier: "Failure") -> bool:
        if self.mishap != earlier.mishap or self.started == earlier.started or self.goal != earlier.goal:
            return False
        if self.last is not None and earlier.last is not None:
            return self.last - earlier.last <= LEAST_GAIN * (self.last - (self.first or 0))
        return self.last is None and self.is_short and earlier.is_short and self.counters == earlier.counters


FAILURES = JobShelf("recoveries", dict[str, Failure])  # by array index


async def failure_of(cluster: Cluster, context: ActionContext, task: Task, mishap: str) -> Failure:
    is_short = task.elapsed(context.now) < SHORT and not task.timed_out
    if (trace := context.reading(task).trace) and trace.samples:
        first, last = (sample.position for sample in (trace.samples[0], trace.samples[-1]))
        return Failure(started=task.started, mishap=mishap, is_short=is_short, first=first, last=last, goal=trace.goal)
    counters = []
    for path in task.log_paths[:2]:
        with suppress(HostError):
            tail = await cluster.link.remote(files.read)(path, -TAIL, TAIL)
            counters += [found.decode() for found in _COUNTER.findall(tail["data"])[-1:] if found.isascii()]
    return Failure(started=task.started, mishap=mishap, is_short=is_short, counters=tuple(counters))


async def repeated(cluster: Cluster, context: ActionContext, failures: dict[Task, Failure]) -> list[Task]:
    """The tasks that failed as they did before they were last recovered. The others' failures are put on record."""
    origins = context.lineage.origins
    job_ids = {task.job_id for task in failures}
    parents = {job_id: origins[job_id].ref.job_id for job_id in job_ids if job_id in origins}
    known = await FAILURES.read(
        cluster.store, (context.jobs[i] for i in {*job_ids, *parents.values()} if i in context.jobs)
    )
    found = []
    for task, failure in failures.items():
        own = known.setdefault(task.job_id, {})
        earlier = own.get(str(task.index)) or known.get(parents.get(task.job_id, ""), {}).get(str(task.index))
        if earlier and failure.repeats(earlier):
            found.append(task)
        else:
            own[str(task.index)] = failure
    await FAILURES.write(cluster.store, ((context.jobs[job_id], known[job_id]) for job_id in job_ids))
    return found
