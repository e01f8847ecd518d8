"""Logs over a link with a round trip of 100 ms: `python -m tests.benchmarks.slow_link`."""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

from svigil.backend.link import Link, LocalTransport
from svigil.backend.logs.pager import Pager
from svigil.backend.monitor.reader import Reader
from tests.benchmarks.log_reading import LINE
from tests.logs.samples import bar, bars
from tests.monitor.queues import append, cluster_on, queue, task, write

# Runs a command behind a delay of 50 ms each way, and writes down the size of each piece.
RELAY = """
import os, queue, subprocess, sys, threading, time
tally = open(sys.argv[1], "a", buffering=1)
child = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def carry(source, sink):
    line = queue.Queue()
    def deliver():
        for due, data in iter(line.get, None):
            time.sleep(max(0, due - time.monotonic()))
            sink.write(data), sink.flush()
        sink.close()
    threading.Thread(target=deliver).start()
    while data := os.read(source, 1 << 20):
        print(source == 0, len(data), file=tally)
        line.put((time.monotonic() + 0.05, data))
    line.put(None)
threading.Thread(target=carry, args=(child.stdout.fileno(), sys.stdout.buffer)).start()
carry(0, child.stdin)
"""


async def measure(name, link, tally, work):
    calls, call = [], link.call
    link.call = lambda function, *rest, **arguments: calls.append(function) or call(function, *rest, **arguments)
    tally.write_text("")
    began = time.monotonic()
    await work
    took, link.call = time.monotonic() - began, call
    moved = sum(int(line.split()[1]) for line in tally.read_text().splitlines())
    print(f"{name}: {len(calls)} requests, {took:.2f} s, {moved / 1000:.0f} kB")


async def main(folder):
    tally = folder / "tally"
    link = Link(LocalTransport([sys.executable, "-c", RELAY, str(tally), sys.executable]))
    await link.host()
    for count in (10, 100, 1000):
        logs = [write(folder / f"{index}.out", bars(0, 300, 9000)) for index in range(count)]
        reader, jobs = Reader(cluster_on(link)), queue(*(task(f"1_{n}", log=log) for n, log in enumerate(logs)))
        await reader.read_all(jobs)
        for log in logs:
            append(log, bar(301, 9000))
        await measure(f"refreshing {count} logs", link, tally, reader.read_all(jobs))
        await reader.close()

    with (path := folder / "large.out").open("wb") as file:
        file.writelines([LINE * 10_000] * 1000)
    reader, pager = Reader(cluster_on(link)), Pager(link, str(path), lambda line: False)
    await measure("the tail of a 1 GB log", link, tally, pager.page(None, 45, 0))
    await measure("all of its errors and progress", link, tally, reader.read_all(queue(task("2", log=path))))
    await reader.close()
    await link.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["XDG_STATE_HOME"] = temporary
        asyncio.run(main(Path(temporary)))
