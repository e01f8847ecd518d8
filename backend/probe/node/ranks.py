"""Which of a node's processes belong to which rank, and which one of each does the rank's work."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from svigil.backend.probe.node import processes

# Each with the variable that counts the ranks. The first that is set decides, since mpirun runs inside srun's tasks.
NUMBERED_BY = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
TORCHRUN = "TORCHELASTIC_RUN_ID"
_HELPER = re.compile(r"multiprocessing\.(?:resource_tracker|forkserver)|wandb|compile_worker|torch_shm_manager")


class Member(NamedTuple):
    parent: str
    command: List[str]
    environment: Dict[str, str]
    cpu_time: float
    is_python: bool


class Rank(NamedTuple):
    number: int
    source: str  # the variable
    step: str
    size: Optional[int]  # how many there should be


def member_of(pid: str, parent: str, cpu_time: float) -> Member:
    environment = {}
    program = ""
    with suppress(OSError):
        environment = processes.environment(pid)
        program = os.path.basename(os.readlink("/proc/{}/exe".format(pid)))
    return Member(parent, processes.words(pid, "cmdline"), environment, cpu_time, "python" in program)


def ranks_of(members: Dict[str, Member]) -> Dict[str, Rank]:
    """By pid. A launcher, such as the batch script or torchrun, has the variables of a rank but is none."""
    ranks = _innermost_ranks({pid: member.environment for pid, member in members.items()})
    launchers = {ranks[above] for pid in members for above in _ancestors(pid, members) if ranks[above] != ranks[pid]}
    # Lightning's rank 0 starts the others itself.
    launchers -= {ranks[pid] for pid in members if _has_local_ranks(pid, members, ranks)}
    launchers |= {ranks[pid] for pid, member in members.items() if _name(member) == "srun" and not ranks[pid].step}
    return {pid: rank for pid, rank in ranks.items() if rank not in launchers}


def leads(members: Dict[str, Member], ranks: Dict[str, Rank]) -> List[str]:
    """For each rank, the program that its shells have started, and not a worker that this has forked."""

    def merit(pid: str) -> Tuple[bool, bool, float, int]:
        member = members[pid]
        parent = members.get(member.parent)
        is_fork = bool(parent and parent.command == member.command and ranks.get(member.parent) == ranks[pid])
        is_helper = is_fork or bool(_HELPER.search(" ".join(member.command[:4])))
        is_shell = bool(re.fullmatch(r"(?:ba|da|z|k|t?c)?sh|tee", _name(member)))
        return not is_helper, member.is_python, 0 if is_shell else 1 + member.cpu_time, int(pid)

    return list({ranks[pid]: pid for pid in sorted(ranks, key=merit)}.values())


def _innermost_ranks(environments: Dict[str, Dict[str, str]]) -> Dict[str, Rank]:
    """Return each process's rank, as its innermost launcher has numbered it.

    Any script can export RANK or LOCAL_RANK. So these count only where they tell apart the processes of one task.
    """
    tasks = {pid: _task(environment) for pid, environment in environments.items()}
    values: Dict[Tuple[Rank, str], Set[str]] = defaultdict(set)
    for pid, environment in environments.items():
        for name in ("RANK", "LOCAL_RANK"):
            if name in environment and TORCHRUN not in environment:
                values[tasks[pid], name].add(environment[name])

    def innermost(environment: Dict[str, str], task: Rank) -> Rank:
        rank, local = _number(environment, "RANK"), _number(environment, "LOCAL_RANK")
        size = _number(environment, "WORLD_SIZE")
        if rank is not None and TORCHRUN in environment:
            return Rank(rank, TORCHRUN, task.step, size)
        if rank is not None and len(values[task, "RANK"]) > 1:
            # A launcher that has inherited a RANK differs from the rank of that number by its lack of a LOCAL_RANK.
            return Rank(rank, "RANK" if local is None else "RANK and LOCAL_RANK", task.step, size)
        if (task.size or 1) > 1:
            return task
        if local is not None and (rank is None or len(values[task, "LOCAL_RANK"]) > 1):
            return Rank(local, "LOCAL_RANK", task.step, None)
        return task if rank is None else Rank(rank, "RANK", task.step, None)

    return {pid: innermost(environment, tasks[pid]) for pid, environment in environments.items()}


def _task(environment: Dict[str, str]) -> Rank:
    """Return the rank that mpirun or srun has given."""
    step = environment.get("SLURM_STEP_ID", "")
    if not re.fullmatch(r"\d{1,9}", step):  # from 26.05 the batch script has one of Slurm's special ids
        step = ""
    for name, counter in NUMBERED_BY:
        number = _number(environment, name)
        if number is not None:
            # mpirun starts the ranks on its own node outside any step, and they are not the batch script's commands.
            return Rank(
                number, name, step or ("" if name == "SLURM_PROCID" else "mpirun"), _number(environment, counter)
            )
    return Rank(0, "", step, None)


def _number(environment: Dict[str, str], name: str) -> Optional[int]:
    value = environment.get(name, "")
    return int(value) if value.isdecimal() else None


def _has_local_ranks(pid: str, members: Dict[str, Member], ranks: Dict[str, Rank]) -> bool:
    below = [ranks[child] for child, member in members.items() if member.parent == pid and ranks[child] != ranks[pid]]
    return bool(below) and all(rank.source == "LOCAL_RANK" and rank.number for rank in below)


def _ancestors(pid: str, members: Dict[str, Member]) -> Iterator[str]:
    for _ in members:
        pid = members[pid].parent
        if pid not in members:
            return
        yield pid


def _name(member: Member) -> str:
    return os.path.basename(member.command[0]) if member.command else ""
