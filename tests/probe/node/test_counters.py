"""perf_event_open on real processes. Software events go through the same code as the CPU's own."""

import errno
import os
import resource
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from svigil.backend.probe.node import counters
from svigil.backend.probe.node.counters import Counters
from svigil.backend.probe.node.cpu_events import CYCLES, PAGE_FAULTS, RAW, TASK_CLOCK, events_for
from svigil.backend.probe.node.perf_event import Count, refusal
from svigil.backend.probe.node.processes import TICKS
from tests.probe.node.test_hardware import lay

WORKER = """
import mmap, queue, sys, threading, time
def serve(orders):
    while True:
        orders.get()
        memory = mmap.mmap(-1, 5000 * mmap.PAGESIZE)
        memory[:: mmap.PAGESIZE] = bytes(5000)
        until = time.thread_time() + 0.3
        while time.thread_time() < until:
            sum(0.5 * n for n in range(1000))
        print(flush=True)
queues = []
for line in sys.stdin:
    if line == "start\\n":
        queues.append(queue.Queue())
        threading.Thread(target=serve, args=queues[-1:], daemon=True).start()
        print(flush=True)
    else:
        queues[int(line)].put(None)
"""
XEON = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: {}\nmodel name\t: Intel\n"
EPYC = "vendor_id\t: AuthenticAMD\ncpu family\t: {}\nmodel\t\t: {}\n"
ARM = "CPU implementer\t: {}\nCPU architecture: 8\nCPU part\t: {}\n"


class Worker:
    def __init__(self, process):
        self.process = process
        self.pid = str(process.pid)

    def tell(self, *orders):
        for order in orders:
            print(order, file=self.process.stdin, flush=True)
            self.process.stdout.readline()

    def used(self):
        """CPU time and page faults, by /proc."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2].split()
        return (int(fields[11]) + int(fields[12])) / TICKS, int(fields[7]) + int(fields[9])


@pytest.fixture
def worker():
    with subprocess.Popen([sys.executable, "-c", WORKER], stdin=-1, stdout=-1, text=True) as process:
        yield Worker(process)


@pytest.fixture
def counting():
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with closing(Counters(events_for(Path("/proc/cpuinfo").read_text()))) as found:
        if "page_faults" in found.absent:
            pytest.skip(found.absent["page_faults"])
        yield found
    resource.setrlimit(resource.RLIMIT_NOFILE, limit)


def open_counters():
    links = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return sum("perf_event" in link for link in links)


def test_the_counts_of_old_and_new_threads_agree_with_proc(worker, counting):
    for threads in (1, 2):
        worker.tell("start")
        counting.follow([worker.pid])
        time_before, faults_before = worker.used()
        worker.tell(*range(threads))
        counts = counting.counts()
        time, faults = worker.used()
        assert (
            counts["page_faults"]
            == pytest.approx(faults - faults_before, abs=50)
            == pytest.approx(5000 * threads, 0.05)
        )
        assert counts["counted"] == pytest.approx(time - time_before, rel=0.25)


def test_the_last_counts_of_a_process_that_ends_are_kept_and_its_descriptors_closed(worker, counting):
    worker.tell("start")
    counting.follow([worker.pid])
    worker.tell(0)
    worker.process.kill()
    worker.process.wait()
    assert counting.counts()["page_faults"] >= 5000 and open_counters()
    counting.follow([worker.pid])
    assert open_counters() == 0


def test_with_few_files_idle_threads_give_way_to_a_busy_one(worker, counting, monkeypatch):
    monkeypatch.setattr(counters, "_most_files", lambda: counters.SPARE_FILES + 6)
    worker.tell(*["start"] * 8)
    faults = []
    with closing(Counters([TASK_CLOCK, PAGE_FAULTS])) as few:
        for _ in range(6):
            few.follow([worker.pid])
            assert open_counters() == 6
            worker.tell(7)
            faults.append(few.counts()["page_faults"])
    assert min(faults[-2:]) >= 5000


@pytest.mark.parametrize("metric", ["cycles", "instructions", "stalls", "memory_traffic", "flops"])
def test_the_cpus_own_events_count_a_known_loop(worker, counting, metric):
    if metric in counting.absent:
        pytest.skip(counting.absent[metric])
    worker.tell("start")
    counting.follow([worker.pid])
    worker.tell(0)
    counts = counting.counts()
    least, most = {"cycles": (3e8, 7e9), "instructions": (1e8, 4e10)}.get(metric, (1e3, 1e11))
    assert least < counts[metric] / counts["counted"] < most


class FakeCpu:
    """Each event has counted that much after a second of the thread's time."""

    def __init__(self, counts, refusing=None):
        self._counts = counts
        self._refusing = refusing
        self._opened = {}

    def open(self, event, thread):
        if event not in self._counts:
            raise OSError(self._refusing, "refused")
        descriptor = os.open(os.devnull, os.O_RDONLY)
        self._opened[descriptor] = self._counts[event]
        return descriptor

    def count(self, descriptor):
        return self._opened[descriptor]


