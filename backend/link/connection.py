"""One running probe: requests go out numbered, and answers come back in any order."""

import asyncio
import itertools
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from svigil.backend import clock
from svigil.backend.errors import HostError, LinkError
from svigil.backend.link.pipe import CHUNK, Pipe
from svigil.backend.probe.runtime import wire

PING_EVERY = 10.0
PATIENCE = 15.0  # for the answer to a ping
NAP = 2.0
FED_AHEAD = 16  # values; more could fill a worker's channel, and the probe would stand still
FED_AT_ONCE = 8000  # characters of base64 in one value, for the same reason


class Connection:
    """It ends, and closes its pipe, when that breaks, when the host falls silent, or when `lapsed` returns."""

    def __init__(self, pipe: Pipe, lapsed: Callable[[], Awaitable[LinkError]]) -> None:
        self.failure: LinkError | None = None
        self._pipe = pipe
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, asyncio.Queue[tuple[int, bytes] | Exception]] = {}
        self._heard = asyncio.Event()
        self._failed = asyncio.Event()
        self._life = asyncio.create_task(self._live(lapsed))

    async def request(
        self, kind: int, function: str, arguments: dict[str, Any], feed: AsyncIterator[Any] | None = None
    ) -> AsyncGenerator[Any]:
        """A generator's items, or a plain function's one result. Leaving early ends the work on the host.

        What `feed` gives is sent to the function as it runs, and what it raises is raised here.
        """
        if self.failure:
            raise self.failure.with_traceback(None)
        number = next(self._numbers)
        self._send(number, kind, [function, arguments])
        inbox = self._inboxes[number] = asyncio.Queue()
        reply_kind = wire.ITEM
        room = asyncio.Semaphore(FED_AHEAD)
        feeding = feed and asyncio.create_task(self._feed(number, feed, room))
        try:
            while reply_kind == wire.ITEM:
                if isinstance(reply := await inbox.get(), Exception):
                    raise reply
                reply_kind = reply[0]
                value = self._unpack(reply[1])
                if reply_kind == wire.ERROR:
                    raise HostError(value[0], errno=value[1])
                if feeding and value == wire.TAKEN:
                    room.release()
                elif reply_kind == wire.ITEM or value is not None:
                    yield value
        finally:
            del self._inboxes[number]
            if reply_kind == wire.ITEM:
                self._send(number, wire.CANCEL)
            if feeding:
                feeding.cancel()
                await asyncio.wait([feeding])

    async def check(self) -> None:
        """Raise LinkError unless the probe answers."""
        self._heard.clear()
        self._send(0, wire.PING)
        for _ in range(3):  # in parts, or a process that was suspended meanwhile would blame the host
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE / 3):
                    if not self.failure:
                        await self._heard.wait()
                    break
        else:
            self._fail(LinkError("The login host stopped answering"))
        if self.failure:
            raise self.failure

    async def close(self) -> None:
        self._fail(LinkError("The link was closed"))
        await asyncio.wait([self._life])

    async def _feed(self, number: int, feed: AsyncIterator[Any], room: asyncio.Semaphore) -> None:
        inbox = self._inboxes[number]
        try:
            async for value in feed:
                await room.acquire()
                self._send(number, wire.FEED, value)
        except Exception as error:
            inbox.put_nowait(error)

    def _send(self, number: int, kind: int, value: Any = None) -> None:
        if not self.failure:
            self._pipe.write(wire.pack(number, kind, value))

    def _unpack(self, body: bytes) -> Any:
        try:
            return wire.unpack(body)
        except (ValueError, zlib.error):
            raise self._fail(_garbled()) from None

    def _fail(self, failure: LinkError) -> LinkError:
        self.failure = self.failure or failure
        self._failed.set()
        self._heard.set()
        for inbox in self._inboxes.values():
            inbox.put_nowait(self.failure)
        return self.failure

    async def _live(self, lapsed: Callable[[], Awaitable[LinkError]]) -> None:
        async def end_after(duty: Callable[[], Awaitable[LinkError]]) -> None:
            self._fail(await duty())

        duties = [asyncio.create_task(end_after(duty)) for duty in (self._listen, self._keep_alive, lapsed)]
        try:
            await self._failed.wait()
        finally:  # also when the event loop is winding down
            self._fail(LinkError("The link was closed"))
            try:
                await self._pipe.close()
            finally:
                for duty in duties:
                    duty.cancel()

    async def _listen(self) -> LinkError:
        data = bytearray()
        while piece := await self._pipe.read(CHUNK):
            self._heard.set()
            data += piece
            while len(data) >= wire.HEADER.size and not self.failure:
                number, kind, size = wire.HEADER.unpack_from(data)
                if kind not in (wire.ITEM, wire.RESULT, wire.ERROR):
                    self._fail(_garbled())
                if len(data) < (end := wire.HEADER.size + size):
                    break
                if inbox := self._inboxes.get(number):
                    inbox.put_nowait((kind, bytes(data[wire.HEADER.size : end])))
                del data[:end]
        return LinkError("The link to the login host dropped")

    async def _keep_alive(self) -> LinkError:
        await self._heard.wait()  # the probe answers nothing until it is set up
        try:
            while True:
                # By the wall clock, which runs on while a laptop sleeps: the link is checked as soon as it wakes.
                since = clock.now()
                while 0 <= clock.now() - since < PING_EVERY:  # noqa: ASYNC110
                    await asyncio.sleep(min(NAP, PING_EVERY))
                await self.check()
        except LinkError as failure:
            return failure


def _garbled() -> LinkError:
    return LinkError(
        "Something else on the login host is printing into svigil's link",
        "Look in your shell's start-up files for a command that runs in the background.",
    )
