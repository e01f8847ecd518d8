"""A job's own processes on one compute node, read from /proc."""

import os
from contextlib import suppress
from typing import Dict, Iterable, List, NamedTuple, Optional, Set

from svigil.backend.probe.runtime.wire import unraw

MARK = "SVIGIL_SAMPLER"  # in the environment of every sampler's processes
CLUSTER = "SVIGIL_CLUSTER"  # its name, which Slurm tells a batch script but not every step
TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")


class Process(NamedTuple):
    parent: str
    born: int
    cpu_time: float  # with that of the children that it has waited for, like `io`
    own_time: float
    io: int
    memory: int
    threads: int
    running: bool


def read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
    finally:
        os.close(descriptor)


def words(pid: str, name: str) -> List[str]:
    """Of a process's `cmdline` or `environ`."""
    text = unraw(read("/proc/{}/{}".format(pid, name)))
    return text[:-1].split("\0") if text.endswith("\0") else text.split()


def environment(pid: str) -> Dict[str, str]:
    """As it was when the process began its program."""
    return dict(word.partition("=")[::2] for word in words(pid, "environ") if "=" in word)


def is_of_another_cluster(variables: Iterable[bytes]) -> bool:
    """One machine can be a node of several, whose job ids may coincide."""
    own = b"SLURM_CLUSTER_NAME=" + os.environb.get(CLUSTER.encode(), b"")
    return CLUSTER in os.environ and any(each.startswith(b"SLURM_CLUSTER_NAME=") and each != own for each in variables)


class JobProcesses:
    """Those in the job's cgroup, those whose environment names the job and the node, and their descendants."""

    def __init__(self, job: str, node: str, root: str = "") -> None:
        self._root = root
        self._variables = {"SLURM_JOB_ID={}".format(job).encode(), "SLURMD_NODENAME={}".format(node).encode()}
        lines = read(root + "/proc/self/cgroup").splitlines()
        self._cgroups = [line.partition(b"/step_")[0] for line in lines if b"/step_" in line]
        self.latest: Dict[str, Process] = {}  # by pid
        self._doubted: Set[str] = set()
        self._strangers: Set[str] = set()
        self._cpu_time = self._io = 0.0

    def look(self) -> Dict[str, float]:
        """`cpu` and `io` are counters; the rest is as of now."""
        before = self.latest
        now = self._find()
        survivors = {pid for pid in before if pid in now and now[pid].born == before[pid].born}
        # What a process used lives on in the parent that waits for it, and is otherwise lost from the sums.
        counted = [process for pid, process in before.items() if _has_heir(pid, before, survivors)]
        self._cpu_time += max(0, sum(p.cpu_time for p in now.values()) - sum(p.cpu_time for p in counted))
        self._io += max(0, sum(p.io for p in now.values()) - sum(p.io for p in counted))
        self.latest = now
        busy = [self._running_threads(pid, process, before.get(pid)) for pid, process in now.items()]
        return {
            "cpu": self._cpu_time,
            "io": self._io,
            "memory": self._cgroup_memory() or sum(process.memory for process in now.values()),
            "processes": sum(map(bool, busy)),
            "threads": sum(busy),
        }

    def members(self) -> Dict[str, Process]:
        """By pid, as of now."""
        self.latest = self._find()
        return self.latest

    def _find(self) -> Dict[str, Process]:
        present = {name for name in os.listdir(self._root + "/proc") if name.isdigit()}
        self._strangers &= present
        members: Dict[str, Process] = {}
        doubted = set()
        for pid in sorted(present - self._strangers, key=int):
            with suppress(OSError, IndexError, ValueError):  # it has just ended
                known = self.latest.get(pid)
                if known or os.stat(self._path(pid, "")).st_uid == os.getuid():
                    process = self._process(pid)
                    adopted = process.parent in members or process.parent in self.latest
                    if (known and known.born == process.born) or self._belongs(pid, adopted):
                        members[pid] = process
                        continue
            doubted.add(pid)
        # A second look, because a task is root's and has no environment for a moment after its birth.
        self._strangers |= doubted & self._doubted
        self._doubted = doubted
        return members

    def _belongs(self, pid: str, adopted: bool) -> bool:
        variables: List[bytes] = []
        with suppress(PermissionError):
            variables = read(self._path(pid, "environ")).split(b"\0")
        if "{}=1".format(MARK).encode() in variables:
            return False
        if is_of_another_cluster(variables):
            return False
        if adopted or self._variables.issubset(variables):
            return True
        return any(group + b"/step_" in read(self._path(pid, "cgroup")) for group in self._cgroups)

    def _process(self, pid: str) -> Process:
        fields = read(self._path(pid, "stat")).rpartition(b") ")[2].split()
        io = 0
        with suppress(OSError):
            io = sum(map(int, read(self._path(pid, "io")).split()[1:4:2]))  # rchar and wchar see NFS and Lustre too
        cpu_time = sum(map(int, fields[11:15])) / TICKS
        memory = int(fields[21]) * PAGE
        own_time = sum(map(int, fields[11:13])) / TICKS
        parent = fields[1].decode()
        return Process(parent, int(fields[19]), cpu_time, own_time, io, memory, int(fields[17]), fields[0] == b"R")

    def _running_threads(self, pid: str, process: Process, before: Optional[Process]) -> int:
        if process.threads == 1 or not before or before.cpu_time == process.cpu_time:
            return int(process.running)
        count = 0
        with suppress(OSError):
            for thread in os.listdir(self._path(pid, "task")):
                with suppress(OSError):
                    count += read(self._path(pid, "task/{}/stat".format(thread))).rpartition(b") ")[2][:1] == b"R"
        return count

    def _cgroup_memory(self) -> int:
        """Unlike a sum over processes, this counts a page once however many forked workers share it."""
        for group in self._cgroups:
            _, controllers, path = group.decode().split(":", 2)
            if controllers in ("", "memory"):
                with suppress(OSError):
                    words = read("{}/sys/fs/cgroup/{}{}/memory.stat".format(self._root, controllers, path)).split()
                    names = (b"total_rss", b"total_shmem") if controllers else (b"anon", b"shmem")
                    return sum(int(count) for name, count in zip(words[::2], words[1::2]) if name in names)
        return 0

    def _path(self, pid: str, name: str) -> str:
        return "{}/proc/{}/{}".format(self._root, pid, name)


def _has_heir(pid: str, processes: Dict[str, Process], survivors: Set[str]) -> bool:
    for _ in processes:
        if pid in survivors or pid not in processes:
            break
        pid = processes[pid].parent
    return pid in survivors
