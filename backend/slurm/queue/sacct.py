"""What accounting knows: ended jobs, earlier attempts and srun steps. It lags by some seconds."""

import signal as signals
from collections.abc import Iterable, Sequence
from sys import intern

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.values import epoch, integer, text

OWN_STEP_NAME = "svigil-sampler"
SHELL_STEP_NAME = "svigil-shell"
RELAY_STEP_NAME = "svigil-open"
OWN_STEP_NAMES = (OWN_STEP_NAME, SHELL_STEP_NAME, RELAY_STEP_NAME)  # these are not the job's work
FIELDS = (
    *("JobID", "JobIDRaw", "JobName", "State", "Submit", "Start", "End", "Suspended", "Timelimit", "ExitCode"),
    *("Partition", "Account", "QOS", "NodeList", "AllocTRES", "ReqTRES", "WorkDir", "Comment"),
)
NEWER_FIELDS = ("SubmitLine", "StdOut", "StdErr", "Restarts")
NAMED_BY_THE_DATABASE = ("QOS", "AllocTRES", "ReqTRES")  # For these, sacct makes two more requests.
_NOT_PENDING = "R,S,CA,CD,F,TO,NF,PR,BF,DL,OOM,RQ"
_CRASHES = (signals.SIGILL, signals.SIGABRT, 7, signals.SIGFPE, signals.SIGSEGV)  # 7: SIGBUS on Linux


async def available(slurm: Slurm, wanted: Sequence[str] = FIELDS + NEWER_FIELDS) -> list[str]:
    """Those of the fields that this version has, since an unknown one is fatal."""
    known = (await slurm.fact(["sacct", "--helpformat"])).lower().split()
    return [field for field in wanted if field.lower() in known]


def command(fields: Sequence[str], *filters: str) -> list[str]:
    layout = [f"--delimiter={values.SEPARATOR}", f"--format={','.join(fields)}"]
    return ["sacct", "--noheader", "--duplicates", "--parsable", *layout, *filters]


def of_jobs(job_ids: Iterable[str]) -> list[str]:
    return [f"--jobs={','.join(job_ids)}"]


def of_last(seconds: float, *, but_for: float = 0, pending_too: bool = True) -> list[str]:
    """A window that depends on neither this machine's clock nor its time zone. It ends `but_for` seconds ago."""
    end = f"now-{round(but_for)}" if but_for else "now"
    window = [f"--starttime=now-{round(seconds)}", f"--endtime={end}"]
    return window if pending_too else [*window, f"--state={_NOT_PENDING}"]


def parse(output: str, fields: Sequence[str]) -> list[Task]:
    return [task for row in values.rows(output, fields) if (task := task_in(row))]


def task_in(row: dict[str, str]) -> Task | None:
    if not (parts := values.split_id(row["JobID"])):
        return None
    job_id, spans, throttle, step = parts
    if step is not None and (not step.isdecimal() or row["JobName"] in OWN_STEP_NAMES):
        return None  # batch, extern and interactive only repeat their job
    if step is None and row["JobName"] == "allocation" and not row["Partition"]:
        return None  # holds a new job's place for some seconds, under its raw id: a task would pass for its array
    state, _, by_whom = row["State"].partition(" ")
    phase = values.phase_of(state)
    elsewhere = state == values.REVOKED  # its End is then the time when a sibling took it
    ended = None if elsewhere else epoch(row["End"])
    exit_code, signal = values.exit_status(row["ExitCode"]) if ended else (None, None)
    if step and phase is Phase.CANCELLED and not by_whom and signal in _CRASHES:
        state = "FAILED"  # Slurm calls any step that dies of a signal cancelled
        phase = Phase.FAILED
    nodes = text(row["NodeList"])
    submit_line = row.get("SubmitLine", "")
    cpus, gpus, memory, node_count = values.resources(row.get("AllocTRES") or row.get("ReqTRES", ""))
    # Interned, because a large array repeats each of these for every task.
    task = Task(
        id=row["JobID"].strip(),
        job_id=intern(job_id),
        raw_id=row["JobIDRaw"].partition(".")[0],
        spans=spans,
        step=int(step) if step else None,
        name=intern(row["JobName"]),
        state=intern(state),
        phase=phase,
        batch=not submit_line.partition(" ")[0].endswith(("srun", "salloc")),
        elsewhere=elsewhere,
        restarts=integer(row.get("Restarts", "")),
        throttle=throttle,
        submitted=epoch(row["Submit"]),
        started=epoch(row["Start"]) if nodes and not elsewhere else None,
        ended=ended,
        suspended=values.duration(row["Suspended"]) or 0,
        time_limit=values.duration(row["Timelimit"]),
        exit_code=exit_code,
        signal=signal,
        ended_on_request=bool(by_whom),
        partition=intern(row["Partition"]),
        account=intern(row["Account"]),
        qos=intern(row.get("QOS", "")),
        nodes=intern(nodes),
        node_count=node_count,
        cpus=cpus,
        gpus=gpus,
        memory=memory,
        work_dir=intern(row["WorkDir"]),
        submit_line=intern(submit_line),
        comment=intern(row["Comment"]),
        stdout_pattern=intern(text(row.get("StdOut", ""))),
        stderr_pattern=intern(text(row.get("StdErr", ""))),
    )
    return task.respelled()
