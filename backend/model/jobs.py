"""Jobs as Slurm reports them. Times are epoch seconds, durations seconds, sizes bytes; None is unknown."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import chain

from msgspec import Struct, structs

from svigil.backend.model.ids import JobRef, array_id, leader_of
from svigil.backend.model.setup import NO_SETUP, Setup, Stream

NO_STEP = -1  # the number of a stand-in step, which carries a log that no step of Slurm's claims


class Phase(StrEnum):
    """Slurm's two dozen states, in the kinds that matter to a person."""

    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"  # gone from the queue, and accounting has not said how it ended


class LogFile(Struct, frozen=True, gc=False):
    path: str
    stream: Stream | None = None  # None: a file that the program opens itself
    label: str = ""  # tells it from the task's other logs
    found: bool = False  # by a search, where Slurm's record does not name it
    rank: int | None = None  # whose file it is
    node: str = ""


def standard_logs(stdout: str | None, stderr: str | None) -> tuple[LogFile, ...]:
    if stdout and stdout == stderr:
        return (LogFile(stdout, "both", "output"),)
    logs = LogFile(stdout or "", "stdout", "stdout"), LogFile(stderr or "", "stderr", "stderr")
    return tuple(log for log in logs if log.path)


class Task(Struct, frozen=True, kw_only=True, gc=False):
    """One thing that runs: a plain job, an array task, a pending range of tasks, a het component or an srun step."""

    id: str  # 811, 812_3, 812_[4-9], 43+1, 811.2
    job_id: str  # the row that it belongs to: 811, 812, 43+1
    raw_id: str = ""  # Slurm's own integer. One array task's equals the array's id: never act on it.
    spans: tuple[range, ...] = ()  # its array indices; several only while they wait as one range
    step: int | None = None
    name: str = ""
    owner: str = ""  # only in a list of colleagues' jobs
    state: str = "PENDING"
    phase: Phase = Phase.PENDING
    reason: str = ""  # Slurm's code, or its free text
    refused_by_all: bool = False  # it has choices, and the limits of each one keep it from starting
    dependency: str = ""
    queued: bool = False  # the controller still has it, so it can be changed or requeued in place
    batch: bool = True
    requeueable: bool = True
    elsewhere: bool = False  # another cluster of a federation has it, and this one knows little more than that
    clusters: str = ""  # those that have it then, while the controller knows
    cron: bool = False  # an entry of scrontab: it waits again after each run, and `restarts` counts the runs
    restarts: int = 0
    throttle: int | None = None

    submitted: float | None = None
    started: float | None = None
    ended: float | None = None
    expected_start: float | None = None
    suspended: float = 0  # time since the start that does not count against the limit
    time_limit: float | None = None  # a step has its job's
    grace: float = 0  # how long the site lets a running job exceed that; inf for ever
    exit_code: int | None = None
    signal: int | None = None
    ended_on_request: bool = False  # accounting names the user who cancelled it
    wrapped_exit_code: int | None = None  # of its command, where a workflow's wrapper keeps that from Slurm

    partition: str = ""
    account: str = ""
    qos: str = ""
    nodes: str = ""
    node_count: int = 1
    cpus: int = 0
    gpus: int = 0
    gpu_request: str = ""  # as `scontrol update` takes it, if that is for the job or for each node
    memory: int | None = None  # of all nodes together

    work_dir: str = ""
    command: str = ""  # the script's path, while the controller knows it
    submit_line: str = ""  # its quoting is lost: never give it to a shell
    comment: str = ""
    sample: str = ""  # what an array task of a workflow works on, which only the manager's files tell
    stdout_pattern: str = ""
    stderr_pattern: str = ""
    logs: tuple[LogFile, ...] = ()  # each file once, stdout first
    log_note: str = ""  # why there is no log path
    shares_log: bool = False  # a step that writes to its job's log
    setup: Setup = NO_SETUP

    @property
    def count(self) -> int:
        return sum(map(len, self.spans)) or 1

    @property
    def index(self) -> int | None:
        """The array index, or a range's first."""
        return self.spans[0][0] if self.spans else None

    @property
    def indices(self) -> Iterator[int]:
        return chain.from_iterable(self.spans)

    @property
    def parent_id(self) -> str:
        """A step's job or array task; anything else is its own parent."""
        return self.id.partition(".")[0]

    @property
    def leader_id(self) -> str:
        return leader_of(self.job_id)

    @property
    def component(self) -> int | None:
        """Its place in a heterogeneous job."""
        return None if self.job_id == self.leader_id else int(self.job_id.partition("+")[2])

    @property
    def active(self) -> bool:
        return self.phase in (Phase.PENDING, Phase.RUNNING)

    @property
    def held(self) -> bool:
        """It waits until someone releases it."""
        by_state = self.state in ("SPECIAL_EXIT", "REQUEUE_HOLD", "RESV_DEL_HOLD")
        by_reason = self.reason.startswith(("JobHeld", "JobHold")) or " held" in self.reason
        return self.phase is Phase.PENDING and (by_state or by_reason)

    @property
    def has_choices(self) -> bool:
        """It names several partitions or QOS, and can start under any of them."""
        return "," in self.partition or "," in self.qos

    @property
    def executing(self) -> bool:
        """Its processes run. The running phase also covers starting, being paused and being stopped."""
        return self.state == "RUNNING"

    @property
    def starting(self) -> bool:
        return self.state == "CONFIGURING"

    @property
    def paused(self) -> bool:
        return self.state in ("SUSPENDED", "STOPPED")

    @property
    def stopping(self) -> bool:
        return self.state == "COMPLETING"

    @property
    def exited_with_error(self) -> bool:
        """The failed phase also covers the ends that Slurm brought about, which follow."""
        return self.state == "FAILED"

    @property
    def has_failed_on_record(self) -> bool:
        return self.phase is Phase.FAILED or bool(self.wrapped_exit_code)

    @property
    def timed_out(self) -> bool:
        return self.state == "TIMEOUT"

    @property
    def out_of_memory(self) -> bool:
        return self.state == "OUT_OF_MEMORY"

    @property
    def preempted(self) -> bool:
        return self.state == "PREEMPTED"

    @property
    def lost_node(self) -> bool:
        return self.state in ("NODE_FAIL", "BOOT_FAIL")

    @property
    def was_requeued(self) -> bool:
        """An earlier attempt, of whose end nothing else is on record."""
        return self.state == "REQUEUED"

    @property
    def log_paths(self) -> tuple[str, ...]:
        return tuple(log.path for log in self.logs)

    @property
    def stdout(self) -> str | None:
        return next((log.path for log in self.logs if log.stream in ("stdout", "both") and not log.found), None)

    @property
    def stderr(self) -> str | None:
        return next((log.path for log in self.logs if log.stream in ("stderr", "both") and not log.found), None)

    def elapsed(self, now: float) -> float:
        return 0 if self.started is None else max(0, (self.ended or now) - self.started - self.suspended)

    def narrowed(self, indices: Iterable[int]) -> "Task":
        """A pending range cut down to some of its indices."""
        narrow = array_id(self.job_id, indices)
        return structs.replace(self, id=narrow, spans=JobRef.parse(narrow).spans)

    def respelled(self) -> "Task":
        """A range under the one id that svigil has for it, however Slurm wrote it."""
        return self.narrowed(self.spans[0] if len(self.spans) == 1 else self.indices) if "[" in self.id else self


