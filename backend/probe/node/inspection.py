"""Reads each of a job's processes on one node twice, a moment apart. Only a native look pauses them."""

import os
import re
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Dict, Iterator, List, NamedTuple, Optional

from svigil.backend.probe.node import listeners, native_stacks, ranks, stacks
from svigil.backend.probe.node.processes import TICKS, JobProcesses, read
from svigil.backend.probe.node.room import lacks_room
from svigil.backend.probe.node.stacks import Frame
from svigil.backend.probe.runtime.wire import raw, unraw

GAP = 1.0  # seconds between the two reads
STACKS_FOR = 2.0  # seconds after which no further stack is begun
SPIES = 2  # at once
MOST_PROCESSES = 1024
MOST_FILES = 20
MOST_DESCRIPTORS = 500
# The system calls whose first argument is the file that they read or write, on x86-64 and on Arm.
_ON_A_FILE = {
    "x86_64": ("0", "1", "17", "18", "19", "20", "73", "74"),
    "aarch64": ("63", "64", "65", "66", "67", "68", "32", "82"),
}


class Glance(NamedTuple):
    at: float
    state: str
    cpu_time: float
    wakes: int  # how often its main thread has gone to sleep of its own accord


def look(py_spy_folders: List[str], memory_limit: float, native: bool) -> Iterator[Dict[str, Any]]:
    began = time.monotonic()
    job = JobProcesses(os.environ["SLURM_JOB_ID"], os.environ["SLURMD_NODENAME"])
    members = {}
    first = {}
    for pid, process in list(job.members().items())[:MOST_PROCESSES]:
        with suppress(OSError, IndexError):  # it has just ended
            first[pid] = _glance(pid)
            members[pid] = ranks.member_of(pid, process.parent, first[pid].cpu_time)
    glanced = time.monotonic()
    numbered = ranks.ranks_of(members)
    leads = ranks.leads(members, numbered)
    pythons = [pid for pid in leads if members[pid].is_python]
    folders = py_spy_folders + [folder for pid in (pythons or leads)[:1] for folder in _program_folders(members[pid])]
    spy = Spy(folders, began + STACKS_FOR)
    memory = job.look()["memory"] if pythons or native else 0
    if lacks_room(memory, memory_limit):
        spy.problem = stacks.NO_ROOM
    before = spy.stacks(pythons)
    time.sleep(max(0, glanced + GAP - time.monotonic()))
    found = {}
    sockets = listeners.listening_sockets()
    for pid, member in members.items():
        with suppress(OSError, IndexError):
            found[pid] = _described(pid, member, first[pid], numbered.get(pid), pid in leads, sockets)
    # One that has not run cannot have moved.
    after = spy.stacks([pid for pid in before if pid in found and (found[pid]["wakes"] or found[pid]["cpu"])])
    for pid in before.keys() & found.keys():
        found[pid].update(stack=before[pid], later_stack=after.get(pid))
    answer: Dict[str, Any] = {
        "processes": list(found.values()),
        "no_stacks": spy.problem if len(before) < len(pythons) else "",
    }
    if native and lacks_room(memory, memory_limit, native_stacks.ROOM):
        answer["no_native_stacks"] = [stacks.NO_ROOM]
    elif native:
        # This comes last, because a pause wakes a process. One that waits for a disk cannot be paused.
        awake = [pid for pid in leads if pid in found and found[pid]["states"][-1] not in "DZX"]
        reader = native_stacks.NativeStacks(folders)
        answer["native_stacks"] = reader.of(awake, [pid for pid in awake if pid in pythons])
        answer.update(no_native_stacks=sorted(reader.problems), has_paused=reader.has_paused)
    yield answer


class Spy:
    def __init__(self, folders: List[str], deadline: float) -> None:
        self.problem = stacks.NOT_ALLOWED if stacks.ptrace_is_limited() else ""
        self._program = stacks.find_program("py-spy", folders)
        self._deadline = deadline

    def stacks(self, pids: List[str]) -> Dict[str, List[Frame]]:
        if not self._program:
            self.problem = stacks.NOT_INSTALLED
        if self.problem and self.problem != stacks.NOT_ALLOWED:  # a process can allow it for itself
            return {}
        with ThreadPoolExecutor(SPIES) as pool:
            return {pid: stack for pid, stack in zip(pids, pool.map(self._stack, pids)) if stack}

    def _stack(self, pid: str) -> Optional[List[Frame]]:
        for _ in range(2):  # a stack that changes while it is read comes out broken
            if time.monotonic() > self._deadline:
                self.problem = self.problem or stacks.NO_TIME
                break
            try:
                return stacks.stack(self._program or "", pid)
            except stacks.NoStackError as why:
                self.problem = str(why)
        return None


