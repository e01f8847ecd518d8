"""The commands that change jobs, and the queries that check them. Tasks are named by index, never by raw id."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, structs

from svigil.backend.errors import SlurmError
from svigil.backend.link import Lane, Output
from svigil.backend.model.ids import array_id, leader_of
from svigil.backend.model.jobs import Task
from svigil.backend.model.limits import Shape
from svigil.backend.model.single_tasks import each_by_id
from svigil.backend.model.units import MINUTE, size_bytes
from svigil.backend.probe.host import array_rows
from svigil.backend.slurm import values
from svigil.backend.slurm.client import NEUTRAL, TIMEOUT, Slurm, failure_of
from svigil.backend.slurm.queue import squeue

Command = tuple[str, ...]
INDICES_PER_WORD = 10_000  # scancel takes no range over 65,536, and the kernel no argument over 128 KiB
TASKS_PER_CANCEL = 60_000  # that of 24.11 passes over all after the first 65,535 without a word
SIGNAL_AIMS = {"script": ("--batch",), "steps": (), "all": ("--full",)}
_GPUS = re.compile(r"\b(gpu(?::(?!\d+(?:,|$))[^:,=]+)?)(?:[:=]\d+)?(?=,|$)")
_MINE = (*squeue.MINE, "--array")


class Change(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Settings of a pending task. None leaves one as it is."""

    time_limit: float | None = None
    memory: int | None = None  # of each node
    partition: str | None = None
    qos: str | None = None
    excluded: tuple[str, ...] | None = None  # every node that it must avoid
    dependency: str | None = None
    comment: str | None = None
    gpus: int | None = None  # of all its nodes
    gpu_request: str | None = None  # the setting that asks for them

    def __bool__(self) -> bool:
        return self != Change()

    def __or__(self, later: "Change") -> "Change":
        fields = self.__struct_fields__
        return Change(**{f: getattr(self if getattr(later, f) is None else later, f) for f in fields})

    def applied_to(self, task: Task) -> Shape:
        return structs.replace(
            Shape.of(task),
            partition=self.partition or task.partition,
            qos=self.qos or task.qos,
            time_limit=self.time_limit or task.time_limit,
            gpus=self.gpus or task.gpus,
            memory=self.memory * task.node_count if self.memory else task.memory,
        )


class Placement(Struct, frozen=True):
    """What the usual queue query leaves out."""

    memory: int | None = None
    excluded: tuple[str, ...] = ()


def names(tasks: Iterable[Task], most: int = INDICES_PER_WORD) -> list[str]:
    """The fewest ids that name exactly these tasks."""
    indices: dict[str, list[int]] = defaultdict(list)
    for task in tasks:
        indices[task.id if task.step is not None else task.job_id] += task.indices if task.step is None else ()
    found = []
    for job_id, own in indices.items():
        own.sort()
        found += [array_id(job_id, own[first : first + most]) for first in range(0, len(own), most)] or [job_id]
    return found


def minutes(seconds: float) -> int:
    return math.ceil(seconds / MINUTE)


def megabytes(size: float) -> int:
    return math.ceil(size / (1 << 20))


def cancel(ids: Sequence[str], *, pending_only: bool = False, ctld: bool = False, cron: bool = False) -> Command:
    """`ctld` has the controller apply the filter, which otherwise can cost a request for each task."""
    options = {"--ctld": pending_only and ctld, "--state=PENDING": pending_only, "--cron": cron}
    return ("scancel", *(option for option, is_given in options.items() if is_given), *ids)


def send_signal(ids: Sequence[str], signal: str, aim: str) -> Command:
    return ("scancel", f"--signal={signal}", *SIGNAL_AIMS[aim], *ids)


def requeue(ids: Sequence[str], *, held: bool) -> Command:
    return ("scontrol", "requeuehold" if held else "requeue", *ids)


def hold(ids: Sequence[str]) -> Command:
    return ("scontrol", "hold", *ids)


def release(ids: Sequence[str]) -> Command:
    return ("scontrol", "release", *ids)


def update(ids: Sequence[str], change: Change, *, start_now: bool = False) -> Command:
    """`start_now` skips the two minutes that a requeued task has to wait.

    Not all of them: a node refuses a job in the very second in which its last run there was ended.
    """
    settings = {
        "TimeLimit": change.time_limit and minutes(change.time_limit),
        "MinMemoryNode": change.memory and megabytes(change.memory),
        "Partition": change.partition,
        "QOS": change.qos,
        "ExcNodeList": None if change.excluded is None else ",".join(change.excluded),
        "Dependency": change.dependency,
        "Comment": change.comment,
        "StartTime": "now+3" if start_now else None,
    }
    spelled = (f"{name}={value}" for name, value in settings.items() if value is not None)
    return ("scontrol", "update", f"JobId={','.join(ids)}", *spelled, *filter(None, [change.gpu_request]))


