"""Finds the failures that the user has mended by submitting the same job again. Pure."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.slurm.batch.options import read_submit_line


def later_successes(jobs: Sequence[Job], verdict_of: Callable[[Task], Verdict]) -> dict[str, str]:
    """Return by the id of each such task the job that was submitted after its end, and has succeeded.

    That job has the same name, folder, script, arguments and index. Its resources may differ, as they do in a mend.
    """
    alike = defaultdict(list)
    for job in jobs:
        task = job.tasks[0]
        if task.batch and task.submit_line:
            alike[job.name, task.work_dir, _work_in(task.submit_line, task.name)].append(job)
    found = {}
    for same in (same for same in alike.values() if len(same) > 1):
        successes: dict[int | None, Job] = {}  # by index, the latest
        for job in sorted(same, key=lambda job: job.submitted, reverse=True):
            for task in job.tasks:
                outcome = verdict_of(task).outcome
                later = successes.get(task.index)
                if outcome is Outcome.SUCCEEDED:
                    successes.setdefault(task.index, job)
                elif outcome in (Outcome.FAILED, Outcome.DOUBTFUL) and later and later.submitted > (task.ended or 0):
                    found[task.id] = later.id
    return found


@lru_cache(1 << 14)
def _work_in(line: str, name: str) -> object:
    options, words = read_submit_line(line, name)
    return options.get("wrap"), options.get("export"), *(word.removeprefix("./") for word in words)