def _glance(pid: str) -> Glance:
    fields = read("/proc/{}/stat".format(pid)).rpartition(b") ")[2].split()
    wakes = re.search(rb"\nvoluntary_ctxt_switches:\s*(\d+)", read("/proc/{}/status".format(pid)))
    cpu_time = (int(fields[11]) + int(fields[12])) / TICKS
    return Glance(time.monotonic(), fields[0].decode(), cpu_time, int(wakes.group(1)) if wakes else 0)


def _program_folders(member: ranks.Member) -> List[str]:
    """Where a tool is if it was installed in the job's own environment."""
    return [*map(os.path.dirname, member.command[:1]), *member.environment.get("PATH", "").split(":")]


def _described(
    pid: str, member: ranks.Member, first: Glance, rank: Optional[ranks.Rank], leads: bool, sockets: Dict[str, int]
) -> Dict[str, Any]:
    second = _glance(pid)
    targets = _descriptors(pid)
    files = [(number, path) for number, path in targets.items() if _is_data(path)][:MOST_FILES]
    has_mpi = leads and _has_mpi(pid, member)
    waits_in = ""
    with suppress(OSError):
        waits_in = read("/proc/{}/wchan".format(pid)).decode()
    return {
        "pid": int(pid),
        "command": [word[:200] for word in member.command[:40]],
        "rank": rank and rank.number,
        "step": rank.step if rank else "",
        "size": rank and rank.size,
        "leads": leads,
        "states": first.state + second.state,
        "cpu": round((second.cpu_time - first.cpu_time) / (second.at - first.at), 2),
        "wakes": second.wakes - first.wakes,
        "waits_in": waits_in,
        "waits_on": targets.get(_awaited_descriptor(pid), ""),
        "spins_to_wait": has_mpi or any(path.startswith(("/dev/nvidia", "/dev/kfd")) for path in targets.values()),
        "has_mpi": has_mpi,
        "ports": listeners.ports_of(pid, targets.values(), sockets, member.environment),
        "files": list(dict.fromkeys(path for _, path in files)),
        "streams": [targets[number] for number in "12" if number in targets],
        "written": list(dict.fromkeys(path for number, path in files if _is_written(pid, number))),
    }


def _descriptors(pid: str) -> Dict[str, str]:
    """What each names. No file is touched, since the job may be stuck on that very filesystem."""
    targets = {}
    with suppress(OSError):
        for number in sorted(os.listdir("/proc/{}/fd".format(pid)), key=int)[:MOST_DESCRIPTORS]:
            with suppress(OSError):
                targets[number] = unraw(os.readlink(raw("/proc/{}/fd/{}".format(pid, number))))
    return targets


def _is_data(path: str) -> bool:
    return path.startswith("/") and not re.match(r"/(?:dev|proc|sys)/|/memfd:|.*/slurm_script$", path)


def _is_written(pid: str, number: str) -> bool:
    try:
        return bool(os.lstat("/proc/{}/fd/{}".format(pid, number)).st_mode & stat.S_IWUSR)
    except OSError:
        return False


def _awaited_descriptor(pid: str) -> str:
    """Only where ptrace is allowed."""
    with suppress(OSError, ValueError):
        call, argument = read("/proc/{}/syscall".format(pid)).decode().split()[:2]
        if call in _ON_A_FILE.get(os.uname().machine, ()):
            return str(int(argument, 16))
    return ""


def _has_mpi(pid: str, member: ranks.Member) -> bool:
    with suppress(OSError):
        if b"/libmpi" in read("/proc/{}/maps".format(pid)):
            return True
    # A compiled program that an MPI launcher has started may have it linked in.
    return not member.is_python and bool(member.environment.keys() & {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"})