@pytest.mark.parametrize(
    ("cycles", "expected"),
    [
        pytest.param(Count(500, 10**9, 10**9 // 4), 2000, id="a quarter of the time on a counter"),
        pytest.param(Count(0, 10**9, 0), None, id="never on one"),
        pytest.param(Count(0, 10**9, 10**9), None, id="a virtual machine's that counts nothing"),
    ],
)
def test_multiplexed_counts_are_scaled_and_missing_ones_are_not_0(worker, cycles, expected):
    worker.tell("start")
    cpu = FakeCpu({TASK_CLOCK: Count(10**9, 10**9, 10**9), CYCLES: cycles})
    with closing(Counters([TASK_CLOCK, CYCLES], cpu)) as counting:
        counting.follow([worker.pid])
        counts = counting.counts()
    assert (counts.get("cycles") and counts["cycles"] / counts["counted"]) == expected


def test_a_machine_without_counters_gives_one_reason_for_all_of_them():
    cpu = FakeCpu({TASK_CLOCK: Count(), PAGE_FAULTS: Count()}, errno.ENOENT)
    absent = Counters(events_for(XEON.format(143)), cpu).absent
    assert set(absent.values()) == {"no CPU counters in this hardware or virtual machine"}
    assert absent.keys() == counters.NAMES.keys() - {"page_faults"}


@pytest.mark.parametrize(("level", "why"), [("4", "perf_event_paranoid is 4"), ("2", "security policy")])
def test_forbidden_counters_name_what_forbids_them(tmp_path, level, why):
    root = lay(tmp_path, {"proc/sys/kernel/perf_event_paranoid": f"{level}\n"})
    assert why in refusal(OSError(errno.EACCES, ""), root)


@pytest.mark.parametrize(
    ("cpuinfo", "raw"),
    [
        pytest.param(XEON.format(143), {"stalls", "flops"}, id="Sapphire Rapids"),
        pytest.param(XEON.format(63), set(), id="Haswell"),
        pytest.param(EPYC.format(23, 1), set(), id="Naples"),
        pytest.param(EPYC.format(23, 49), {"memory_traffic", "flops"}, id="Rome"),
        pytest.param(EPYC.format(25, 1), {"memory_traffic", "flops"}, id="Milan"),
        pytest.param(EPYC.format(25, 17), {"memory_traffic", "flops", "stalls"}, id="Genoa"),
        pytest.param(EPYC.format(25, 0x30), {"memory_traffic", "flops"}, id="Trento"),
        pytest.param(EPYC.format(25, 0xA0), {"memory_traffic", "flops", "stalls"}, id="Bergamo"),
        pytest.param(EPYC.format(26, 0x02), {"memory_traffic", "flops", "stalls"}, id="Turin"),
        pytest.param(EPYC.format(26, 0xD7), {"memory_traffic", "flops", "stalls"}, id="the last Zen 5"),
        pytest.param(EPYC.format(23, 0x50), set(), id="a Zen 1 among the models of Zen 2"),
        pytest.param(EPYC.format(25, 0xB0), set(), id="a model that the kernel does not know"),
        pytest.param(EPYC.format(26, 80), set(), id="Zen 6"),
        pytest.param(ARM.format("0x41", "0xd4f"), {"memory_traffic", "flops"}, id="Grace"),
        pytest.param(ARM.format("0x41", "0xd40"), {"memory_traffic"}, id="Graviton 3"),
        pytest.param(ARM.format("0x46", "0x001"), set(), id="A64FX"),
    ],
)
def test_a_raw_code_is_used_only_on_a_cpu_whose_table_has_it(cpuinfo, raw):
    assert {event.metric for event in events_for(cpuinfo) if event.kind == RAW} == raw
