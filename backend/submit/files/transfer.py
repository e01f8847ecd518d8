"""Copies files to and from the cluster: by SFTP, or directly where svigil runs on the login host."""

from __future__ import annotations

import asyncio
import logging
import os
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, LinkError, SvigilError
from svigil.backend.probe.runtime.wire import raw

if TYPE_CHECKING:
    from asyncssh import SFTPClient

AT_ONCE = 8
BLOCK = 4 << 20
STALL = 60  # seconds without a byte
Copied = Callable[[int], None]
"""Is told how much of one file has been copied so far."""
Meter = Callable[[int, int], None]
"""Is told how many bytes have been copied, and of how many."""


class Item(NamedTuple):
    name: str  # relative to the job's folder
    size: int
    mode: int
    local: str = ""


class Carrier(Protocol):
    async def make_folder(self, path: str, mode: int = 0o777) -> None: ...
    async def send(self, local: str, remote: str, mode: int, copied: Copied) -> None: ...
    async def receive(self, remote: str, local: str, copied: Copied) -> None: ...


@asynccontextmanager
async def carrier_for(cluster: Cluster) -> AsyncIterator[Carrier]:
    """Open the way that files travel to this cluster. A transfer that fails inside it raises a SvigilError."""
    failures: tuple[type[Exception], ...] = (OSError,)
    try:
        if not cluster.link.transport.remote:
            yield _Direct()
            return
        # When a transfer fails, asyncssh abandons its other blocks, and asyncio would print a traceback for each.
        logging.getLogger("asyncio").setLevel(logging.CRITICAL)
        async with cluster.link.sftp(cluster.profile.staging.storage_host) as client:
            import asyncssh

            failures = (OSError, asyncssh.Error)
            yield _Sftp(client)
    except failures as error:
        raise _explained(error) from None


async def copy_all(items: Sequence[Item], copy: Callable[[Item, Copied], Awaitable[None]], meter: Meter) -> None:
    """Copy the items several at a time, since small files cost mostly round trips."""
    total = sum(item.size for item in items)
    done = 0
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            seen = 0

            def copied(count: int) -> None:
                nonlocal done, seen
                done = done + count - seen
                seen = count
                if not patience.expired():
                    patience.reschedule(asyncio.get_running_loop().time() + STALL)
                meter(min(done, total), total)

            try:
                await copy(item, copied)
            except Exception as error:
                error.add_note(item.name)
                raise
            copied(item.size)

    async with asyncio.timeout(STALL) as patience:
        workers = [asyncio.create_task(work()) for _ in range(AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers, timeout=5)


def _explained(error: Exception) -> SvigilError:
    what = next(iter(getattr(error, "__notes__", ())), "the files")
    if isinstance(error, TimeoutError):
        return LinkError(f"The transfer stood still for {STALL} s")
    reason = getattr(error, "strerror", None) or getattr(error, "reason", None) or str(error)
    if isinstance(error, ConnectionError) or "Connection" in type(error).__name__:
        return LinkError("The link dropped during the transfer")
    hint = "That is all that SFTP says of a full disk or quota." if reason == "Failure" else ""
    missing = isinstance(error, FileNotFoundError) or type(error).__name__ == "SFTPNoSuchFile"
    return HostError(f"Cannot copy {what}: {reason}", hint, errno=2 if missing else None)


class _Direct:
    async def make_folder(self, path: str, mode: int = 0o777) -> None:
        await asyncio.to_thread(os.makedirs, path, mode, exist_ok=True)

    async def send(self, local: str, remote: str, mode: int, copied: Copied) -> None:
        await self.receive(local, remote, copied)
        os.chmod(remote, mode)

    async def receive(self, remote: str, local: str, copied: Copied) -> None:
        with open(remote, "rb") as source, open(local, "wb") as target:  # noqa: ASYNC230
            while block := await asyncio.to_thread(source.read, BLOCK):
                await asyncio.to_thread(target.write, block)
                copied(target.tell())


class _Sftp:
    def __init__(self, client: SFTPClient) -> None:
        self._client = client

    async def make_folder(self, path: str, mode: int = 0o777) -> None:
        from asyncssh import SFTPAttrs, SFTPNoSuchFile

        async with asyncio.timeout(STALL):
            try:
                await self._client.mkdir(raw(path), SFTPAttrs(permissions=mode))
            except SFTPNoSuchFile:
                await self._client.makedirs(raw(posixpath.dirname(path)), exist_ok=True)
                await self._client.mkdir(raw(path), SFTPAttrs(permissions=mode))

    async def send(self, local: str, remote: str, mode: int, copied: Copied) -> None:
        await self._client.put(
            raw(local), raw(remote), follow_symlinks=True, sparse=False, progress_handler=_to(copied)
        )
        await self._client.chmod(raw(remote), mode)

    async def receive(self, remote: str, local: str, copied: Copied) -> None:
        await self._client.get(
            raw(remote), raw(local), follow_symlinks=True, sparse=False, progress_handler=_to(copied)
        )


def _to(copied: Copied) -> Callable[[bytes, bytes, int, int], None]:
    return lambda _source, _target, count, _total: copied(count)
