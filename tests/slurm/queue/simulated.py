"""Slurm's answers as text, for what the lab cannot produce in time: long gaps, a lagging database, 100,000 tasks."""

import re

from svigil.backend.errors import HostError
from svigil.backend.link import Link, Output
from svigil.backend.link.link import Host
from svigil.backend.model.ids import format_indices
from svigil.backend.slurm.queue import sacct, squeue
from svigil.backend.slurm.values import SEPARATOR

MIN_JOB_AGE = 300
_SQUEUE = dict.fromkeys(squeue.FIELDS, "") | {
    "Name": "sweep",
    "BatchFlag": "1",
    "Requeue": "1",
    "TimeLimit": "1:00:00",
    "WorkDir": "/work",
    "StdOut": "/work/%x-%A_%a.out",
    "tres-alloc": "cpu=1,mem=1G,node=1,gres/gpu=1",
}
_SACCT = dict.fromkeys(sacct.FIELDS, "") | {"JobName": "sweep", "Timelimit": "01:00:00", "WorkDir": "/work"}


class Run:
    def __init__(self, task, submitted, restarts=0):
        self.id, self.submitted, self.restarts = task, submitted, restarts
        self.state, self.started, self.ended = "PENDING", None, None

    def in_squeue(self, now):
        return squeue_row(
            JobArrayID=self.id,
            JobID=self.id.partition("_")[0],
            State=self.state,
            RestartCnt=self.restarts,
            SubmitTime=self.submitted,
            StartTime=self.started or "N/A",
            EndTime=self.ended or "N/A",
            TimeUsed=f"0:{(self.ended or now) - self.started}" if self.started else "0:00",
            NodeList="node1" if self.started else "",
            exit_code=256 if self.state == "FAILED" else 0,
        )

    def in_sacct(self, state=None):
        return sacct_row(
            JobID=self.id,
            JobIDRaw=self.id.partition("_")[0],
            State=state or self.state,
            Submit=self.submitted,
            Start=self.started or "None",
            End=self.ended or "Unknown",
            NodeList="node1" if self.started else "None assigned",
            ExitCode="1:0" if self.state == "FAILED" else "0:0",
        )


