"""The plan of `svigil requeue`: which tasks it takes, which it mentions, and what it changes."""

import re

from tests.zoo.job import Job
from tests.zoo.zoo import Zoo, narrowed

CHANGES = {"time": "TimeLimit=|--time", "memory": "MinMemory|--mem"}


def check(zoo: Zoo):
    """Most jobs share one plan. A shared plan would not tell whose a change is, and its notes name only a few tasks."""
    alone = [job for job in zoo.jobs if _change(zoo, job) or _doubtful(zoo, job)]
    for group in [[job for job in zoo.jobs if job not in alone], *([job] for job in alone)]:
        yield from narrowed("requeue", group, lambda some: _fault(zoo, some))


def _doubtful(zoo: Zoo, job: Job) -> set[str]:
    return {task for task in job.tasks if job.is_array and zoo.outcome(task) == "doubtful"}


def _change(zoo: Zoo, job: Job) -> str | None:
    change = (zoo.listed[job.task]["remedy"] or {}).get("change")
    return change if change in CHANGES and zoo.outcome(job.task) == "failed" else None


def _fault(zoo: Zoo, jobs: list[Job]) -> str:
    # With --failed, the id of a plain job means what an array's id means.
    answer = zoo.ask("requeue", *(job.id for job in jobs), "--failed", "--dry-run")
    plan = answer.get("plan") or {"tasks": [], "commands": [], "notes": [str(answer.get("error"))]}
    tasks = [task for job in jobs for task in job.tasks]
    if _spelt_out(plan["tasks"]) != {task for task in tasks if zoo.outcome(task) == "failed"}:
        return f"takes {plan['tasks']}: {answer.get('error') or plan['notes']}"
    if plan["tasks"] and "error" in answer:
        return f"makes a plan that cannot be carried out: {answer['error']}"
    mentioned = _spelt_out(re.findall(r"\b\d+(?:_\d+|_\[[\d,-]+\])?", " ".join(plan["notes"])))
    if unmentioned := _doubtful(zoo, jobs[0]) - mentioned:
        return f"does not mention {sorted(unmentioned)}: {plan['notes']}"
    changes = [change for change, option in CHANGES.items() if re.search(option, " ".join(plan["commands"]))]
    if changes != list(filter(None, [_change(zoo, jobs[0])])):
        return f"changes {changes}, and the remedy is {zoo.listed[jobs[0].task]['remedy']}"
    return ""


def _spelt_out(names: list[str]) -> set[str]:
    """Turn `7_[0-1]` into `7_0` and `7_1`."""
    tasks = set()
    for name in names:
        job, _, indices = name.partition("_")
        for span in indices.strip("[]").split(","):
            first, _, last = span.partition("-")
            tasks |= {f"{job}_{index}" for index in range(int(first), int(last or first) + 1)} if span else {job}
    return tasks
