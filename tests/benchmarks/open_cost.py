"""What `svigil open` costs from a laptop: the time to the first page, the throughput, and the delay of other work."""

import asyncio
import os
import statistics
import sys
import time
from contextlib import aclosing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.forward.forward import Forward, first_of
from svigil.backend.link import Link, LocalTransport
from svigil.backend.link.routes import link_to
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from tests.benchmarks.slow_link import RELAY
from tests.cluster.harness import Lab
from tests.forward.opened import fetch, opened
from tests.jobs import python, submit, tasks_of
from tests.waiting import eventually, until

SIZE = 100 << 20
SERVER = """
    import http.server, sys

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()

    server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print(f"Listening on http://127.0.0.1:{sys.argv[1]}/", flush=True)
    server.serve_forever()
"""


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def download(url):
    fetch(url).read()


def upload(url, data):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("PUT", "/", data)
    connection.getresponse()


def first_page(lab, job):
    with opened(lab, *lab.remote, "open", job) as forward:
        download(forward.line())


async def transfers(link, job, data):
    cluster = Cluster(link, Config(), Profile())
    statuses = []

    async def timed(work):
        began = time.perf_counter()
        await work
        return time.perf_counter() - began

    async def measure():
        url = (await eventually(lambda: statuses and statuses[-1].opening)).url
        pages = [await asyncio.to_thread(seconds, download, f"{url}server.py") for _ in range(20)]
        idle = [await timed(cluster.link.run(["true"])) for _ in range(20)]
        print(f"  a small page {statistics.median(pages):.3f} s; a command {statistics.median(idle):.3f} s")
        for name, *work in (("down", download, f"{url}weights"), ("up", upload, url, data)):
            moving = asyncio.create_task(asyncio.to_thread(seconds, *work))
            delays = []
            while not moving.done():
                delays.append(await timed(cluster.link.run(["true"])))
                await asyncio.wait([moving], timeout=0.2)
            speed = len(data) / 1e6 / moving.result()
            print(f"  {name} {speed:.1f} MB/s; a command meanwhile up to {max(delays):.3f} s")

    async with aclosing(Monitor(cluster, Scope.only([JobRef(job)]))) as monitor:
        await monitor.poll(0)
        forward = Forward(monitor, JobRef(job), None, statuses.append)
        await first_of(measure(), forward.run(), monitor.run(lambda _: None))
    await cluster.close()


def main():
    lab = Lab()
    try:
        lab.reset()
        data = os.urandom(SIZE)
        lab.write("weights", data)
        job = submit(lab, f"python3 {python(lab, 'server.py', SERVER)} {lab.free_port()}")
        until(lambda: tasks_of(lab, job)[job]["service"])
        for transport in ("auto", "ssh"):
            lab.configure(f'[clusters.lab]\nhost = "lab"\ntransport = "{transport}"')
            starts = [seconds(first_page, lab, job) for _ in range(5)]
            print(f"transport {transport}: the first page after {statistics.median(starts):.1f} s")
            link = link_to(Profile(host="lab", ssh_config=str(lab.ssh_config), transport=transport))
            asyncio.run(transfers(link, job, data))
        print("a link with a round trip of 100 ms:")
        lab.write("weights", data := data[: SIZE // 10])
        slow = LocalTransport([sys.executable, "-c", RELAY, os.devnull, *lab.as_user("/usr/bin/python3")])
        slow.remote = True
        asyncio.run(transfers(Link(slow), job, data))
    finally:
        lab.down()


if __name__ == "__main__":
    main()
