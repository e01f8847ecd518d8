"""Samples what a job uses on one of its nodes."""

import os
import select
import time
from functools import partial
from typing import Any, Callable, Dict, Iterator, List, Tuple

from svigil.backend.probe.node import hardware
from svigil.backend.probe.node.processes import JobProcesses

COUNTERS = ("cpu", "io", "network", "infiniband", "metadata")
BUDGET = 0.007  # of a core; a sampler that would cost more skips turns
ROOM = 48 << 20  # bytes of the job's memory that a sampler and nvidia-smi can need
NO_ROOM = "the job is too close to its memory limit to have a sampler beside it"


def lacks_room(used: float, limit: float) -> bool:
    """A job that is alive far above its limit is overcounted, or the limit is not enforced."""
    return bool(limit) and abs(limit - used) < ROOM


class Node:
    def __init__(self, processes: JobProcesses) -> None:
        self.absent: Dict[str, str] = {}
        self._readers: List[Tuple[List[str], Callable[[], Dict[str, float]]]] = [
            ([], processes.look),
            (["gpu", "gpu_memory"], partial(hardware.gpus, os.environ.get("CUDA_VISIBLE_DEVICES", ""))),
            (["network"], hardware.network),
            (["infiniband"], hardware.infiniband),
            (["metadata"], hardware.metadata),
        ]
        self._at = time.monotonic()
        self.latest = self._read()

    def sample(self) -> Tuple[float, Dict[str, float]]:
        """The seconds since the last one, and the values, with counters as rates."""
        since = self._at
        before = self.latest
        self._at = time.monotonic()
        self.latest = self._read()
        seconds = self._at - since
        values = {}
        for name, value in self.latest.items():
            if name not in COUNTERS:
                values[name] = value
            elif value >= before.get(name, float("inf")):  # or else the counter was reset
                values[name] = (value - before[name]) / seconds
        return seconds, {name: round(value, 3) for name, value in values.items()}

    def _read(self) -> Dict[str, float]:
        values = {}
        for names, reader in self._readers:
            if not self.absent.keys() & names:
                try:
                    values.update(reader())
                except hardware.Absent as why:
                    self.absent.update(dict.fromkeys(names, str(why)))
        return values


def samples(every: float, memory_limit: float) -> Iterator[Dict[str, Any]]:
    """Until its standard input closes."""
    name = os.environ["SLURMD_NODENAME"]
    cores = int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    node = Node(JobProcesses(os.environ["SLURM_JOB_ID"], name))
    period = every
    while not lacks_room(node.latest["memory"], memory_limit):
        # On the clock's multiples, so that all nodes sample at once.
        at = (int(time.time() / period + 0.5) + 1) * period
        if select.select([0], [], [], max(0, at - time.time()))[0]:
            return
        spent = _cpu_time()
        seconds, values = node.sample()
        yield {"cores": cores, "samples": [[at, round(seconds, 3), values]], "absent": node.absent}
        spent = _cpu_time() - spent
        period = every
        while spent > BUDGET * period:
            period *= 2
    print("{}: {}".format(name, NO_ROOM), flush=True)


def _cpu_time() -> float:
    return time.process_time() + sum(os.times()[2:4])
