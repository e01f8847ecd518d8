"""Runs srun on a terminal of its own, whose keys and size come over the link."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress
from typing import Any, Dict, Iterator, List

from svigil.backend.probe.host.node_step import step_environment
from svigil.backend.probe.runtime import server, wire

PATIENCE = 10  # seconds for the step to end by itself
LEAVE = [9999, 1]  # columns and rows that no real window has; the step ends when it sees them


def run(argv: List[str], env: Dict[str, str], size: List[int]) -> Iterator[Any]:
    """Its output as bytes, and last its exit status. It is fed bytes to type, or a new size in columns and rows."""
    ours, theirs = os.openpty()
    _resize(ours, size)
    process = subprocess.Popen(
        [wire.raw(word) for word in argv],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=dict(step_environment(), **env),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    signal.signal(signal.SIGTERM, lambda *_: _leave(process, ours))
    os.set_blocking(ours, False)
    typed = b""
    while True:
        readable, writable, _ = select.select([0, ours], [ours] if typed else [], [])
        if 0 in readable:
            fed = wire.unpack(server.read_frame(0)[2])
            if isinstance(fed, bytes):
                typed += fed
            else:
                _resize(ours, fed)
            yield wire.TAKEN
        if writable:
            with suppress(OSError):
                typed = typed[os.write(ours, typed) :]
        if ours in readable:
            try:
                output = os.read(ours, 1 << 16)
            except BlockingIOError:
                continue
            except OSError:  # which is how a terminal tells that its last user has left
                break
            yield output
    yield process.wait()


def _leave(srun: "subprocess.Popen[bytes]", terminal: int) -> None:
    """On a hang-up srun would kill its step, and the job's derived exit code would show it. A new size it passes on."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    deadline = time.monotonic() + PATIENCE
    with suppress(OSError):
        _resize(terminal, LEAVE)
        while time.monotonic() < deadline:
            if not select.select([terminal], [], [], 1)[0]:
                srun.send_signal(signal.SIGWINCH)  # the shell may not have been there yet
            with suppress(BlockingIOError):
                os.read(terminal, 1 << 16)
    os._exit(0)


def _resize(terminal: int, size: List[int]) -> None:
    columns, rows = size
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
