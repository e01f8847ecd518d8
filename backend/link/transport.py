"""A way to start the probe on a login host."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from svigil.backend.errors import LinkError

# Runs the Python source on the first line of its input. Safe inside single quotes in sh, csh and fish.
BOOT = "import sys;exec(eval(sys.stdin.buffer.readline()))"

Prompter = Callable[[str, bool], Awaitable[str | None]]
"""Asks the user a question, hiding the answer if the flag is set. None: they declined."""


class Pipe(Protocol):
    """The probe's standard input and output."""

    async def readuntil(self, separator: bytes) -> bytes: ...
    async def readexactly(self, size: int) -> bytes: ...
    def write(self, data: bytes) -> None: ...

    async def close(self) -> str:
        """End it, and give what it said on stderr."""


class Transport(Protocol):
    async def open(self) -> Pipe:
        """Start `python -c BOOT`, or raise LinkError."""


class ProcessPipe:
    """A child process of this one."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._stdin = process.stdin
        self._stderr = asyncio.create_task(process.stderr.read())
        self._stdout = process.stdout

    @classmethod
    async def start(cls, argv: Sequence[str]) -> "ProcessPipe":
        pipe = asyncio.subprocess.PIPE
        try:  # in a session of its own, so that Ctrl-C cannot cut an action short
            process = await asyncio.create_subprocess_exec(
                *argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True, limit=1 << 20
            )
        except OSError as error:
            raise LinkError(f"Cannot start {argv[0]}: {error.strerror}") from None
        return cls(process)

    async def readuntil(self, separator: bytes) -> bytes:
        return await self._stdout.readuntil(separator)

    async def readexactly(self, size: int) -> bytes:
        return await self._stdout.readexactly(size)

    def write(self, data: bytes) -> None:
        self._stdin.write(data)

    async def close(self) -> str:
        self._stdin.close()
        try:
            async with asyncio.timeout(2):
                await self._process.wait()
                return (await self._stderr).decode(errors="replace")
        except TimeoutError:
            if self._process.returncode is None:
                self._process.kill()
            return ""


class LocalTransport:
    """This machine is the login host."""

    def __init__(self, python: Sequence[str] = (sys.executable,)) -> None:
        self._python = python

    async def open(self) -> Pipe:
        return await ProcessPipe.start([*self._python, "-I", "-S", "-c", BOOT])
