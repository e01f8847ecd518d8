"""Holds what a plan expected against what Slurm shows, task by task. Exit codes prove nothing."""

import asyncio
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from svigil.backend.actions.plan import Expectation, short
from svigil.backend.history.journal import Result
from svigil.backend.model.ids import JobRef, array_id
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.single_tasks import each_by_id
from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.control import Change, Placement
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.queue.site_rules import with_refusals
from svigil.backend.slurm.reasons import never_starts

PAUSES = (1, 2, 4)  # before each further look at tasks that are still being stopped, or not yet judged by the scheduler
Observation = tuple[bool, str]  # whether a task is as it was expected to be, and the words for how it is


class Facts(Struct):
    tasks: Mapping[str, Task]
    placements: dict[str, Placement]
    throttles: dict[str, int]


async def verify(slurm: Slurm, expectations: Sequence[Expectation], failed_steps: set[str]) -> list[Result]:
    stopping = {task_id for e in expectations if e.goal == "cancelled" for task_id, *_ in _each(e)}
    asking = {task_id for e in expectations if _asks_for_more(e) for task_id, *_ in _each(e)}
    facts = await _look(slurm, expectations)
    for pause in PAUSES:
        tasks = facts.tasks.values()
        is_unjudged = any(task.id in asking and _is_unjudged(task, slurm.link.now()) for task in tasks)
        if not is_unjudged and not any(task.id in stopping and _is_stopping(task) for task in tasks):
            break
        await asyncio.sleep(pause)
        facts = await _look(slurm, expectations)
    fared: dict[Observation, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for expected in expectations:
        for task_id, job_id, index in _each(expected):
            seen = _observe(expected, task_id, facts, expected.step not in failed_steps)
            fared[seen][job_id] += [] if index is None else [index]
    return [
        Result(listed([short(array_id(job, own)) if own else job for job, own in jobs.items()]), ok, words)
        for (ok, words), jobs in fared.items()
    ]


def _observe(expected: Expectation, task_id: str, facts: Facts, accepted: bool) -> Observation:
    """`accepted` is whether the command succeeded, which counts only where Slurm keeps no trace."""
    goal = expected.goal
    task = facts.tasks.get(task_id)
    if goal == "throttled":
        now = facts.throttles[task_id]
        return now == expected.count, f"at most {now} at a time" if now else "no throttle"
    if goal == "signalled":
        return accepted, f"{'' if accepted else 'not '}signalled, {_state(task)}"
    if goal == "cancelled":
        if task and task.stopping:
            return accepted, "being stopped"
        if not task or task.phase is Phase.CANCELLED:  # a task cancelled out of a range leaves no record
            return True, "cancelled"
        return False, f"still {_state(task)}" if task.active else f"had already {_state(task)}"
    if not task:
        return False, "not in the queue"
    if goal == "held":
        return task.held, _state(task)
    if task.held and goal != "changed":
        return False, "left held; `svigil release` lets it start"
    if goal == "requeued" and task.restarts <= expected.count:
        return False, f"not requeued, {_state(task)}"
    checks = list(_settings(expected.change, task, facts.placements.get(task_id)))
    words = [_state(task), *(words for _, words in checks)]
    if goal != "changed":
        words.insert(0, goal)
    if not all(ok for ok, _ in checks):
        replace = f"; `svigil requeue {' '.join(map(short, expected.ids))} --new` with the same options replaces it"
        return False, ", ".join(words) + (replace if goal == "requeued" and task.active else "")
    # A dependency is spoken of above, and a release is not what broke it.
    is_ours = goal != "released" and not (goal == "changed" and task.reason == "DependencyNeverSatisfied")
    if is_ours and (never := never_starts(task)):
        return False, f"{', '.join(words)}, but it can never start: {never}; {_way_back(expected)}"
    return True, ", ".join(words)


def _way_back(expected: Expectation) -> str:
    if expected.before:
        return f"`{shlex.join(control.update(expected.ids, expected.before))}` takes the change back"
    return f"`svigil cancel {' '.join(map(short, expected.ids))}` takes it out of the queue"


def _asks_for_more(expected: Expectation) -> bool:
    return expected.goal == "submitted" or bool(expected.before)


def _is_unjudged(task: Task, now: float) -> bool:
    is_about_to_begin = task.reason == "BeginTime" and (task.expected_start or 0) < now + sum(PAUSES)
    return task.phase is Phase.PENDING and (not task.reason or is_about_to_begin)


def _settings(change: Change, task: Task, placement: Placement | None) -> Iterator[Observation]:
    def observed(ok: bool, words: str) -> Observation:
        return ok, words if ok else f"still {words}"

    if change.time_limit:
        ok = control.minutes(task.time_limit or 0) == control.minutes(change.time_limit)
        yield observed(ok, f"with a limit of {format_duration(task.time_limit or 0)}")
    if change.memory and placement and placement.memory:  # which squeue rounds
        ok = abs(placement.memory - change.memory) <= change.memory / 100 + (1 << 20)
        yield observed(ok, f"with {format_size(placement.memory)} of memory")
    if change.partition:
        now = set(task.partition.split(","))
        wanted = set(change.partition.split(","))
        yield observed(now == wanted or (bool(task.started) and now <= wanted), f"in {task.partition}")
    if change.gpus:
        yield observed(task.gpus == change.gpus, f"with {counted(task.gpus, 'GPU')}")
    if change.qos:
        yield observed(task.qos == change.qos, f"under QOS {task.qos}")
    if change.excluded and placement:
        ok = set(change.excluded) <= set(placement.excluded)
        yield ok, f"{'not' if ok else 'still allowed'} on {listed(change.excluded)}"
    if change.dependency is not None and task.phase is Phase.PENDING:
        waits = Dependency.printed(task.dependency)
        asked = Dependency.typed(change.dependency)
        # Slurm drops a term as soon as it is met.
        ok = {(t.kind, t.target) for t in waits.terms} <= {(t.kind, t.target) for t in asked.terms}
        if waits.blockers:
            yield ok, f"but cannot start until {listed(waits.blockers)} is rerun"
        elif waits.terms:
            jobs = list(dict.fromkeys(term.job_id or term.kind for term in waits.terms))
            yield observed(ok, f"waiting for {listed(jobs, separator=' or ' if waits.any_of else ', ')}")


def _state(task: Task | None) -> str:
    if not task:
        return "gone from the queue"
    if task.held:
        return "held"
    if task.stopping:
        return "being stopped"
    return str(task.phase) if task.active else f"ended ({task.state})"


def _is_stopping(task: Task) -> bool:
    return task.stopping or (task.step is not None and task.active)


def _each(expected: Expectation) -> Iterator[tuple[str, str, int | None]]:
    """Each task's id, and the job and index under which it is reported."""
    for name in expected.ids:
        ref = JobRef.parse(name)
        if ref.spans is None or ref.step is not None:
            yield name, name, None
        else:
            yield from ((f"{ref.job_id}_{index}", ref.job_id, index) for span in ref.spans for index in span)


async def _look(slurm: Slurm, expectations: Sequence[Expectation]) -> Facts:
    refs = [JobRef.parse(name) for expected in expectations for name in expected.ids]
    job_ids = {ref.job_id for ref in refs}
    rows = await with_refusals(slurm, await control.queued_rows(slurm, job_ids))
    present = {row.job_id for row in rows}
    tasks = each_by_id(rows)
    # Steps, and jobs that have ended and been forgotten since, are only in accounting.
    if elsewhere := [ref for ref in refs if ref.step is not None or ref.job_id not in present]:
        jobs = (await Ledger(slurm, Scope.only(elsewhere)).poll(0)).jobs
        tasks = {**{task.id: task for job in jobs for task in job.tasks + job.steps}, **tasks}
    placed = any(expected.change.memory or expected.change.excluded for expected in expectations)
    throttled = [expected.ids[0] for expected in expectations if expected.goal == "throttled"]
    return Facts(
        tasks,
        await control.placements(slurm, job_ids) if placed else {},
        {job_id: await control.throttle_of(slurm, job_id) for job_id in throttled},
    )
