"""What the controller knows: the jobs that wait or run, and those that have only just ended."""

from collections.abc import Iterable

from msgspec import structs

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm import values
from svigil.backend.slurm.values import epoch, integer, text

MINE = ("squeue", "--me", "--all", "--noheader")  # the user's jobs, hidden partitions included
FIELDS = (
    *("JobArrayID", "JobID", "Name", "State", "Reason", "Dependency", "BatchFlag", "Requeue", "RestartCnt"),
    *("SubmitTime", "StartTime", "EndTime", "TimeUsed", "TimeLimit", "exit_code"),
    *("Partition", "Account", "QOS", "NodeList", "NumNodes", "NumTasks"),
    *("tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task"),
    *("WorkDir", "Command", "Comment", "StdOut", "StdErr"),
    *("AllocSID", "SiblingsActive"),
)
_GPU_REQUESTS = {"tres-per-job": "TresPerJob", "tres-per-node": "TresPerNode"}
_CLOCK_SLACK = 30  # less than this between the wall clock and Slurm's count is lag, not a suspension
# scrontab alone submits a job without the id of a shell's session. The field CronJob came only with 25.05.
_NO_SESSION = ("-2", "4294967294")


def command(job_ids: Iterable[str] = (), *, one_row_per_task: bool = False) -> list[str]:
    """Without `one_row_per_task`, Slurm folds held and requeued tasks into their array's pending range."""
    argv = [*MINE, "--states=all", layout(FIELDS)]
    if jobs := ",".join(job_ids):
        argv.append(f"--jobs={jobs}")
    return [*argv, "--array"] if one_row_per_task else argv


def layout(fields: Iterable[str]) -> str:
    return "--Format=" + ",".join(f"{field}:{values.SEPARATOR}" for field in fields)


def parse(output: str, now: float) -> list[Task]:
    """`now` is when Slurm was asked."""
    return [task for row in values.rows(output, FIELDS) if (task := task_in(row, now))]


def task_in(row: dict[str, str], now: float) -> Task | None:
    if not (parts := values.split_id(row["JobArrayID"])):
        return None
    job_id, spans, throttle, _ = parts
    phase = values.phase_of(row["State"])
    waiting = phase is Phase.PENDING
    over = phase not in (Phase.PENDING, Phase.RUNNING)
    nodes = text(row["NodeList"])
    node_count = integer(row["NumNodes"]) or 1
    # A job that was cancelled while it waited has a start time, but never had a node.
    started = epoch(row["StartTime"]) if nodes and not waiting else None
    ended = epoch(row["EndTime"]) if over else None
    suspended = (ended or now) - started - (values.duration(row["TimeUsed"]) or 0) if started else 0
    exit_code, signal = values.exit_status(row["exit_code"]) if over else (None, None)
    cpus, gpus, memory, _ = values.resources(row["tres-alloc"])
    siblings = "" if row["SiblingsActive"] == "NA" else row["SiblingsActive"]
    task = Task(
        id=row["JobArrayID"].strip(),
        job_id=job_id,
        raw_id=row["JobID"],
        spans=spans,
        name=row["Name"],
        state=row["State"],
        phase=phase,
        reason=text(row["Reason"]),
        dependency=text(row["Dependency"]),
        queued=True,
        batch=row["BatchFlag"] != "0",
        requeueable=row["Requeue"] != "0",
        cron=row["AllocSID"] in _NO_SESSION and not siblings,  # a federation's copy of a requeued job has none either
        restarts=integer(row["RestartCnt"]),
        throttle=throttle,
        submitted=epoch(row["SubmitTime"]),
        started=started,
        ended=ended,
        expected_start=epoch(row["StartTime"]) if waiting else None,
        suspended=round(suspended) if suspended > _CLOCK_SLACK else 0,
        time_limit=values.duration(row["TimeLimit"]),
        exit_code=exit_code,
        signal=signal,
        partition=row["Partition"],
        account=text(row["Account"]),
        qos=text(row["QOS"]),
        nodes="" if waiting else nodes,
        node_count=node_count,
        cpus=cpus,
        gpus=gpus or gpus_asked(row),
        gpu_request=next((f"{name}={row[field]}" for field, name in _GPU_REQUESTS.items() if "gpu" in row[field]), ""),
        memory=memory,
        work_dir=row["WorkDir"],
        command=text(row["Command"]),
        comment=text(row["Comment"]),
        stdout_pattern=_pattern(row["StdOut"], row),
        stderr_pattern=_pattern(row["StdErr"], row),
    )
    if task.state == values.REVOKED:
        return _elsewhere(task, row, siblings, now)
    return task.respelled()


def gpus_asked(row: dict[str, str]) -> int:
    """tres-alloc has them only where the site accounts for GPUs."""
    return (
        values.gpus_asked(row["tres-per-job"])
        or values.gpus_asked(row["tres-per-node"]) * (integer(row["NumNodes"]) or 1)
        or values.gpus_asked(row["tres-per-task"]) * integer(row["NumTasks"])
    )


def _elsewhere(task: Task, row: dict[str, str], siblings: str, now: float) -> Task:
    """The state stays REVOKED while a sibling queues the job, runs it and ends it. Only the times tell which.

    A job that runs seems about to start at every moment. One that is over ends at the time when it started.
    """
    start = epoch(row["StartTime"])
    if start is None or start > now + _CLOCK_SLACK:
        phase = Phase.PENDING
    elif start == epoch(row["EndTime"]):
        phase = Phase.UNKNOWN
    else:
        phase = Phase.RUNNING
    exit_code, signal = values.exit_status(row["exit_code"]) if phase is Phase.UNKNOWN else (None, None)
    return structs.replace(
        task,
        phase=phase,
        elsewhere=True,
        clusters=siblings,
        reason="",
        started=None,
        ended=None,
        expected_start=start if phase is Phase.PENDING else None,
        suspended=0,
        exit_code=exit_code,
        signal=signal,
        nodes="",
    )


def _pattern(value: str, row: dict[str, str]) -> str:
    # Before 24.05 squeue invents this name when the user gave none, and it is wrong for an array's tasks.
    if value == f"{row['WorkDir']}/slurm-{row['JobID']}.out":
        return "slurm-%A_%a.out" if "_" in row["JobArrayID"] else "slurm-%j.out"
    return text(value)
