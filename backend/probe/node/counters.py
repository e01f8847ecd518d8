"""Counts what a job's threads do on the CPU, following them as they come and go."""

import os
import resource
from contextlib import suppress
from typing import Dict, Iterable, List, Optional, Sequence, Set

from svigil.backend.probe.node.cpu_events import TASK_CLOCK, Event
from svigil.backend.probe.node.perf_event import Count, Perf, refusal

NAMES = {
    "page_faults": "page faults",
    "cycles": "cycles",
    "instructions": "instructions",
    "stalls": "stalled cycles",
    "memory_traffic": "cache misses",
    "flops": "flops",
}
CAN_BE_ZERO = ("counted", "page_faults", "flops")  # a virtual machine may open the others, and never count them
MOST_THREADS = 512
SPARE_FILES = 64
ENOUGH = 0.05  # seconds of running, in which a counter that works counts something


class Thread:
    def __init__(self, perf: Perf, events: Sequence[Event], thread: int) -> None:
        self.is_idle = False
        self._perf = perf
        self._descriptors: List[int] = []
        self._counts = [Count()] * len(events)
        try:
            for event in events:
                self._descriptors.append(perf.open(event, thread))
        except OSError:
            self.close()
            raise

    def growth(self) -> List[Count]:
        """Of each event since the last time. The first is the clock, and if that stood still the rest is not read."""
        before = self._counts
        clock = self._perf.count(self._descriptors[0])
        self.is_idle = clock.value == before[0].value
        if self.is_idle:
            return []
        self._counts = [clock, *map(self._perf.count, self._descriptors[1:])]
        return [Count(new[0] - old[0], new[1] - old[1], new[2] - old[2]) for new, old in zip(self._counts, before)]

    def close(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)


class Counters:
    """`events` begins with the task clock."""

    def __init__(self, events: Sequence[Event], perf: Optional[Perf] = None) -> None:
        self.absent = {metric: "no known counter of {} on this CPU".format(name) for metric, name in NAMES.items()}
        self._threads: Dict[int, Thread] = {}
        self._last_turn: Dict[int, int] = {}  # of each thread that has had one
        self._turn = 0
        self._events: List[Event] = []
        try:
            self._perf = perf or Perf()
        except ImportError:
            self.absent = dict.fromkeys(NAMES, "no CPU counters: this Python lacks ctypes")
            return
        refused = {}
        for event in events:
            try:
                os.close(self._perf.open(event, 0))
            except OSError as error:
                refused[event.metric] = refusal(error)
        if TASK_CLOCK.metric in refused:
            self.absent = dict.fromkeys(NAMES, refused[TASK_CLOCK.metric])
            return
        if "cycles" in refused:  # one reason does for them all
            why = refused["cycles"].replace("no such CPU counter", "no CPU counters")
            refused.update((metric, why) for metric in NAMES if metric != "page_faults")
        self._events = [event for event in events if event.metric not in refused]
        counted = {event.metric for event in self._events}
        self.absent = {metric: refused.get(metric, why) for metric, why in self.absent.items() if metric not in counted}
        self._room = min(MOST_THREADS, (_most_files() - SPARE_FILES) // len(self._events))

    def follow(self, pids: Iterable[str]) -> None:
        """Count these processes' threads from now on. If they are too many, idle ones give way, and all take turns."""
        if not self._events:
            return
        self._turn += 1
        alive = _threads_of(pids)
        waiting = sorted(alive - self._threads.keys(), key=lambda thread: self._last_turn.get(thread, 0))
        ended = self._threads.keys() - alive
        idle = [thread for thread, counting in self._threads.items() if counting.is_idle and thread in alive]
        for thread in [*ended, *idle[: max(0, len(alive) - self._room)]]:
            self._threads.pop(thread).close()
        self._last_turn = {thread: turn for thread, turn in self._last_turn.items() if thread in alive}
        for thread in waiting[: max(0, self._room - len(self._threads))]:
            self._last_turn[thread] = self._turn
            with suppress(OSError):  # it has ended, or runs a setuid program
                self._threads[thread] = Thread(self._perf, self._events, thread)

    def counts(self) -> Dict[str, float]:
        """Since the last time, by metric. `counted` is the seconds of CPU time that they cover."""
        grown = [growth for growth in (thread.growth() for thread in self._threads.values()) if growth]
        totals: Dict[str, float] = {}
        unknown = set()
        for number, event in enumerate(self._events):
            value, enabled, running = (sum(growth[number][part] for growth in grown) for part in range(3))
            if (enabled and not running) or (not value and running > ENOUGH * 1e9 and event.metric not in CAN_BE_ZERO):
                unknown.add(event.metric)
            else:  # events take turns on the CPU's counters, and each is scaled up from its own
                totals[event.metric] = totals.get(event.metric, 0) + event.worth * value * enabled / (running or 1)
        return {metric: total for metric, total in totals.items() if metric not in unknown}

    def close(self) -> None:
        self.follow([])


def _threads_of(pids: Iterable[str]) -> Set[int]:
    threads: Set[int] = set()
    for pid in pids:
        with suppress(OSError):
            threads.update(map(int, os.listdir("/proc/{}/task".format(pid))))
    return threads


def _most_files() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        return hard
    return soft
