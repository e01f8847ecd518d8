"""Joins the connections that arrive on a step's input to one port of this node. It opens no port of its own."""

import asyncio
import os
import sys
from typing import Optional

from svigil.backend.probe.node import runner
from svigil.backend.probe.node.listeners import listeners
from svigil.backend.probe.runtime.multiplexer import Ends, Multiplexer

# The lines in which it tells of the port, at first and at each change.
LISTENING = "svigil-port listening"
CLOSED = "svigil-port closed"
FOREIGN = "svigil-port foreign"  # another user listens there, and must not be sent the token
LOOK_EVERY = 0.5  # seconds, while the user's server is not there
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Relay:
    def __init__(self, port: int) -> None:
        self._port = port
        self._state = ""
        self._multiplexer = Multiplexer(_print, self._connect)
        self._unfinished = ""
        self._is_left = asyncio.Event()

    async def run(self) -> None:
        """Return when the input closes."""
        asyncio.get_event_loop().add_reader(0, self._read)
        watching = asyncio.ensure_future(self._await_server())
        await self._is_left.wait()
        watching.cancel()

    def _read(self) -> None:
        piece = os.read(0, 1 << 16)
        if not piece:
            self._is_left.set()
        *lines, self._unfinished = (self._unfinished + piece.decode()).split("\n")
        for line in lines:
            self._multiplexer.receive(line)

    async def _await_server(self) -> None:
        while True:
            if self._state != LISTENING:
                self._find_server()
            await asyncio.sleep(LOOK_EVERY)

    async def _connect(self) -> Ends:
        address = self._find_server()
        if not address:
            raise ConnectionRefusedError
        return await asyncio.open_connection(address, self._port)

    def _find_server(self) -> Optional[str]:
        """Return the address on which the user listens. The kernel knows it, so no log has to be believed."""
        found = [each for each in listeners() if each.port == self._port]
        address = next((_LOOPBACK.get(own.address, own.address) for own in found if own.user == os.getuid()), None)
        state = LISTENING if address else FOREIGN if found else CLOSED
        if state != self._state:
            self._state = state
            _print(state + "\n")
        return address


def main() -> None:
    """The port is on the next line of the input, and nothing follows it until the relay has spoken."""
    port = int(sys.stdin.buffer.readline())
    runner.give_way()

    async def relay() -> None:
        await Relay(port).run()

    asyncio.new_event_loop().run_until_complete(relay())
    os._exit(0)  # the kernel closes the connections that are left


def _print(line: str) -> None:
    sys.stdout.write(line)
    sys.stdout.flush()
