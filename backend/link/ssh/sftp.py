"""asyncssh's SFTP client on the input and output of `ssh -s HOST sftp`, so that both transports offer the same one."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import asyncssh
from asyncssh.logging import logger
from asyncssh.sftp import start_sftp_client

from svigil.backend.link.pipe import ProcessPipe


class _Channel:
    """The little that the client uses of a connection, a channel and its two streams."""

    logger = logger

    def __init__(self, pipe: ProcessPipe) -> None:
        self.channel = self
        self.readexactly = pipe.stdout.readexactly
        self.write = pipe.write
        self.is_closing = pipe.stdin.is_closing
        self.close = self.write_eof = pipe.stdin.close
        self.wait_closed = pipe.stdin.wait_closed

    def create_task(self, listening: Coroutine[Any, Any, None], _: object) -> None:
        self._listening = asyncio.create_task(listening)

    def get_extra_info(self, _: str, default: object = None) -> object:
        return "OpenSSH"  # the server's version, from which it learns the order of a symlink's arguments


async def client_on(pipe: ProcessPipe) -> asyncssh.SFTPClient | None:
    """None if ssh ended first."""
    channel: Any = _Channel(pipe)
    loop = asyncio.get_running_loop()
    try:
        return await start_sftp_client(channel, loop, "replace", channel, channel, "utf-8", "surrogateescape", 3)
    except asyncssh.Error:
        return None
