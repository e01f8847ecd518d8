"""The way to a login host. It connects when first used, and again after a break."""

from __future__ import annotations

import asyncio
import logging
import shlex
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

import msgspec
from msgspec import Struct

from svigil.backend import clock, probe
from svigil.backend.errors import HostError, HostTimeoutError, LinkError
from svigil.backend.link.backoff import Backoff
from svigil.backend.link.connection import Connection
from svigil.backend.link.pipe import START_TIMEOUT
from svigil.backend.link.transport import RefusedError, Transport
from svigil.backend.probe.host import commands
from svigil.backend.probe.runtime import wire

if TYPE_CHECKING:
    from asyncssh import SFTPClient

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")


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
    def __init__(
        self, transport: Transport, programs: Mapping[str, Sequence[str]] | None = None, setup: str | None = None
    ) -> None:
        """`programs` names stand-ins for commands; the demo has its scheduler answer in Slurm's place.

        `setup` is a line for the login shell, whose environment every command then gets.
        """
        self.transport = transport
        self._hello = {"programs": dict(programs or {}), "login": transport.remote or bool(setup), "setup": setup}
        self._session: tuple[Connection, Host] | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._backoff = Backoff(transport.credentials)
        self._clock_offset = 0.0
        self._is_closed = False

    @property
    def expires_at(self) -> float | None:
        """When the certificate lapses, on the clock of `now`. None if there is none, or before the first login."""
        return self.transport.expires_at

    @property
    def refused(self) -> bool:
        """The last login was turned down, and will not be tried again soon unless `retry` is called."""
        return isinstance(self._backoff.failure, RefusedError)

    def retry(self) -> None:
        """The user wants the next request to try the login again, whatever became of the last one."""
        self._backoff.waive()

    def now(self) -> float:
        """The time on the cluster's clock."""
        return clock.now() + self._clock_offset

    async def host(self) -> Host:
        return (await self._connected())[1]

    def remote(
        self, function: Callable[P, T], lane: Lane = Lane.FILES, within: float = 15
    ) -> Callable[P, Coroutine[Any, Any, T]]:
        """A function of the probe, to be run on the login host. Values travel as JSON, so a tuple arrives as a list."""

        async def run(*ordered: P.args, **named: P.kwargs) -> T:
            return cast("T", await self.call(_name(function), lane, within, **by_name(function, ordered, named)))

        return run

    def stream(
        self, function: Callable[P, Iterator[T]], lane: Lane = Lane.COMMAND, feed: AsyncIterator[Any] | None = None
    ) -> Callable[P, AsyncGenerator[T]]:
        """Like `remote`, for a generator. Closing what it gives ends the generator: use `contextlib.aclosing`."""

        def run(*ordered: P.args, **named: P.kwargs) -> AsyncGenerator[T]:
            return self.items(_name(function), lane, feed, **by_name(function, ordered, named))

        return run

    async def call(self, function: str, /, lane: Lane = Lane.FILES, within: float = 15, **arguments: Any) -> Any:
        """The request behind `remote`. A function is named like `host.records.read`."""
        connection, _ = await self._connected()
        try:
            async with asyncio.timeout(within):
                results = [result async for result in connection.request(lane, function, arguments)]
        except TimeoutError:
            await connection.check()  # the fault may be the link's
            what = "filesystem" if lane is Lane.FILES else "login host"
            raise HostTimeoutError(f"The {what} did not answer within {within:g} s") from None
        return results[0] if results else None

    async def items(
        self, function: str, /, lane: Lane = Lane.COMMAND, feed: AsyncIterator[Any] | None = None, **arguments: Any
    ) -> AsyncGenerator[Any]:
        """The request behind `stream`."""
        connection, _ = await self._connected()
        async with aclosing(connection.request(lane, function, arguments, feed)) as items:
            async for item in items:
                yield item

    async def run(self, argv: Sequence[str], timeout: float = 45, lane: Lane = Lane.COMMAND, **options: Any) -> Output:
        """Run a command. The options are `stdin`, `cwd`, `env`, `unset` and `job`."""
        log.debug("run %s", shlex.join(argv))
        return Output(**await self.remote(commands.run, lane, timeout + 10)(list(argv), timeout, **options))

    @asynccontextmanager
    async def sftp(self, alias: str | None = None) -> AsyncIterator[SFTPClient]:
        """Files on the login host, or on the host of another ssh alias. Only where `transport.remote`."""
        await self._connected()
        async with self.transport.sftp(alias) as client:
            yield client

    async def close(self) -> None:
        """End it for good, or work that is left in the background would log in again while the program exits."""
        self._is_closed = True
        if self._connecting:
            self._connecting.cancel()
            await asyncio.wait([self._connecting])
        await self._end_session()

    async def _end_session(self) -> None:
        if session := self._session:
            await session[0].close()
            if self._session is session:
                self._session = None

    async def _connected(self) -> tuple[Connection, Host]:
        if self._session and not self._session[0].failure:
            return self._session
        if self._is_closed:
            raise LinkError("The link was closed")
        if not self._connecting or self._connecting.done():
            self._backoff.check()
            self._connecting = asyncio.create_task(self._reconnect())
        # One login serves every caller, and goes on if they give up: the user may be typing a password.
        await asyncio.wait([connecting := self._connecting])
        if connecting.cancelled():
            raise LinkError("The link was closed")
        connecting.result()
        if failure := self._backoff.failure:
            raise failure.with_traceback(None)
        assert self._session
        return self._session

    async def _reconnect(self) -> None:
        if self._session:
            log.info("link lost: %s", self._session[0].failure)
            self._backoff.dropped()
            await self._end_session()
        try:
            self._session = await self._connect()
            self._backoff.succeeded()
            log.info("connected to %s", self.transport.description)
        except LinkError as failure:
            log.info("cannot connect: %s", failure)
            self._backoff.failed(failure)

    async def _connect(self) -> tuple[Connection, Host]:
        connection = Connection(await self.transport.open(), self.transport.lapsed)
        try:
            async with asyncio.timeout(START_TIMEOUT + 10):
                [greeting] = [
                    reply async for reply in connection.request(wire.SETUP, "runtime.session.hello", self._hello)
                ]
        except BaseException as error:
            await connection.close()
            if isinstance(error, HostError):
                raise RefusedError(error.message, "Mend `setup` in this cluster's profile.") from None
            if isinstance(error, TimeoutError):
                raise LinkError("The login host stopped answering") from None
            raise
        host = msgspec.convert(greeting, Host)
        self._clock_offset = host.time - clock.now()
        return connection, host


async def side_by_side(*work: Awaitable[object]) -> None:
    """Do pieces of work that need nothing of each other, so that they share their round trips.

    All are finished before the first one's error is raised.
    """
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


def by_name(function: Callable[..., object], ordered: Sequence[object], named: Mapping[str, object]) -> dict[str, Any]:
    """A call's arguments, each under the name of its parameter."""
    return {**dict(zip(function.__code__.co_varnames, ordered, strict=False)), **named}


def _name(function: Callable[..., object]) -> str:
    return f"{function.__module__.removeprefix(probe.__name__ + '.')}.{function.__name__}"