def only_if_pending(change: Change, placement: Placement) -> Change:
    """Return a change that Slurm refuses as a whole for a task that has started.

    scontrol has no filter by state, and would lower a running task's limit. But it lets only a pending task change
    its excluded nodes, and looks at those first. So they are set to what they are, in a spelling that is new to it.
    """
    return change | Change(excluded=placement.excluded + placement.excluded[:1])


def with_gpus(task: Task, gpus: int) -> Change | None:
    """In the words in which Slurm prints the job's request, which differ by version. None if it cannot be put so."""
    each, rest = divmod(gpus, task.node_count if task.gpu_request.startswith("TresPerNode") else 1)
    request, count = _GPUS.subn(rf"\1:{each}", task.gpu_request)
    return Change(gpus=gpus, gpu_request=request) if count == 1 and not rest and gpus >= task.node_count else None


def gpu_model(task: Task) -> str:
    found = _GPUS.search(task.gpu_request)
    return found[1].partition(":")[2] if found else ""


def batch(commands: Iterable[Command]) -> tuple[Command, str]:
    """One scontrol, and the input that has it carry out many. Their words must hold no space."""
    return ("scontrol",), "".join(" ".join(command[1:]) + "\n" for command in commands)


def set_throttle(job_id: str, throttle: int) -> Command:
    return ("scontrol", "update", f"JobId={job_id}", f"ArrayTaskThrottle={throttle}")


def still_stopping(job_ids: Iterable[str]) -> Command:
    """Prints the id of each task whose processes are still being ended."""
    return (*_MINE, _of(job_ids), "--format=%i", "--states=COMPLETING")


def is_not_pending(complaint: str) -> bool:
    return "no longer pending" in complaint


def is_denial(complaint: str) -> bool:
    return "permission denied" in complaint.lower()


def complaints(stderr: str) -> str:
    """What went wrong, each thing once. Slurm repeats it for every task, and lists the successes too."""
    lines = (
        re.sub(r"^s\w+: (error: )?(lua: )?|^[\d_,+\[\]-]+: | for job \S+$", "", line) for line in stderr.splitlines()
    )
    return "; ".join(list(dict.fromkeys(line for line in lines if line.strip() not in ("", "No error")))[:3])


async def whole_queue(slurm: Slurm, max_age: float) -> list[Task]:
    """All that the controller has of the user's, in squeue's folded rows."""
    return squeue.parse((await slurm.shared(squeue.command(), max_age)).stdout, slurm.link.now())


async def queued_tasks(slurm: Slurm, job_ids: Iterable[str]) -> Mapping[str, Task]:
    """Each task that the controller has of those jobs right now, by id."""
    return each_by_id(await queued_rows(slurm, job_ids))


async def queued_rows(slurm: Slurm, job_ids: Iterable[str]) -> list[Task]:
    """Return the same tasks with those in one row that are alike in every field. squeue's own rows fold more."""
    if not (leaders := sorted({leader_of(job_id) for job_id in job_ids})):
        return []
    argv = squeue.command(leaders, one_row_per_task=True)
    run = slurm.link.remote(array_rows.run, Lane.COMMAND, TIMEOUT + 10)
    output = Output(**await run(argv, TIMEOUT, values.SEPARATOR, len(squeue.FIELDS), **NEUTRAL))
    if (error := failure_of(argv, output)) and not _is_forgotten(error):
        raise error
    return squeue.parse(output.stdout, slurm.link.now())


async def placements(slurm: Slurm, job_ids: Iterable[str]) -> dict[str, Placement]:
    output = await _ask(slurm, [*_MINE, "--states=all", _of(job_ids), "--format=%i %m %x"])
    rows = (words for line in output.splitlines() if len(words := line.split()) > 1)
    return {
        task_id: Placement(size_bytes(memory), tuple(values.hosts(values.text("".join(excluded)))))
        for task_id, memory, *excluded in rows
    }


async def throttle_of(slurm: Slurm, job_id: str) -> int:
    """0 for none. squeue leaves it out once a waiting task has been changed."""
    found = re.search(r" ArrayTaskThrottle=(\d+)", await _ask(slurm, ["scontrol", "--oneliner", "show", "job", job_id]))
    return int(found[1]) if found else 0


def _of(job_ids: Iterable[str]) -> str:
    return f"--jobs={','.join(sorted({leader_of(job_id) for job_id in job_ids}))}"


async def _ask(slurm: Slurm, argv: Sequence[str]) -> str:
    try:
        return await slurm.ask(argv)
    except SlurmError as error:
        if _is_forgotten(error):
            return ""
        raise


def _is_forgotten(error: SlurmError) -> bool:
    return "Invalid job id" in error.message
