"""When a workflow will end, from how long the jobs of each rule take. Pure."""

import math

from svigil.backend.forecast.forecast import enough_limit
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Forecast, Outlook
from svigil.backend.model.verdict import Outcome
from svigil.backend.model.workflows import Workflow

OVERDUE = 2  # times the usual duration, after which nothing tells when a job will end


def seconds_to_go(workflow: Workflow, now: float) -> float | None:
    """Return None unless the manager has said what is left, and each of those rules has had a job that succeeded."""
    rules = [rule for rule in workflow.rules if rule.running or rule.pending]
    if workflow.outcome is not Outcome.RUNNING or not workflow.knows_its_total or workflow.failures or not rules:
        return None
    work = 0.0
    chain = 0.0
    for rule in rules:
        if rule.usual is None:
            return None
        spent = [task.elapsed(now) for task in rule.tasks if task.phase is Phase.RUNNING]
        if max(spent, default=0) > OVERDUE * rule.usual + 60:
            return None
        left = [max(0, rule.usual - each) for each in spent]
        work += sum(left) + rule.pending * rule.usual
        # Rules are taken to follow one another, so each needs at least the time of its last job.
        chain += rule.usual if rule.pending else max(left, default=0)
    return max(chain, work / _most_at_once(workflow, now))


def forecast_for_head(head: Task, finishes_at: float | None, now: float) -> tuple[Forecast | None, Outlook | None]:
    """Rules may run side by side, so the head is at risk only if it is far short of time."""
    if finishes_at is None:
        return None, None
    left = max(0, finishes_at - now)
    runtime = head.elapsed(now) + left
    room = (head.time_limit or math.inf) + head.grace - head.elapsed(now)
    outlook = Outlook.ON_TRACK if left <= room else Outlook.AT_RISK if left > 1.5 * room else None
    return Forecast(runtime=runtime, enough_limit=enough_limit(runtime), basis="the durations of its rules"), outlook


def _most_at_once(workflow: Workflow, now: float) -> int:
    started = [task for task in workflow.children if task.started]
    changes = [(task.started or 0, 1) for task in started] + [(task.ended or now + 1, -1) for task in started]
    most = running = 0
    for _, change in sorted(changes):
        running += change
        most = max(most, running)
    return max(1, most)
