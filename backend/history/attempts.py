"""A task's earlier runs. Slurm rewrites how they ended and empties their logs, so svigil keeps both."""

import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, structs

from svigil.backend.cluster import Cluster
from svigil.backend.diagnosis.root_cause import diagnose
from svigil.backend.evidence.read_tasks import judge_attempts
from svigil.backend.model.findings import Cause, Diagnosis
from svigil.backend.model.ids import job_of
from svigil.backend.model.jobs import Job, LogFile, Phase, Task
from svigil.backend.model.verdict import Verdict
from svigil.backend.probe.logs import archive
from svigil.backend.slurm.control import Change
from svigil.backend.slurm.values import phase_of
from svigil.backend.store import JobShelf, Store

Log = tuple[str, str, str]  # a log, where it is kept, and where else if its folder takes no file


class Attempt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    task_id: str
    number: int  # from 1
    state: str
    started: float | None = None
    ended: float | None = None
    nodes: str = ""
    time_limit: float | None = None
    exit_code: int | None = None
    cause: Cause | None = None
    evidence: str = ""
    logs: tuple[Log, ...] = ()  # stdout first
    then: Change = Change()  # what was changed for the next attempt


ATTEMPTS = JobShelf("attempts", list[Attempt])


def numbers(job: Job) -> dict[str, int]:
    """The number of each task's present attempt. Accounting has no count of restarts before 24.11."""
    earlier: dict[str, int] = defaultdict(int)
    for attempt in job.attempts:
        earlier[attempt.id] += 1
    return {task.id: max(task.restarts, earlier[task.id]) + 1 for task in job.tasks}


def names_job(path: str, task: Task) -> bool:
    """Whether the file's name holds one of the job's ids. If not, it may serve other jobs too."""
    found = {number.lstrip("0") for number in re.findall(r"\d+", posixpath.basename(path))}
    return not found.isdisjoint((task.leader_id, task.raw_id.partition(".")[0] or None))


def place(path: str, task: Task, number: int, folder: str) -> Log:
    name = posixpath.basename(path)
    suffix = f"{'' if names_job(path, task) else f'.{task.job_id}'}.attempt{number}"
    return path, path + suffix, posixpath.join(folder, f"{zlib.crc32(ascii(path).encode()):08x}-{name}{suffix}")


def attempt_of(task: Task, number: int, verdict: Verdict | None, folder: str, now: float) -> Attempt:
    """The record of a run that is over, or about to be ended. Without a verdict, Slurm's word has to do."""
    problem = verdict.problem if verdict else None
    diagnosis = problem or diagnose(task)
    return Attempt(
        task_id=task.id,
        number=number,
        state="REQUEUED" if task.active else task.state,
        started=task.started,
        ended=task.ended or now,
        nodes=task.nodes,
        time_limit=task.time_limit,
        exit_code=task.exit_code,
        cause=diagnosis.cause if diagnosis else None,
        evidence=problem.evidence if problem else "",
        logs=tuple(place(path, task, number, folder) for path in task.log_paths),
    )


async def record(store: Store, jobs: Sequence[Job], attempts: Iterable[Attempt], *, replace: bool) -> None:
    known = await ATTEMPTS.read(store, jobs)
    by_job = defaultdict(list)
    for attempt in attempts:
        by_job[job_of(attempt.task_id)].append(attempt)
    changed = []
    for job in jobs:
        old = known.get(job.id, [])
        new = by_job[job.id]
        merged = list({(a.task_id, a.number): a for a in (old + new if replace else new + old)}.values())
        if set(merged) != set(old):
            changed.append((job, merged))
    await ATTEMPTS.write(store, changed)


async def history(cluster: Cluster, job: Job, task: Task) -> list[tuple[Attempt, Task, Verdict]]:
    """Each run of a task, oldest first, with the task as it was then and its verdict. Its logs are the kept copies."""
    task = next((own for own in job.tasks if own.id == task.parent_id), task)
    store = cluster.store
    folder = await store.folder("logs")
    now = store.link.now()
    runs = [run for run in job.attempts if run.id == task.id]
    attempts = {n: attempt_of(run, n, None, folder, now) for n, run in enumerate(runs, 1)}
    for attempt in (await ATTEMPTS.read(store, [job])).get(job.id, []):
        if attempt.task_id == task.id:
            attempts = {n: a for n, a in attempts.items() if a.started != attempt.started} | {attempt.number: attempt}
    earlier = [attempt for _, attempt in sorted(attempts.items()) if attempt.started]
    choices = [log[1:] for attempt in earlier for log in attempt.logs]
    present = iter(await store.link.remote(archive.first_present)(choices=choices))
    found = [(attempt, _as_it_was(task, attempt, [next(present) for _ in attempt.logs])) for attempt in earlier]
    if all(attempt.started != task.started for attempt in earlier):
        latest = attempt_of(task, max(attempts, default=0) + 1, None, folder, now)
        found.append((structs.replace(latest, state=task.state, ended=task.ended), task))
    elif not found[-1][1].logs and not task.queued:  # rerun as another job, which has a log of its own
        found[-1] = (found[-1][0], task)
    verdicts = await judge_attempts(cluster, job, [then for _, then in found])
    return [(_explained(attempt, own.problem), then, own) for (attempt, then), own in zip(found, verdicts, strict=True)]


def _explained(attempt: Attempt, diagnosis: Diagnosis | None) -> Attempt:
    if attempt.evidence or not (diagnosis and diagnosis.cause):
        return attempt
    return structs.replace(attempt, cause=diagnosis.cause, evidence=diagnosis.evidence)


def _kept_files(task: Task, attempt: Attempt, copies: list[str | None]) -> Iterator[LogFile]:
    """A copy has its original's stream and label. Where a name holds the node or the attempt, its place tells."""
    by_path = {log.path: log for log in task.logs}
    by_place = dict(enumerate(log for log in task.logs if not log.found))
    for number, ((original, _, _), copy) in enumerate(zip(attempt.logs, copies, strict=True)):
        if copy:
            like = by_path.get(original) or by_place.get(number) or LogFile(copy, "both", posixpath.basename(original))
            yield structs.replace(like, path=copy)


def _as_it_was(task: Task, attempt: Attempt, logs: list[str | None]) -> Task:
    return structs.replace(
        task,
        state=attempt.state,
        phase=Phase.UNKNOWN if attempt.state == "REQUEUED" else phase_of(attempt.state),
        reason="",
        queued=False,
        restarts=attempt.number - 1,
        started=attempt.started,
        ended=attempt.ended,
        nodes=attempt.nodes,
        time_limit=attempt.time_limit,
        exit_code=attempt.exit_code,
        logs=tuple(_kept_files(task, attempt, logs)),
        log_note="" if any(logs) else "The next attempt overwrote this log before svigil could keep it.",
    )
