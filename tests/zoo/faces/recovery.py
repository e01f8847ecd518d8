"""Recovery reruns a task whose node was bad, and never a crash of the user's code or a healthy job."""

from collections import Counter
from contextlib import suppress

from tests.waiting import until
from tests.zoo.zoo import Miss, Zoo


def await_reruns(zoo: Zoo) -> None:
    """Give the monitor time to act. If it never does, `check` says so."""
    tasks = [job.task for job in zoo.jobs if job.fate.healed_by == "recovery"]
    with suppress(AssertionError):
        until(lambda: all(runs[task] > 1 for runs in [_runs(zoo)] for task in tasks), timeout=90, every=1)


def check(zoo: Zoo):
    runs = _runs(zoo)
    for job in zoo.jobs:
        for task in job.tasks:
            expected = 2 if task == job.task and job.runs_twice and not job.successor else 1
            if runs[task] != expected:
                yield Miss(job, "recovery", f"{task} ran {runs[task]} times")
    if strangers := sorted(runs.keys() - zoo.listed.keys()):
        yield Miss(None, "recovery", f"submitted {strangers}")


def _runs(zoo: Zoo) -> Counter[str]:
    """Count each task's runs by accounting's own records."""
    return Counter(zoo.lab.run("sacct", "-nPXD", "-S", "now-1day", "-o", "JobID").split())
