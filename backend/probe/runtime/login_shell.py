"""The environment that the user has after logging in, which a command given to ssh does not get."""

import os
import pwd
import select
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Dict, Optional

from svigil.backend.probe.runtime.wire import raw, unraw

TIMEOUT = 30
START = b"\2start\2"
END = b"\2end\2"
FAILED = b"svigil-setup-failed"
# Nothing here is special inside single quotes to sh, csh or fish.
DUMP = (
    'import os,sys;m=bytes([2]);v=bytes(1).join(map(b"=".join,os.environb.items()));'
    'sys.stdout.buffer.write(m+b"start"+m+v+m+b"end"+m)'
)


def adopt_environment(shell: str, setup: Optional[str]) -> None:
    """Without a `setup` line, a shell that fails or hangs changes nothing."""
    script = _dumping()
    if setup:
        setup = setup.replace("\xa0", " ")  # as pasted from a site's web page
        script = "{} || echo {}\n{}".format(setup.rstrip("; \n"), FAILED.decode(), script)
    said, _, dump = _output(shell, raw(script)).partition(START)
    if setup and (FAILED in said or END not in dump):
        lines = said.partition(FAILED)[0].decode("utf-8", "replace").strip().splitlines()
        raise OSError("The set-up line `{}` failed: {}".format(setup, lines[-1] if lines else "no answer"))
    if END in dump:
        before = os.environb.get(b"PATH", b"").split(b":")
        os.environb.update(_variables(dump))
        after = os.environb.get(b"PATH", b"").split(b":")  # /etc/profile may have started it afresh
        os.environb[b"PATH"] = b":".join(after + [folder for folder in before if folder not in after])


def fresh_environment() -> Dict[str, str]:
    """Return what the user's shell sets at login, without anything that was exported since."""
    start = {name: os.environ[name] for name in ("HOME", "USER", "LOGNAME", "SHELL") if name in os.environ}
    shell = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    dump = _output(shell, raw(_dumping()), dict(start, PATH=os.defpath)).partition(START)[2]
    return {unraw(name): unraw(value) for name, value in _variables(dump).items()}


def _dumping() -> str:
    return "{} -I -S -c '{}'\n".format(shlex.quote(sys.executable), DUMP)


def _variables(dump: bytes) -> Dict[bytes, bytes]:
    pairs = (entry.partition(b"=") for entry in dump.partition(END)[0].split(b"\0"))
    return {name: value for name, _, value in pairs if name}


def _output(shell: str, script: bytes, env: Optional[Dict[str, str]] = None) -> bytes:
    """The script goes to its input, since csh takes no other flag beside -l."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            [shell, "-l"], stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0, start_new_session=True, env=env
        )
    except OSError as error:
        return raw("{}: {}".format(shell, error.strerror))
    assert process.stdin and process.stdout
    output = b""
    deadline = time.monotonic() + TIMEOUT
    try:
        with suppress(OSError), process.stdin:
            process.stdin.write(script)
        while END not in output and select.select([process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            piece = process.stdout.read(1 << 16)
            output = output[-(1 << 21) :] + piece
            if not piece or time.monotonic() > deadline:
                break
    finally:  # with whatever it started in the background, and before it can run a logout script
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        process.stdout.close()
    return output
