"""Runs a step inside a job without leaving a mark on it."""

import os
import select
import subprocess
import sys
from typing import Any, Dict, Iterator, List

from svigil.backend.probe.host.commands import STAND_INS
from svigil.backend.probe.runtime import server, wire

KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")  # the rest would shape the step
# srun can kill its step when a write fails, so its output has a reader even after this worker has ended.
RELAY = ["/bin/sh", "-c", "exec 2>/dev/null; cat; exec cat >/dev/null"]


def step_environment() -> Dict[str, str]:
    return {k: v for k, v in os.environ.items() if k in KEPT or not k.startswith(("SLURM", "SRUN_", "CUDA_"))}


def step(argv: List[str], stdin: str, env: Dict[str, str]) -> Iterator[Any]:
    """Its output, some whole lines at a time. This Python's path is added to `argv`. It is fed more text for its input.

    A step that is killed changes the job's derived exit code. So srun is kept out of reach of the signal that ends
    this worker, and the step leaves by itself when its input closes.
    """
    process = subprocess.Popen(
        [*STAND_INS.get(argv[0], argv[:1]), *argv[1:], sys.executable],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=dict(step_environment(), **env),
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    relay = subprocess.Popen(RELAY, stdin=process.stdout, stdout=subprocess.PIPE, start_new_session=True)
    assert relay.stdout
    output = relay.stdout.fileno()
    to_step = process.stdin.fileno()
    os.set_blocking(to_step, False)  # a step that is stopped must not keep this worker from its channel
    unsent = wire.raw(stdin)
    rest = b""
    while True:
        readable, writable, _ = select.select([0, output], [to_step] if unsent else [], [])
        if 0 in readable:
            try:
                unsent += wire.raw(wire.unpack(server.read_frame(0)[2]))
            except EOFError:
                return
            yield wire.TAKEN
        if writable:
            try:
                unsent = unsent[os.write(to_step, unsent) :]
            except BrokenPipeError:  # its output says why
                unsent = b""
        if output in readable:
            piece = os.read(output, 1 << 16)
            if not piece:
                break
            lines, _, rest = (rest + piece).rpartition(b"\n")
            if lines:
                yield lines.decode("utf-8", "replace")
    process.wait()
    relay.wait()
