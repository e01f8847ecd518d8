"""Runs a step inside a job without leaving a mark on it."""

import os
import select
import subprocess
import sys
from contextlib import suppress
from typing import Dict, Iterator, List

from svigil.backend.probe.host.commands import STAND_INS
from svigil.backend.probe.runtime.wire import raw

KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")  # the rest would shape the step
# srun can kill its step when a write fails, so its output has a reader even after this worker has ended.
RELAY = ["/bin/sh", "-c", "exec 2>/dev/null; cat; exec cat >/dev/null"]


def step_environment() -> Dict[str, str]:
    return {k: v for k, v in os.environ.items() if k in KEPT or not k.startswith(("SLURM", "SRUN_", "CUDA_"))}


def step(argv: List[str], stdin: str, env: Dict[str, str]) -> Iterator[str]:
    """Its output, some whole lines at a time. This Python's path is added to `argv`.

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
    with suppress(BrokenPipeError):  # its output says why
        process.stdin.write(raw(stdin))
        process.stdin.flush()
    output = relay.stdout.fileno()
    rest = b""
    while 0 not in select.select([0, output], [], [])[0]:
        piece = os.read(output, 1 << 16)
        if not piece:
            process.wait()
            relay.wait()
            break
        lines, _, rest = (rest + piece).rpartition(b"\n")
        yield lines.decode("utf-8", "replace")