class SimulatedSlurm:
    """Stands in for a Link, and has no state folder."""

    def __init__(self, accounting=True):
        self.time = 1_700_000_000
        self.accounting = accounting
        self.down = set()
        self.lagging = False
        self.asked = []
        self.runs = {}  # the latest of each task that has a record of its own
        self.waiting = {}  # by array: its submit time, and the indices that have none
        self.ends = []
        self._database = {}
        self._backlog = []

    def submit(self, job, size=None):
        self.runs = {task: run for task, run in self.runs.items() if task.partition("_")[0] != job}
        if size:
            self.waiting[job] = (self.time, set(range(size)))
        else:
            self.runs[job] = Run(job, self.time)
        self.wait(1)

    def start(self, task, pause=1):
        job, _, index = task.partition("_")
        if index and int(index) in self.waiting[job][1]:
            self.waiting[job][1].remove(int(index))
            self.runs[task] = Run(task, self.waiting[job][0])
        run = self.runs[task]
        run.state, run.started = "RUNNING", self.time
        self._record(run, pause)

    def start_step(self, step):
        run = Run(step, self.time)
        run.state = "RUNNING"
        run.started = self.time
        self._record(run, 0)

    def end(self, task, state, pause=1):
        run = self.runs[task]
        run.state, run.ended = state, self.time
        self.ends.append((task, run.submitted, state))
        self._record(run, pause)

    def requeue(self, task):
        run = self.runs[task]
        run.ended = self.time
        self._record(run, 1, "REQUEUED")
        self.runs[task] = Run(task, self.time, run.restarts + 1)
        self.wait(1)

    def cancel_waiting(self, job, index):
        self.waiting[job][1].remove(index)
        self.wait(1)

    def remembers(self, task):
        return task in self.runs and (self.runs[task].ended or self.time) > self.time - MIN_JOB_AGE

    def wait(self, seconds):
        self.time += seconds
        if not self.lagging and "sacct" not in self.down:
            self._database.update(self._backlog)
            self._backlog.clear()

    def now(self):
        return self.time + 0.5

    async def host(self):
        return Host("user", "/home", "login", "/home/state", "", self.time)

    remote = Link.remote

    async def call(self, function, *_, **__):
        raise HostError("Disk quota exceeded")

    async def run(self, argv, **_):
        self.asked.append(argv[0])
        if argv[0] == "scontrol":
            storage = "slurmdbd" if self.accounting else "none"
            config = f"AccountingStorageType = accounting_storage/{storage}\nMinJobAge = {MIN_JOB_AGE} sec\n"
            return Output(0, config, "")
        if "--helpformat" in argv:
            return Output(0, " ".join(sacct.FIELDS), "")
        if argv[0] in self.down:
            return Output(1, "", "Unable to contact slurm controller" if argv[0] == "squeue" else "PersistInit")
        return Output(0, "".join(self._squeue() if argv[0] == "squeue" else self._sacct(" ".join(argv))), "")

    def _record(self, run, pause, state=None):
        self._backlog.append(((run.id, run.submitted), (run.ended, run.in_sacct(state))))
        if pause:
            self.wait(pause)

    def _squeue(self):
        folded = {job: set(indices) for job, (_, indices) in self.waiting.items() if indices}
        for task, run in self.runs.items():
            job, _, index = task.partition("_")
            if run.state == "PENDING" and job in folded:
                folded[job].add(int(index))
            elif self.remembers(task):
                yield run.in_squeue(self.time)
        for job, indices in folded.items():
            yield Run(f"{job}_[{format_indices(indices)}]", self.waiting[job][0]).in_squeue(self.time)

    def _sacct(self, words):
        window, jobs = re.search(r"now-(\d+)", words), re.search(r"--jobs=(\S+)", words)
        for (task, _), (ended, line) in self._database.items():
            if window and (ended or self.time) >= self.time - int(window[1]):
                yield line
            if jobs and task.partition("_")[0] in jobs[1].split(","):
                yield line.removesuffix("\n") + (f"user{SEPARATOR}\n" if ",User" in words else "\n")


def squeue_row(**values):
    return _line(_SQUEUE, **values)


def sacct_row(**values):
    return _line(_SACCT, **values)


def _line(defaults, **values):
    return SEPARATOR.join(map(str, (defaults | values).values())) + SEPARATOR + "\n"


def churn(slurm, random, job, size):
    """One thing that may happen to an array, or to the cluster that runs it."""
    index = random.randrange(size)
    task = f"{job}_{index}"
    state = slurm.runs[task].state if task in slurm.runs else "PENDING" if index in slurm.waiting[job][1] else None
    if (dice := random.random()) < 0.1:
        slurm.down ^= {random.choice(["squeue", "sacct"])}
    elif dice < 0.15:
        slurm.lagging = not slurm.lagging
    elif dice < 0.25:
        slurm.wait(random.choice([5, 30] if slurm.lagging else [5, 30, 400, 4000]))
    elif state == "PENDING" and task not in slurm.runs and dice < 0.35:
        slurm.cancel_waiting(job, index)
    elif state == "PENDING":
        slurm.start(task)
    elif state == "RUNNING" and dice < 0.9:
        slurm.end(task, random.choice(["COMPLETED", "FAILED", "CANCELLED"]))
    elif state in ("RUNNING", "FAILED") and slurm.remembers(task):
        slurm.requeue(task)


def finish(slurm, job):
    """Mend the cluster, and let all that is left succeed."""
    slurm.down, slurm.lagging = set(), False
    for task in [f"{job}_{index}" for index in sorted(slurm.waiting[job][1])] + list(slurm.runs):
        if task not in slurm.runs or slurm.runs[task].state == "PENDING":
            slurm.start(task)
        if slurm.runs[task].state == "RUNNING":
            slurm.end(task, "COMPLETED")
    slurm.wait(1)
