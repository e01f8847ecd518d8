"""Carries many connections over one stream of lines. The same class works at each end of a step.

It uses lines because srun passes a step's output on by the line, and because other programs may print there too.
"""

import asyncio
import base64
import itertools
import socket
import struct
from contextlib import suppress
from typing import Awaitable, Callable, Dict, Optional, Tuple

PREFIX = "svigil-relay "
PIECE = 1 << 14  # bytes
WINDOW = 16  # pieces; whatever else uses the link may have to wait behind so many

# What a line says about the connection whose number it has.
OPEN = "open"
DATA = "data"
ARRIVED = "arrived"  # a piece has left the link, so any connection may send another
WRITTEN = "written"  # a piece has been passed on, so its own connection may send another
END = "end"  # no more data comes this way
CLOSE = "close"
_SENT = "sent"  # this end tells itself that it has sent END

Ends = Tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Connection:
    def __init__(self) -> None:
        self.inbox: "asyncio.Queue[Tuple[str, bytes]]" = asyncio.Queue()
        self.room = asyncio.Semaphore(WINDOW)


class Multiplexer:
    """One window for all connections keeps the link free. One for each keeps a slow reader from stopping the rest."""

    def __init__(self, send: Callable[[str], object], connect: Optional[Callable[[], Awaitable[Ends]]] = None) -> None:
        """`send` takes a line for the other end. `connect` makes a connection that the other end has asked for."""
        self._send_line = send
        self._connect = connect
        self._numbers = itertools.count(1)
        self._connections: Dict[int, _Connection] = {}
        self._answering: Dict[int, "asyncio.Future[None]"] = {}  # the event loop holds its tasks only weakly
        self._room = asyncio.Semaphore(WINDOW)

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Join a connection to a new one at the other end, and return when it is over."""
        number = next(self._numbers)
        self._connections[number] = _Connection()
        self._send(number, OPEN)
        await self._exchange(number, reader, writer)

    def receive(self, line: str) -> None:
        """Take a line that the other end has sent. Raise ValueError if it was damaged on its way."""
        digits, kind, text = line[len(PREFIX) :].split(" ")
        number = int(digits)
        data = base64.b64decode(text, validate=True)
        connection = self._connections.get(number)
        if kind == DATA:
            self._send(number, ARRIVED)
        if kind == ARRIVED:
            self._room.release()
        elif kind == OPEN and self._connect:
            self._connections[number] = _Connection()
            self._answering[number] = asyncio.ensure_future(self._answer(number, self._connect))
        elif connection and kind == WRITTEN:
            connection.room.release()
        elif connection:
            connection.inbox.put_nowait((kind, data))

    def close(self) -> None:
        """Break off every connection, since the other end is gone."""
        for connection in self._connections.values():
            connection.inbox.put_nowait((CLOSE, b""))

    async def _answer(self, number: int, connect: Callable[[], Awaitable[Ends]]) -> None:
        try:
            reader, writer = await connect()
        except OSError:
            self._forget(number)
        else:
            await self._exchange(number, reader, writer)
        finally:
            del self._answering[number]

    async def _exchange(self, number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = self._connections[number]
        sending = asyncio.ensure_future(self._send_all(number, connection, reader))
        awaited = {END, _SENT}
        try:
            while awaited:
                kind, data = await connection.inbox.get()
                if kind == CLOSE:
                    break
                if kind == DATA:
                    writer.write(data)
                    await writer.drain()
                    self._send(number, WRITTEN)
                elif kind == END:
                    writer.write_eof()
                awaited.discard(kind)
        except OSError:  # its peer has gone
            pass
        finally:
            sending.cancel()
            self._forget(number)
            if END in awaited:
                _reset(writer)
            writer.close()

    async def _send_all(self, number: int, connection: _Connection, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                await connection.room.acquire()
                data = await reader.read(PIECE)
                if not data:
                    break
                await self._room.acquire()
                self._send(number, DATA, data)
        except OSError:
            connection.inbox.put_nowait((CLOSE, b""))
        else:
            self._send(number, END)
            connection.inbox.put_nowait((_SENT, b""))

    def _forget(self, number: int) -> None:
        del self._connections[number]
        self._send(number, CLOSE)

    def _send(self, number: int, kind: str, data: bytes = b"") -> None:
        self._send_line("{}{} {} {}\n".format(PREFIX, number, kind, base64.b64encode(data).decode()))


def _reset(writer: asyncio.StreamWriter) -> None:
    """End a connection with an error, so that its peer does not take half an answer for the whole."""
    with suppress(OSError):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()
