"""What reading logs costs, with the probe, on Linux. The large log repeats the files in $LOGS, if that is set."""

import asyncio
import os
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from svigil.backend.config.logs import LogSettings
from svigil.backend.link import Link, LocalTransport
from svigil.backend.logs.log import sought
from svigil.backend.monitor.reader import Reader
from svigil.backend.probe.runtime import wire
from tests.logs.samples import OOM, bar, bars, traceback
from tests.monitor.queues import append, cluster_on, queue, task, write

LINE = b"step 1200/50000 | loss 2.3141 | lr 3.0e-04 | grad_norm 0.87 | tokens/s 41200 | mem 61.2GiB | data 0.01s\n"


def cpu(pid=None):
    """The seconds used by this process and all below it, living or not."""
    folder, total = Path(f"/proc/{pid or os.getpid()}"), 0
    with suppress(OSError):
        total += sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:15])) / 100
        total += sum(cpu(child) for path in folder.glob("task/*/children") for child in path.read_text().split())
    return total


async def large_log(link, folder):
    with (path := folder / "large.out").open("wb") as file:
        real = sorted(Path(os.environ["LOGS"]).iterdir()) if "LOGS" in os.environ else []
        text = b"".join(each.read_bytes() for each in real) or LINE * 10_000
        file.writelines([text] * (10**9 // len(text)))
    received, unpack = [], wire.unpack
    wire.unpack = lambda body: received.append(len(body)) or unpack(body)
    words = "|".join(re.sub(r"([][().*+?{}|^$])", r"\\\1", word) for word in sought(LogSettings())["words"])
    costs = {"grep -cE, the same words": [], "svigil": []}
    for _ in range(5):
        for name, seconds in costs.items():
            began = cpu()
            if name == "svigil":
                await Reader(cluster_on(link)).read_all(queue(task("1", log=path)))
            else:
                subprocess.run(
                    ["grep", "-acE", "-e", words, path], stdout=subprocess.PIPE, env={"LC_ALL": "C"}, check=False
                )
            seconds.append(cpu() - began)
    wire.unpack = unpack
    for name, seconds in costs.items():
        print(f"1 GB, {name}: {statistics.median(seconds):.2f} s of CPU")
    print(f"1 GB, received: {sum(received) / 5e3:.0f} kB")


async def growing_logs(link, folder, count):
    """Each grows by one state of a bar a second. After 20 s for the first reads, each reports an error within
    20 s. Then all is calm for two minutes."""
    logs = [write(folder / f"{index}.out", bars(0, 300, 9000, postfix="loss=0.5")) for index in range(count)]
    reader, jobs = Reader(cluster_on(link)), queue(*(task(f"1_{index}", log=log) for index, log in enumerate(logs)))
    written, delays, spent = {}, [], {}
    writing = 0
    for second in range(181):
        began, own = time.monotonic(), time.process_time()
        for index, log in enumerate(logs):
            append(log, bar(301 + second, 9000, postfix="loss=0.5"))
            if index % 20 == second - 20:
                append(log, "\nERROR: a sample is corrupt\n")
                written[f"1_{index}"] = began
        writing += time.process_time() - own
        if second in (20, 60, 180):
            spent[second] = cpu() - writing
        await reader.tick(jobs, "1_0")
        delays += [time.monotonic() - written.pop(key) for key in [*written] if reader.readings[key].findings]
        await asyncio.sleep(began + 1 - time.monotonic())
    print(f"{count} growing logs: {(spent[180] - spent[60]) / 120:.1%} of a core")
    print(f"{count} errors in them: {(spent[60] - spent[20]) / 40:.1%}, {len(delays)} known within {max(delays):.1f} s")
    await reader.close()


async def large_array(link, folder, count):
    """A tenth have failed, 64 run, and the rest have completed."""
    good, bad = write(folder / "good", bars(0, 300, 400)), write(folder / "bad", bars(0, 30, 400) + traceback(OOM))
    states = ["RUNNING" if index < 64 else "COMPLETED" if index % 10 else "FAILED" for index in range(count)]
    cells = [task(f"1_{index}", state, bad if state == "FAILED" else good) for index, state in enumerate(states)]
    reader, jobs = Reader(cluster_on(link)), queue(*cells)

    async def cost(jobs):
        began = time.process_time()
        await reader.tick(jobs, None)
        return (time.process_time() - began) * 1000

    first = await cost(jobs)
    await reader.read_all(jobs)
    settled = statistics.median([await cost(jobs) for _ in range(9)])
    changed = await cost(queue(*cells))
    print(f"{count} tasks: first tick {first:.0f} ms, then {settled:.1f} ms, {changed:.0f} ms when the job has changed")
    await reader.close()


async def main():
    runs = [(large_log,), (growing_logs, 1000), (large_array, 10_000), (large_array, 100_000)]
    for measure, *arguments in runs:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_STATE_HOME"] = folder
            link = Link(LocalTransport())
            try:
                await link.host()
                await measure(link, Path(folder), *arguments)
            finally:
                await link.close()


if __name__ == "__main__":
    asyncio.run(main())
