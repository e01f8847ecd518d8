"""When the last of some tasks will end."""

import heapq
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.reading import Reading
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import counted
from svigil.backend.model.units import format_duration
from svigil.backend.model.verdict import Outcome
from svigil.backend.slurm.reasons import never_starts


class Finish(NamedTuple):
    seconds: float
    assumption: str = ""  # about the queue


def finish_of(tasks: Sequence[Task], snapshot: Snapshot) -> Finish | None:
    """None if all have ended, or if nothing tells: no run has a forecast or has finished, or none is running."""
    now = snapshot.taken_at
    workflow = snapshot.workflow_of(tasks[0].job_id) if tasks else None
    if workflow and (tasks[0] == workflow.head or tasks[0].job_id != tasks[-1].job_id):
        left = workflow.seconds_to_go
        return None if left is None else Finish(left, "if each rule takes as long as it has so far")
    running = [task for task in tasks if task.phase is Phase.RUNNING]
    waiting = [task for task in tasks if task.phase is Phase.PENDING and not task.held and not never_starts(task)]
    runtimes = {task.id: f.runtime for task in running if (f := snapshot.reading(task).forecast) and f.runtime}
    done = (task for task in tasks if snapshot.verdict(task).outcome in (Outcome.SUCCEEDED, Outcome.UNCHECKED))
    known = [*runtimes.values(), *(task.elapsed(now) for task in done)]
    if not running or not known:
        return None
    usual = statistics.median(known)

    ends = sorted(seconds_left(task, snapshot.reading(task), now, usual) for task in running)
    count = sum(task.count for task in waiting)
    each = min(usual, waiting[0].time_limit or usual) if waiting else 0
    rounds, rest = divmod(count, len(ends))
    if rounds > 100:  # by then the places have evened out
        ends = [statistics.fmean(ends) + rounds * each] * len(ends)
        count = rest
    for _ in range(count):
        heapq.heappush(ends, heapq.heappop(ends) + each)
    if max(ends) == float("inf"):
        return None
    if not waiting:
        return Finish(max(ends))
    pace = f"{counted(len(running), 'task')} at a time, as now"
    return Finish(max(ends), f"if those that wait take {format_duration(each)} each, and Slurm runs {pace}")


def seconds_left(task: Task, reading: Reading, now: float, usual: float = float("inf")) -> float:
    """Return how long a running task will yet hold its resources. `usual` is the runtime of one with no forecast."""
    limit = task.time_limit or float("inf")
    is_stuck = reading.outlook is Outlook.STALLED  # it will be there until its limit
    runtime = (reading.forecast and reading.forecast.runtime) or usual
    return max(0, (limit if is_stuck else min(limit, runtime)) - task.elapsed(now))
