"""`svigil jobs` against the truth."""

from tests.zoo.job import Job
from tests.zoo.zoo import Miss, Zoo

HANGS = ("hung", "hung_after_finishing")


def check(zoo: Zoo):
    for job in zoo.jobs:
        task = zoo.listed[job.task]
        _assert_ended_as_drawn(job, zoo.listed)
        if task["outcome"] not in job.outcomes:
            yield Miss(job, "outcome", f"{task['outcome']} ({task['cause']}: {task['evidence']})")
        else:
            yield from _check_reasons(job, task)
        reruns = [name for name in zoo.listed if job.successor and name.partition("_")[0] == job.successor]
        for other in (zoo.listed[name] for name in job.siblings + reruns):
            if other["outcome"] != "succeeded" or other["cause"]:
                said = f"{other['id']} is {other['outcome']} ({other['cause']}: {other['evidence']})"
                yield Miss(job, "siblings", said)


def check_outlooks(jobs: list[Job], running: dict[str, dict]):
    for job in jobs:
        task = running[job.task]
        right = ["stalled"] if job.fate.hangs else ["will_time_out"] if job.fate.is_slow else [None, "on_track"]
        if task["outlook"] not in right:
            yield Miss(job, "outlook", f"{task['outlook']} ({task['silence']})")


def _check_reasons(job: Job, task: dict):
    if (job.cause or task["outcome"] == "succeeded") and task["cause"] != job.cause:
        yield Miss(job, "cause", f"{task['cause']}: {task['evidence']}")
    if (task["kind"] in HANGS) != job.fate.hangs:
        yield Miss(job, "kind", f"{task['kind']}: {task['evidence']}")
    if job.quote not in (task["evidence"] or ""):
        yield Miss(job, "evidence", str(task["evidence"]))
    if not _is_sound(job, task["outcome"], task["remedy"]):
        yield Miss(job, "remedy", str(task["remedy"]))


def _is_sound(job: Job, outcome: str, remedy: dict | None) -> bool:
    if outcome in ("succeeded", "continued"):
        return not remedy or (outcome == "continued" and remedy["verb"] != "requeue")
    if not remedy:
        return not job.fate.dies or outcome == "doubtful"
    if job.fate.is_slow:
        return remedy["change"] == "time"
    if job.cause == "missing_module":
        return remedy["change"] in ("edit", "environment")
    return remedy["change"] != "time" and (remedy["change"] != "memory" or job.fate.may_lack_memory)


def _assert_ended_as_drawn(job: Job, listed: dict[str, dict]) -> None:
    """If Slurm's record is not what the rows predict, the fault is the zoo's, and no score would mean anything."""
    fate = job.fate
    if job.runs_twice:  # Its state depends on what svigil did.
        states = {"COMPLETED", "FAILED"}
    elif fate.times_out:
        states = {"TIMEOUT"}
    elif fate.dies and job.keeps_exit_code:
        states = {"FAILED"}
    else:
        states = {"COMPLETED"}
    for name in job.tasks:
        state = listed[name]["state"]
        assert state in (states if name == job.task else {"COMPLETED"}), f"{name} is {state}, against {job.rows}"
