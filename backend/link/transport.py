"""A way to start the probe on a login host."""

from __future__ import annotations

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from svigil.backend.errors import InputError, LinkError
from svigil.backend.link.bundle import BOOT
from svigil.backend.link.pipe import START_TIMEOUT, EndedError, Pipe, ProcessPipe

if TYPE_CHECKING:
    from asyncssh import SFTPClient

Prompter = Callable[[str, bool], Awaitable[str | None]]
"""Asks the user a question, hiding the answer if the flag is set. None: they declined. Cancelled if it lapses."""


class RefusedError(LinkError):
    """The login was turned down, and would be again. Sites ban addresses that keep trying."""


class UnansweredError(RefusedError):
    """The login failed after a question to the user, so only the user starts another."""


class Transport(ABC):
    remote = False
    expires_at: float | None = None  # of the certificate that logs in
    description = "this machine"

    @abstractmethod
    async def open(self) -> Pipe:
        """A probe that is ready for requests, or LinkError."""

    def credentials(self) -> object:
        """A value that changes when a refused login is worth another try."""
        return None

    async def lapsed(self) -> LinkError:
        """Waits until the site's rules end the link."""
        return await asyncio.Future[LinkError]()

    def sftp(self, alias: str | None) -> AbstractAsyncContextManager[SFTPClient]:
        raise InputError("svigil is running on the login host, so there is nowhere to copy files to")


class LocalTransport(Transport):
    """This machine is the login host."""

    def __init__(self, python: Sequence[str] = (sys.executable,)) -> None:
        self._python = python

    async def open(self) -> Pipe:
        pipe = await ProcessPipe.start([*self._python, "-I", "-S", "-c", BOOT])
        try:
            async with asyncio.timeout(START_TIMEOUT):
                return await pipe.load_probe()
        except (EndedError, TimeoutError) as error:
            raise LinkError(f"svigil's helper did not start: {str(error) or 'no answer'}") from None
