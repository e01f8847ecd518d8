"""Samples what a job uses on one of its nodes."""

import os
import resource
import select
import time
from contextlib import closing
from itertools import takewhile
from typing import Any, Dict, Iterator, List, Optional, Union

from svigil.backend.probe.node import counters, gpus, hardware
from svigil.backend.probe.node.cpu_events import events_for
from svigil.backend.probe.node.process_list import ProcessList
from svigil.backend.probe.node.processes import JobProcesses
from svigil.backend.probe.node.room import NO_ROOM, lacks_room

TOTALS = ("cpu", "io", "network", "infiniband", "metadata")  # which only grow
OF_THE_NODE = {"network": hardware.network, "infiniband": hardware.infiniband, "metadata": hardware.metadata}
OF_A_GPU = {"gpu": "use", "gpu_memory": "memory", "gpu_power": "power"}
BUDGET = 0.007  # of a core; a sampler that would cost more skips turns
RECENT = 7  # earlier samples whose cost counts towards the budget
LEAST_COUNTED = 0.25  # of the job's CPU time, from which the counts are scaled up to all of it
TRIFLE = 0.1  # seconds of CPU time
COARSE = 0.5  # seconds of CPU time, below which /proc is too rough to scale by


class Node:
    def __init__(self, processes: JobProcesses, counts: bool) -> None:
        self._absent: Dict[str, str] = {}
        self._processes = processes
        self._list = ProcessList()
        self._gpus = _gpu_reader()
        self._counters = counters.Counters(events_for(_first_cpu())) if counts else None
        self._at = time.monotonic()
        self.latest = self._read()
        self._list.rows(processes.latest, 1)
        if self._counters:
            self._counters.follow(processes.latest)

    def sample(self, at: float) -> Dict[str, Any]:
        """With totals as rates since the last one."""
        since = self._at
        before = self.latest
        self._absent = {}
        self._at = time.monotonic()
        self.latest = self._read()
        seconds = self._at - since
        values = {}
        for name, value in self.latest.items():
            if name not in TOTALS:
                values[name] = value
            elif value >= before.get(name, float("inf")):  # or else the total was reset
                values[name] = (value - before[name]) / seconds
        values.update((name, count / seconds) for name, count in self._counts(values["cpu"] * seconds).items())
        processes = self._list.rows(self._processes.latest, seconds)
        each_gpu = self._each_gpu()  # last, as it can be slow
        values.update(_of_all_gpus(each_gpu))
        return {
            "samples": [[at, round(seconds, 3), _rounded(values)]],
            "absent": self._absent,
            "gpus": {index: [[at, round(seconds, 3), _rounded(each)]] for index, each in each_gpu.items()},
            "processes": processes,
        }

    def close(self) -> None:
        if self._gpus:
            self._gpus.close()
        if self._counters:
            self._counters.close()

    def _read(self) -> Dict[str, float]:
        values = self._processes.look()
        for name, reader in OF_THE_NODE.items():
            try:
                values.update(reader())
            except hardware.Absent as why:
                self._absent[name] = str(why)
        return values

    def _counts(self, cpu_time: float) -> Dict[str, float]:
        if not self._counters:
            self._absent.update(dict.fromkeys(counters.NAMES, "CPU counters are off in the config"))
            return {}
        counts = self._counters.counts()
        self._counters.follow(self._processes.latest)
        counted = counts.pop("counted", 0)
        why = "the CPU's counters are taken, or count nothing"
        if cpu_time > TRIFLE and counted < LEAST_COUNTED * cpu_time:
            counts = {}
            why = "no CPU counts: most of the work was in threads too brief, or too many, to follow"
        self._absent.update((name, self._counters.absent.get(name, why)) for name in counters.NAMES.keys() - counts)
        scale = max(1, cpu_time / counted) if counted and cpu_time > COARSE else 1
        return {name: count * scale for name, count in counts.items()}

    def _each_gpu(self) -> gpus.Gpus:
        try:
            if not self._gpus:
                raise hardware.Absent("the job has no GPU")
            found = self._gpus.look()
        except hardware.Absent as why:
            self._absent.update(dict.fromkeys(OF_A_GPU, str(why)))
            return {}
        for name, words in OF_A_GPU.items():
            if not any(name in values for values in found.values()):
                self._absent[name] = self._gpus.why_lacking.format(words)
        return {index: values for index, values in found.items() if values}


def samples(every: float, memory_limit: float, counts: bool) -> Iterator[Dict[str, Any]]:
    """Until its standard input closes. `counts` is whether to use the CPU's counters."""
    name = os.environ["SLURMD_NODENAME"]
    cores = int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    period = every
    costs: List[float] = []
    with closing(Node(JobProcesses(os.environ["SLURM_JOB_ID"], name), counts)) as node:
        while not lacks_room(node.latest["memory"], memory_limit):
            # On the clock's multiples, so that all nodes sample at once.
            at = (int(time.time() / period + 0.5) + 1) * period
            if select.select([0], [], [], max(0, at - time.time()))[0]:
                return
            spent = _cpu_time()
            yield dict(node.sample(at), cores=cores)
            costs = [*costs[-RECENT:], _cpu_time() - spent]
            period = period_within_budget(every, costs)
    print("{}: {}".format(name, NO_ROOM), flush=True)


def period_within_budget(every: float, costs: List[float]) -> float:
    """Double the period until the mean cost fits. A single cost varies enough to make the samples uneven."""
    period = every
    while sum(costs) / len(costs) > BUDGET * period:
        period *= 2
    return period


def _gpu_reader() -> Optional[Union[gpus.Nvidia, gpus.Amd]]:
    is_amd = gpus.has_amd_driver()
    devices = (is_amd and os.environ.get("ROCR_VISIBLE_DEVICES")) or os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if devices in ("", "NoDevFiles"):
        return None
    return gpus.Amd(devices.split(",")) if is_amd else gpus.Nvidia(devices.split(","))


def _of_all_gpus(each_gpu: gpus.Gpus) -> Dict[str, float]:
    use, memory = ([values[name] for values in each_gpu.values() if name in values] for name in ("gpu", "gpu_memory"))
    totals = {}
    if use:
        totals["gpu"] = sum(use) / len(use)
    if memory:
        totals["gpu_memory"] = sum(memory)
    return totals


def _first_cpu() -> str:
    """The kernel takes long to describe them all."""
    with open("/proc/cpuinfo") as file:
        return "".join(takewhile(str.strip, file))


def _rounded(values: Dict[str, float]) -> Dict[str, float]:
    return {name: round(value) if value > 1e4 else round(value, 3) for name, value in values.items()}


def _cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)  # os.times counts in ticks, of which nvidia-smi takes two.
    return time.process_time() + children.ru_utime + children.ru_stime
