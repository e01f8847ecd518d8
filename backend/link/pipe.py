"""The probe's standard input and output, and how its source gets there."""

import asyncio
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from svigil.backend.errors import LinkError
from svigil.backend.link import bundle
from svigil.backend.probe.runtime import wire

START_TIMEOUT = 60  # a shell's start-up files can be that slow
CLOSE_TIMEOUT = 2
CHUNK = 1 << 16
LAST_WORDS = 1 << 13  # how much of stderr is kept
_SERVER = "svigil.backend.probe.runtime.server"


class EndedError(Exception):
    """It ended before the probe was ready. The message is what it said on stderr."""


class Pipe(ABC):
    @abstractmethod
    async def read(self, most: int) -> bytes:
        """Nothing, once it has ended or broken."""

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Never fails: the reader sees the same break."""

    @abstractmethod
    async def close(self, *, at_once: bool = False) -> str:
        """End it, and give the last that it said on stderr."""

    async def load_probe(self, preamble: bytes = b"") -> Self:
        """Send the source to `python -c BOOT`, and skip whatever is printed before the probe's greeting."""
        try:
            self.write(preamble + bundle.program(_SERVER, bundle.sources()).encode())
            heard = b""
            while wire.GREETING not in heard:
                if not (piece := await self.read(CHUNK)):
                    raise EndedError((await self.close()).strip())
                heard = heard[-len(wire.GREETING) :] + piece
        except asyncio.CancelledError:
            await self.close(at_once=True)
            raise
        return self


class ProcessPipe(Pipe):
    """A child process of this one."""

    def __init__(self, process: asyncio.subprocess.Process, stderr: int) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self.stdin = process.stdin
        self.stdout = process.stdout
        self._stderr: int | None = stderr
        self._said = b""
        os.set_blocking(stderr, False)
        asyncio.get_running_loop().add_reader(stderr, self._hear)

    @classmethod
    async def start(cls, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Self:
        # asyncio would wait for the end of a stderr of its own, which a ControlMaster can hold open for hours.
        ours, theirs = os.pipe()
        pipe = asyncio.subprocess.PIPE
        try:  # in a session of its own, so that Ctrl-C cannot cut an action short, and nothing can reach the terminal
            process = await asyncio.create_subprocess_exec(
                *argv, stdin=pipe, stdout=pipe, stderr=theirs, env=env, start_new_session=True
            )
        except BaseException as error:
            os.close(ours)
            if isinstance(error, OSError):
                raise LinkError(f"Cannot start {argv[0]}: {error.strerror}") from None
            raise
        finally:
            os.close(theirs)
        return cls(process, ours)

    @property
    def status(self) -> int | None:
        return self._process.returncode

    async def read(self, most: int) -> bytes:
        return await self.stdout.read(most)

    def write(self, data: bytes) -> None:
        if not self.stdin.is_closing():
            self.stdin.write(data)

    async def close(self, *, at_once: bool = False) -> str:
        self.stdin.close()
        try:
            if at_once or not await self._ends():
                self._signal(signal.SIGTERM, signal.SIGCONT)  # on which the probe still ends its workers
                if not await self._ends():
                    self._signal(signal.SIGKILL)
                    await self._ends()
        finally:
            self._signal(signal.SIGKILL)
            self._hear()
            self._stop_hearing()
        return self._said.decode(errors="replace")

    async def _ends(self) -> bool:
        # Not asyncio.timeout: before 3.11.3 it misfires in a task that has been cancelled.
        await asyncio.wait([waiting := asyncio.create_task(self._process.wait())], timeout=CLOSE_TIMEOUT)
        waiting.cancel()
        return self.status is not None

    def _signal(self, *numbers: int) -> None:
        for number in numbers if self.status is None else ():
            with suppress(OSError):
                os.killpg(self._process.pid, number)

    def _hear(self) -> None:
        if self._stderr is not None:
            with suppress(BlockingIOError):
                piece = os.read(self._stderr, CHUNK)
                self._said = (self._said + piece)[-LAST_WORDS:]
                if not piece:
                    self._stop_hearing()

    def _stop_hearing(self) -> None:
        if self._stderr is not None:
            asyncio.get_running_loop().remove_reader(self._stderr)
            os.close(self._stderr)
            self._stderr = None
