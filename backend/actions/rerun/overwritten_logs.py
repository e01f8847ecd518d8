"""Which logs a task would write when it runs again, and which other jobs write to the same files."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.setup import is_known
from svigil.backend.probe.logs import search
from svigil.backend.script.setup import setup_of
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.scripts import fetch_scripts
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.queue.log_paths import Naming, Patterns, with_logs

NEW_ID = "4294967293"  # stands for the id of a job that is yet to be submitted
FROM_THE_CONTROLLER = 20  # scripts, each of which costs a request
SETTING_UP = 30  # seconds after its start in which a job may write a file once, such as a list of its packages


class Login(NamedTuple):
    """What a log's path can depend on, beyond the task and its script."""

    naming: Naming
    folders: Mapping[str, str]  # the variables of the login host that hold a path

    def script_logs(self, tasks: Sequence[Task], script: str) -> Iterator[tuple[Task, str, bool]]:
        """Yield each task with each log that the script sends output to, and whether it empties that first."""
        for task in tasks:
            setup = setup_of(task, script, self.folders, self.naming)
            if task is tasks[0] and not setup.patterns:
                return  # the script redirects nothing, so a large array need not be gone through
            for pattern in setup.patterns:
                if is_known(pattern.path) and not pattern.is_data:
                    # A file that a program opens by itself, such as md.log, may well be appended to.
                    yield task, pattern.path, bool(pattern.stream) and pattern.path not in setup.appended

    def as_new_job(self, task: Task, request: Request) -> Task:
        """Return the task as it would be in the job that the request submits."""
        options = request.effective_options
        new = structs.replace(
            task,
            job_id=NEW_ID,
            raw_id=NEW_ID,
            name=options.get("job-name", request.name),
            restarts=0,
            submit_line=" ".join(["sbatch", *request.words]),
            stdout_pattern="",
        )
        patterns = Patterns(options.get("output", "slurm-%j.out"), options.get("error", ""), new.name)
        return with_logs(new, patterns, self.naming)


def names_task(path: str, task: Task) -> bool:
    """Whether the path holds the task's id, so that no other task or job writes to it."""
    numbers = {int(number) for number in re.findall(r"\d{1,10}", path.removeprefix(task.work_dir))}
    job_id = int(task.leader_id)
    raw_id = int(task.raw_id.partition(".")[0] or job_id)
    # One task of an array has the array's id as its raw id, so that number alone could be any task's.
    if raw_id in numbers and (not task.spans or raw_id != job_id):
        return True
    return bool(task.spans) and job_id in numbers and task.index in numbers


async def fetch_writers(
    cluster: Cluster, login: Login, queue: Iterable[Task], targets: Iterable[Task]
) -> dict[str, list[Task]]:
    """By path, the tasks in the queue that have written to it, or will."""
    indices = {task.index for task in targets if task.index is not None}
    refs = sorted({JobRef(row.leader_id) for row in queue if row.batch}, key=str)
    jobs = (await Ledger(cluster.slurm, Scope.only(refs)).poll(0)).jobs if refs else ()
    writers = defaultdict(list)
    for row in (task for job in jobs for task in job.tasks + job.steps if not task.shares_log):
        for task in _single_tasks(row, indices, login.naming):
            for path in task.log_paths:
                writers[posixpath.normpath(path)].append(task)

    running = [job for job in jobs if job.tally.get(Phase.RUNNING)]
    scripts = await fetch_scripts(cluster.slurm, running, ask_controller=False)
    scripts |= await fetch_scripts(
        cluster.slurm, [job for job in running if job.id not in scripts][:FROM_THE_CONTROLLER]
    )
    # Of a step's log, Slurm has just told whether it is still being written.
    of_steps = {(task.parent_id, path) for path, tasks in writers.items() for task in tasks if task.step is not None}
    redirected = [
        (task, path)
        for job in running
        for task, path, _ in login.script_logs(
            [task for task in job.tasks if task.phase is Phase.RUNNING], scripts.get(job.id, "")
        )
        if not names_task(path, task) and (task.id, path) not in of_steps
    ]
    times = await cluster.link.remote(search.changed_at)([path for _, path in redirected]) if redirected else []
    for (task, path), changed_at in zip(redirected, times, strict=True):
        is_log = re.search("(?i)log|out|err", posixpath.basename(path))
        if changed_at and (is_log or changed_at > (task.started or 0) + SETTING_UP):
            writers[path].append(task)
    return dict(writers)


def _single_tasks(row: Task, indices: set[int], naming: Naming) -> Iterator[Task]:
    """Of a pending range, only the first task and those with a target's index can have a log in common with that."""
    if row.count == 1:
        yield row
    elif row.queued:
        patterns = Patterns(row.stdout_pattern, row.stderr_pattern, row.name)
        for index in {row.index or 0} | {index for index in indices if any(index in span for span in row.spans)}:
            yield with_logs(row.narrowed([index]), patterns, naming)