class Job(Struct, frozen=True, kw_only=True):
    """One row of the queue."""

    id: str
    name: str
    state: str
    phase: Phase
    submitted: float  # of the earliest attempt known
    tasks: tuple[Task, ...]  # an array's tasks by index, or the job itself
    steps: tuple[Task, ...] = ()
    attempts: tuple[Task, ...] = ()  # earlier runs of requeued tasks, oldest first
    earlier_failed_steps: tuple[Task, ...] = ()  # of those runs
    tally: dict[Phase, int]  # of tasks, counting each one in a pending range
    throttle: int | None = None
    project: str = ""  # the name of its repository or folder, once that has been looked for

    @property
    def leader_id(self) -> str:
        return leader_of(self.id)

    @property
    def is_array(self) -> bool:
        return bool(self.tasks[0].spans) and not self.is_campaign

    @property
    def is_campaign(self) -> bool:
        """It stands for several of Slurm's jobs."""
        return self.tasks[0].job_id != self.id

    @property
    def size(self) -> int:
        return sum(self.tally.values())

    @property
    def active(self) -> bool:
        return self.phase in (Phase.PENDING, Phase.RUNNING)

    @property
    def cells(self) -> tuple[Task, ...]:
        """What the grid shows. An array task's step appears only when it has something of its own to say."""
        if not self.is_array or not self.steps:
            return self.tasks + self.steps
        unsuccessful = {task.id for task in self.tasks if task.phase in (Phase.FAILED, Phase.CANCELLED)}
        return self.tasks + tuple(
            step
            for step in self.steps
            if not step.shares_log or (step.phase is Phase.FAILED and step.parent_id not in unsuccessful)
        )

    def was_submitted_at(self, submitted: float) -> bool:
        """Whether a record of that time is about this job, and not an older one with the same id.

        A requeue gives a job a new submit time.
        """
        return submitted >= self.submitted or any(task.restarts for task in self.tasks)

    def select(self, ref: JobRef) -> tuple[Task, ...]:
        """The tasks, or the step, that `ref` names. Pending ranges are cut to fit."""
        if not ref.names_job(self.id):
            return ()
        tasks = self.tasks if ref.step is None else tuple(step for step in self.steps if step.step == ref.step)
        if ref.spans is None:
            return tasks
        wanted = set(chain.from_iterable(ref.spans))
        overlaps = ((task, [index for index in task.indices if index in wanted]) for task in tasks)
        return tuple(task if len(both) == task.count else task.narrowed(both) for task, both in overlaps if both)


def names_task(path: str, task: Task) -> bool:
    """Whether the path holds an id that no other task has."""
    numbers = {number.lstrip("0") or "0" for number in re.findall(r"\d+", path)}
    own_id = task.raw_id.partition(".")[0] or task.leader_id
    if not task.spans:
        return not numbers.isdisjoint((own_id, task.leader_id))
    return {task.job_id, str(task.index)} <= numbers or (own_id != task.job_id and own_id in numbers)


def may_hold_earlier_runs(path: str, task: Task) -> bool:
    """Whether the task adds to a log that an earlier attempt or another job may have written to."""
    is_appended = task.setup.appends or path in task.setup.appended
    return bool(is_appended and (task.restarts or not names_task(path, task)))


def tally_of(tasks: Iterable[Task]) -> dict[Phase, int]:
    tally = Counter[Phase]()
    for task in tasks:
        tally[task.phase] += task.count
    return dict(tally)
