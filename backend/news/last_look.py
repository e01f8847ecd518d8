"""When the user last looked. It is stored on the cluster, so that news is told once, on whichever machine."""

from contextlib import suppress

from msgspec import Struct

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.model.jobs import Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import DAY, MINUTE
from svigil.backend.model.verdict import Outcome

LONGEST = 14 * DAY
LATE = 10 * MINUTE  # by which an end may be recorded or judged
_UNSETTLED = (Outcome.UNKNOWN, Outcome.UNCHECKED)


class LastLook(Struct, frozen=True):
    at: float  # a whole second, like Slurm's times
    told: frozenset[str] = frozenset()  # what was known then, although its time does not show that
    owed: frozenset[str] = frozenset()  # the tasks that had ended by then, but with no verdict yet

    def missed_end(self, task: Task) -> bool:
        is_later = task.id in self.owed or (task.ended or 0) >= self.at
        return is_later and not task.active and _mark("ended", task) not in self.told

    def missed_start(self, task: Task) -> bool:
        return (task.started or 0) >= self.at and _mark("started", task) not in self.told

    def missed_trouble(self, task: Task, trouble: str) -> bool:
        """Nothing dates the trouble of a task that still runs or waits."""
        return _mark(trouble, task) not in self.told if task.active else self.missed_end(task)


def look_at(snapshot: Snapshot) -> LastLook:
    """Return what somebody knows who has seen this snapshot."""
    at = int(snapshot.queue.polled_at or 0)
    told = set()
    owed = set()
    for task in (task for job in snapshot.jobs for task in job.cells):
        verdict = snapshot.verdict(task)
        if task.active and verdict.trouble:
            told.add(_mark(verdict.trouble, task))
        if (task.started or 0) >= at:
            told.add(_mark("started", task))
        if verdict.outcome in _UNSETTLED and (task.ended or at) > at - LATE and task.step is None:
            owed.add(task.id)
        elif not task.active and (task.ended or 0) >= at:
            told.add(_mark("ended", task))
    return LastLook(at, frozenset(told), frozenset(owed))


async def read_last_look(cluster: Cluster) -> LastLook:
    """With none on record, it is taken to be as long ago as the list of jobs reaches."""
    stored = {}
    with suppress(HostError):
        stored = await cluster.store.read("news", LastLook, ["last-look"])
    now = cluster.link.now()
    if not stored:
        return LastLook(int(now - cluster.config.since))
    look = stored["last-look"]
    return look if look.at > now - LONGEST else LastLook(int(now - LONGEST), look.told)


async def save_look(cluster: Cluster, snapshot: Snapshot) -> None:
    """A snapshot that may lack ends leaves them for the next look."""
    queue = snapshot.queue
    if not queue.outage and (not queue.expects_accounting or (queue.has_history and not queue.accounting_outage)):
        with suppress(HostError):
            await cluster.store.write("news", {"last-look": look_at(snapshot)})


def _mark(what: str, task: Task) -> str:
    return f"{what} {task.id if task.count == 1 else task.job_id} {task.started or task.submitted or 0:.0f}"
