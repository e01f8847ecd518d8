"""What is known of a run's schedule: whether it has more to do, how long it is, and when its warm-up ends. Pure."""

import re

from svigil.backend.model.findings import Cause
from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import Parameters
from svigil.backend.model.progress import Outlook
from svigil.backend.model.reading import Reading
from svigil.backend.model.verdict import Verdict

_CUT_SHORT = (Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.NODE_FAILURE)
_WARM_UP = re.compile(r"(?i)warm[_-]?up(?:[_.-]?(?:(?P<epochs>epochs?)|steps?|iters?|updates|ratio|frac\w*|prop\w*))?$")
AFTER_WARM_UP = 2  # times its length, before a run has had a fair start


def is_unfinished(task: Task, reading: Reading, verdict: Verdict) -> bool:
    """Whether it is going on, or was stopped through no fault of its own and can be resumed."""
    if task.active:
        return reading.outlook is not Outlook.STALLED or not (reading.trace and reading.trace.finished)
    return bool(verdict.problem and verdict.problem.cause in _CUT_SHORT and not verdict.hang)


def length_of(reading: Reading, step: float) -> float | None:
    """Return the step at which its curve will end. A curve may count epochs where the log's loop counts steps."""
    traces = (reading.run and reading.run.trace, reading.trace)
    for trace in (each for each in traces if each and each.samples):
        latest = trace.latest
        if latest.epochs and latest.epoch is not None and abs(step - latest.epoch) <= 1:
            return latest.epochs
        if trace.goal and trace.samples[-1].position / 3 <= step <= trace.goal:
            return trace.goal
    return None


def is_warming_up(parameters: Parameters, reading: Reading, step: float, length: float | None) -> bool:
    progress = reading.progress
    for name, value in parameters.items():
        if not isinstance(value, int | float) or isinstance(value, bool) or not (found := _WARM_UP.search(name)):
            continue
        if value < 1:
            done = step / length if length else None
        elif found["epochs"]:
            done = (progress.done if progress.unit == "epoch" else progress.epoch) if progress else None
        else:
            done = (
                reading.trace.samples[-1].position if reading.trace and reading.trace.latest.unit != "epoch" else step
            )
        if done is not None and done < AFTER_WARM_UP * value:
            return True
    return False
