"""Where a browser enters: a port on this machine's loopback, or a private socket on a host that others share."""

import asyncio
import shlex
import sys
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

from svigil.backend.errors import InputError
from svigil.backend.link import Link
from svigil.backend.link.pipe import ProcessPipe
from svigil.backend.link.sockets import private_socket_path
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.runtime.multiplexer import Multiplexer

LOOPBACK = "127.0.0.1"  # not `localhost`, which a browser may take for ::1, where another program can listen
HOLD_FOR = MINUTE  # a connection waits so long for the link or the server to come back
# A process of its own removes the socket when its input closes, so that this happens even if svigil is killed.
_REMOVE_WHEN_LEFT = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read -r _; rm -f -- "$0"']


class Place(NamedTuple):
    port: int  # on the loopback of the machine that has the browser
    socket: str | None = None
    ssh_command: str | None = None  # joins that port to the socket


class Entrance:
    """It keeps its place while the ways behind it come and go."""

    def __init__(self, link: Link) -> None:
        self.place: Place | None = None  # until there has been a way
        self.way: Multiplexer | None = None
        self._link = link
        self._has_way = asyncio.Event()
        self._visits: set[asyncio.Task[None]] = set()
        self._to_close = AsyncExitStack()

    async def open(self, way: Multiplexer, port: int) -> None:
        """Send connections this way. The first call chooses the place, which has the server's `port` if it can."""
        if not self.place:
            listen = self._listen_on_loopback if self._link.transport.remote else self._listen_privately
            try:
                self.place = await listen(port)
            except OSError as error:
                raise InputError(f"svigil cannot listen on this machine: {error.strerror}") from None
        self.way = way
        self._has_way.set()

    def hold(self) -> None:
        """Keep new connections waiting until there is a way again."""
        self.way = None
        self._has_way.clear()

    async def aclose(self) -> None:
        await self._to_close.aclose()
        for visit in self._visits:
            visit.cancel()
        await asyncio.gather(*self._visits, return_exceptions=True)

    async def _listen_on_loopback(self, port: int) -> Place:
        try:
            # Elsewhere than on Linux, reuse would take the port from a program that listens on every address.
            server = await asyncio.start_server(self._accept, LOOPBACK, port, reuse_address=sys.platform == "linux")
        except OSError:
            server = await asyncio.start_server(self._accept, LOOPBACK, 0)
        self._to_close.callback(server.close)
        return Place(server.sockets[0].getsockname()[1])

    async def _listen_privately(self, port: int) -> Place:
        host = await self._link.host()
        path = private_socket_path()
        self._to_close.push_async_callback((await ProcessPipe.start([*_REMOVE_WHEN_LEFT, path])).close)
        self._to_close.callback((await asyncio.start_unix_server(self._accept, path)).close)
        command = ["ssh", "-N", "-L", f"{LOOPBACK}:{port}:{path}", f"{host.user}@{host.hostname}"]
        return Place(port, path, shlex.join(command))

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._visits.add(visit := asyncio.create_task(self._admit(reader, writer)))
        visit.add_done_callback(self._visits.discard)
        visit.add_done_callback(lambda _: writer.close())

    async def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(HOLD_FOR):
                await self._has_way.wait()
        if self.way:
            await self.way.carry(reader, writer)
