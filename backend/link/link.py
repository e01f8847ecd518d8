"""The way to a login host. It connects when first used, and again after a break."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from enum import IntEnum
from typing import Any

import msgspec
from msgspec import Struct

from svigil.backend.errors import HostTimeoutError, LinkError
from svigil.backend.link.connection import Connection
from svigil.backend.link.probe import wire
from svigil.backend.link.transport import Transport

log = logging.getLogger(__name__)
LONGEST_BACKOFF = 60


class Lane(IntEnum):
    """How the probe runs a request."""

    FILES = wire.FILES  # at low priority; killed on a timeout
    COMMAND = wire.COMMAND
    COMMIT = wire.COMMIT  # finished even if the link dies


class Host(Struct, frozen=True):
    user: str
    home: str
    hostname: str
    state_home: str
    slurm_conf: str
    time: float


class Output(Struct, frozen=True):
    status: int | None  # None: it gave no answer in time and was killed
    stdout: str
    stderr: str


class Link:
    def __init__(self, transport: Transport, programs: Mapping[str, Sequence[str]] | None = None) -> None:
        """`programs` names stand-ins for commands; the demo has its scheduler answer in Slurm's place."""
        self._transport = transport
        self._programs = dict(programs or {})
        self._session: tuple[Connection, Host] | None = None
        self._connecting = asyncio.Lock()
        self._clock_offset = 0.0
        self._refusal: LinkError | None = None
        self._backoff = 0.0
        self._retry_at = 0.0

    def now(self) -> float:
        """The time on the cluster's clock."""
        return time.time() + self._clock_offset

    async def host(self) -> Host:
        return (await self._connected())[1]

    async def call(self, function: str, /, lane: Lane = Lane.FILES, within: float = 15, **arguments: Any) -> Any:
        """The result of a function in `link/probe/`, named like `records.read`."""
        connection, _ = await self._connected()
        try:
            async with asyncio.timeout(within):
                results = [result async for result in connection.request(lane, function, arguments)]
        except TimeoutError:
            what = "filesystem" if lane is Lane.FILES else "login host"
            raise HostTimeoutError(f"The {what} did not answer within {within:g} s") from None
        return results[0] if results else None

    async def items(self, function: str, /, lane: Lane = Lane.COMMAND, **arguments: Any) -> AsyncGenerator[Any]:
        """What a generator in `link/probe/` yields. Closing this one ends it: use `contextlib.aclosing`."""
        connection, _ = await self._connected()
        async with aclosing(connection.request(lane, function, arguments)) as items:
            async for item in items:
                yield item

    async def run(self, argv: Sequence[str], timeout: float = 45, lane: Lane = Lane.COMMAND, **options: Any) -> Output:
        """Run a command. The options are `stdin`, `cwd`, `env` and `unset`."""
        log.debug("run %s", argv)
        output = await self.call("commands.run", lane, timeout + 10, argv=list(argv), timeout=timeout, **options)
        return Output(**output)

    async def close(self) -> None:
        if self._session:
            session, self._session = self._session, None
            await session[0].close()

    async def _connected(self) -> tuple[Connection, Host]:
        async with self._connecting:
            if self._session and not self._session[0].failure:
                return self._session
            await self.close()
            if self._refusal and time.monotonic() < self._retry_at:
                raise self._refusal
            try:
                self._session = await self._connect()
            except LinkError as refusal:
                self._backoff = min(LONGEST_BACKOFF, self._backoff * 2 or 1)
                self._refusal, self._retry_at = refusal, time.monotonic() + self._backoff
                raise
            self._refusal, self._backoff = None, 0
            return self._session

    async def _connect(self) -> tuple[Connection, Host]:
        connection = await Connection.start(await self._transport.open())
        try:
            replies = connection.request(wire.SETUP, "session.hello", {"programs": self._programs})
            [greeting] = [reply async for reply in replies]
            host = msgspec.convert(greeting, Host)
        except BaseException:
            await connection.close()
            raise
        self._clock_offset = host.time - time.time()
        return connection, host
