"""`svigil open` as a user runs it on the lab, and what can be seen of it from outside."""

import json
import os
import re
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from svigil.backend.slurm.queue.sacct import RELAY_STEP_NAME
from tests.jobs import submit
from tests.schemas import assert_fits
from tests.waiting import until


class Opened:
    def __init__(self, process, stdout, stderr):
        self.process = process
        self._stdout = stdout
        self._stderr = stderr
        self._heard = 0

    @property
    def said(self):
        return self._stderr.read_text()

    @property
    def printed(self):
        return self._stdout.read_text().splitlines()

    def says(self, words):
        """Wait for these words, after those that were last waited for."""
        self._until(lambda: words in self.said[self._heard :])
        self._heard = self.said.index(words, self._heard) + len(words)

    def line(self, number=0):
        self._until(lambda: self._stdout.read_text().count("\n") > number)
        return self.printed[number]

    def document(self, number=0):
        assert_fits("open", found := json.loads(self.line(number)))
        return found

    def _until(self, condition):
        try:
            until(lambda: self.process.poll() is not None or condition(), every=0.02)
            assert condition()
        except AssertionError:
            raise AssertionError(f"it printed {self.printed}, and said:\n{self.said}") from None


@contextmanager
def opened(lab, *argv):
    """On a laptop if the words name a host, and otherwise on the login host."""
    command = lab.as_client(*argv) if "--host" in argv else lab.as_user(lab.program, *argv)
    stdout, stderr = (lab.dir / f"log/open-{os.urandom(4).hex()}" for _ in range(2))
    with stdout.open("w") as out, stderr.open("w") as err:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
    try:
        yield Opened(process, stdout, stderr)
    finally:
        process.kill()
        process.wait()


def jupyter(lab, servers, *options, address="127.0.0.1", launcher=""):
    command = f"{servers.parent}/jupyter-server --no-browser --ip {address} --port {lab.free_port()}"
    return submit(lab, f"export HOME=$PWD\n{launcher} {command}", *options, name="notebook.sh")


def fetch(url):
    return build_opener(ProxyHandler({})).open(url, timeout=60)


def relay_steps(lab, job):
    """Return the state, the exit code and the node of each step that svigil has relayed through."""
    rows = lab.admin("sacct", "-nP", "-D", "-j", job, "-o", "JobName,State,ExitCode,NodeList").splitlines()
    return [row.split("|")[1:] for row in rows if row.startswith(RELAY_STEP_NAME)]


def relay_processes(lab):
    """Return the environment of every process of such a step, srun included, by pid."""
    found = {}
    for pid, (command, environment) in processes().items():
        if f"SLURM_CONF={lab.dir}/" in environment and RELAY_STEP_NAME in command + environment:
            found[pid] = environment
    return found


def processes():
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            texts = [(folder / name).read_text(errors="replace") for name in ("cmdline", "environ")]
            found[int(folder.name)] = texts
    return found


def nodes_connected_to(lab, port):
    """Return the nodes whose relay holds a connection to the port. The lab's nodes share one loopback."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    sockets = {f"socket:[{row[9]}]" for row in rows if row[2].endswith(f":{port:04X}")}
    nodes = set()
    for pid, environment in relay_processes(lab).items():
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with suppress(OSError):
                if os.readlink(descriptor) in sockets:
                    nodes.add(re.search(r"SLURMD_NODENAME=(\w+)", environment)[1])
    return nodes
