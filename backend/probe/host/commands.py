"""Runs commands from argument lists. No shell is involved."""

import os
import select
import shutil
import signal
import subprocess
from typing import Any, Dict, Iterator, List, Optional, Sequence

from svigil.backend.probe.host import variables
from svigil.backend.probe.runtime.wire import raw, unraw

STAND_INS: Dict[str, List[str]] = {}  # the demo puts its scheduler in place of Slurm's programs
NOT_FOUND = 127


def start(
    argv: List[str],
    env: Optional[Dict[str, str]] = None,
    unset: Sequence[str] = (),
    cwd: Optional[str] = None,
    stderr: int = subprocess.PIPE,
    job: Optional[Dict[str, Any]] = None,
) -> "subprocess.Popen[bytes]":
    """`unset` holds prefixes of the variables to leave out.

    `job` is for a command that submits one, and holds the arguments of `variables.for_job`.
    """
    program = STAND_INS.get(argv[0], argv[:1])
    inherited = dict(os.environb)
    if job is not None:
        inherited = {raw(name): raw(value) for name, value in variables.for_job(**job).items()}
        program = [shutil.which(program[0]) or program[0], *program[1:]]  # on today's PATH, not the job's
    environment = {name: value for name, value in inherited.items() if not name.startswith(tuple(map(raw, unset)))}
    environment.update((raw(name), raw(value)) for name, value in (env or {}).items())
    return subprocess.Popen(
        [raw(word) for word in program + argv[1:]],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=environment,
        cwd=raw(cwd) if cwd else None,
    )


def run(argv: List[str], timeout: float, stdin: str = "", **options: Any) -> Dict[str, Any]:
    """The status is None if the command had to be killed."""
    try:
        process = start(argv, **options)
    except OSError as error:
        culprit = unraw(os.fsencode(error.filename)) if error.filename else argv[0]
        return {"status": NOT_FOUND, "stdout": "", "stderr": "{}: {}".format(culprit, os.strerror(error.errno or 0))}
    try:
        stdout, stderr = process.communicate(raw(stdin), timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        return {"status": None, "stdout": "", "stderr": "no answer within {:g} s".format(timeout)}
    return {
        "status": process.returncode,
        "stdout": stdout.decode("utf-8", "surrogateescape"),
        "stderr": stderr.decode("utf-8", "replace"),
    }


def stream(argv: List[str], stdin: str = "", **options: Any) -> Iterator[Any]:
    """The output (both streams) in pieces of bytes as it comes, and last the exit status. Ends with the link."""
    process = start(argv, stderr=subprocess.STDOUT, **options)
    assert process.stdin and process.stdout
    try:
        with process.stdin:
            process.stdin.write(raw(stdin))
        output = process.stdout.fileno()
        while 0 not in select.select([0, output], [], [])[0]:
            piece = os.read(output, 1 << 16)
            yield piece or process.wait()
            if not piece:
                break
    finally:
        if process.poll() is None:
            process.send_signal(signal.SIGTERM)
