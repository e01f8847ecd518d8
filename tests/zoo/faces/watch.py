"""`svigil watch`: its exit code, its summary, and the tasks that it names."""

from collections import Counter

from tests.zoo.job import Job
from tests.zoo.zoo import Zoo, narrowed, task_of

EXIT_CODES = {"failed": 4, "doubtful": 3}


def check(zoo: Zoo):
    for code in (0, 3, 4):
        jobs = [job for job in zoo.jobs if _exit_code(zoo, [job]) == code]
        yield from narrowed("watch", jobs, lambda some: _fault(zoo, some))


def _exit_code(zoo: Zoo, jobs: list[Job]) -> int:
    return max(EXIT_CODES.get(zoo.outcome(task), 0) for job in jobs for task in job.tasks)


def _fault(zoo: Zoo, jobs: list[Job]) -> str:
    argv = ["watch", *(job.id for job in jobs), "--interval", "1", "--check-in", "2m"]
    report = zoo.ask(*argv)
    incidents = [task for event in report["events"] for task in event["tasks"]]
    if incidents and all(task["requeued"] for task in incidents) and not _exit_code(zoo, jobs):
        report = zoo.ask(*argv)  # It may first tell of the attempts that failed before a requeue.
    events = [(event["kind"], event["title"]) for event in report["events"]]
    if report["exit_code"] != _exit_code(zoo, jobs):
        return f"exits with {report['exit_code']}: {events}"
    outcomes = {task: zoo.outcome(task) for job in jobs for task in job.tasks}
    counts = Counter(outcomes.values())
    if any(report["summary"][outcome] != counts[outcome] for outcome in ("succeeded", "doubtful", "failed")):
        return f"counts {report['summary']}"
    named = {task_of(task["id"]) for task in incidents}
    if untold := [task for task, outcome in outcomes.items() if outcome in EXIT_CODES and task not in named]:
        return f"does not name {untold}: {events}"
    return ""
