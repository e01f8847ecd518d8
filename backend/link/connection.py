"""One running probe: requests go out numbered, and answers come back in any order."""

import asyncio
import itertools
import json
from collections.abc import AsyncGenerator
from contextlib import suppress
from importlib import resources
from typing import Any

from svigil.backend.errors import HostError, LinkError
from svigil.backend.link import probe
from svigil.backend.link.probe import wire
from svigil.backend.link.transport import Pipe

START_TIMEOUT = 60  # a login shell can be that slow
PING_EVERY = 10


def _probe_sources() -> bytes:
    files = (file for file in resources.files(probe).iterdir() if file.name.endswith(".py"))
    sources = {f"{probe.__name__}.{file.name[:-3]}": file.read_text("utf-8") for file in files}
    return f"{sources.pop(f'{probe.__name__}.loader')!a}\n{json.dumps(sources)}\n".encode()


class Connection:
    def __init__(self, pipe: Pipe) -> None:
        self.failure: LinkError | None = None
        self._pipe = pipe
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, asyncio.Queue[tuple[int, bytes] | LinkError]] = {}
        self._frames_heard = 0
        self._tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._keep_alive())]

    @classmethod
    async def start(cls, pipe: Pipe) -> "Connection":
        try:
            pipe.write(_probe_sources())
            async with asyncio.timeout(START_TIMEOUT):
                await pipe.readuntil(wire.GREETING)
        except (EOFError, OSError, asyncio.LimitOverrunError):
            said = (await pipe.close()).strip() or "no answer"
            raise LinkError(f"svigil's helper did not start on the login host: {said}") from None
        except asyncio.CancelledError:
            await pipe.close()
            raise
        return cls(pipe)

    async def request(self, kind: int, function: str, arguments: dict[str, Any]) -> AsyncGenerator[Any]:
        """A generator's items, or a plain function's one result. Leaving early ends the work on the host."""
        if self.failure:
            raise self.failure
        number = next(self._numbers)
        inbox = self._inboxes[number] = asyncio.Queue()
        self._send(number, kind, [function, arguments])
        reply_kind = wire.ITEM
        try:
            while reply_kind == wire.ITEM:
                if isinstance(reply := await inbox.get(), LinkError):
                    raise reply
                reply_kind, value = reply[0], wire.unpack(reply[1])
                if reply_kind == wire.ERROR:
                    raise HostError(value[0], errno=value[1])
                if reply_kind == wire.ITEM or value is not None:
                    yield value
        finally:
            del self._inboxes[number]
            if reply_kind == wire.ITEM:
                self._send(number, wire.CANCEL)

    async def close(self) -> None:
        self._fail(LinkError("The link was closed"))
        for task in self._tasks:
            task.cancel()
        await self._pipe.close()

    def _send(self, number: int, kind: int, value: Any = None) -> None:
        if not self.failure:
            with suppress(OSError):  # the listener sees the same break, and reports it
                self._pipe.write(wire.pack(number, kind, value))

    def _fail(self, failure: LinkError) -> None:
        self.failure = self.failure or failure
        for inbox in self._inboxes.values():
            inbox.put_nowait(self.failure)

    async def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, kind, size = wire.HEADER.unpack(await self._pipe.readexactly(wire.HEADER.size))
                body = await self._pipe.readexactly(size)
                self._frames_heard += 1
                if inbox := self._inboxes.get(number):
                    inbox.put_nowait((kind, body))
        self._fail(LinkError("The link to the login host dropped"))

    async def _keep_alive(self) -> None:
        missed = 0
        while missed < 2:
            heard = self._frames_heard
            self._send(0, wire.PING)
            await asyncio.sleep(PING_EVERY)
            missed = missed + 1 if heard == self._frames_heard else 0
        self._fail(LinkError("The login host stopped answering"))
