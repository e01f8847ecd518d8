"""Says which jobs do again what an earlier one has failed at. Pure."""

from collections.abc import Iterable, Sequence

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.work import Work
from svigil.backend.workflows.manager_log import ManagerLog


def retries_among(children: Sequence[tuple[Task, Work]], logs: Iterable[ManagerLog]) -> dict[str, str]:
    """Return the next try by the id of each task that has one. `children` are in the order of their submission.

    Two jobs may have one name and other inputs, so a retry has to be submitted after the failure.
    """
    logs = list(logs)
    open_failures: dict[object, list[Task]] = {}
    found = {}
    for task, work in children:
        if task.spans and not work.sample:
            continue  # nothing tells it from the other tasks of its array
        failures = open_failures.setdefault((work.manager, work.folder, work.rule, work.sample), [])
        if failed := next((each for each in failures if _may_retry(task, work, each, logs)), None):
            failures.remove(failed)
            found[failed.id] = task.id
        if task.has_failed_on_record or task.phase is Phase.CANCELLED:
            failures.append(task)
    return found


def _may_retry(task: Task, work: Work, failed: Task, logs: Sequence[ManagerLog]) -> bool:
    if (task.submitted or 0) < (failed.ended or 0) or task.job_id == failed.job_id:
        return False
    # Within one run, Nextflow says which of its jobs are retries.
    of_both = (log for log in logs if work.manager == "Nextflow" and {task.job_id, failed.job_id} <= log.marks)
    start = work.own_folder.removeprefix(f"{work.folder}/")[:9]
    return all(start in log.retries for log in of_both)
