"""The connection made by asyncssh."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import asyncssh

from svigil.backend.config import Profile
from svigil.backend.errors import LinkError
from svigil.backend.link.pipe import CHUNK, CLOSE_TIMEOUT, LAST_WORDS, START_TIMEOUT, EndedError, Pipe
from svigil.backend.link.ssh import launch
from svigil.backend.link.ssh.attempt import LoginAttempt
from svigil.backend.link.ssh.hops import Hop
from svigil.backend.link.ssh.keys import Keyring
from svigil.backend.link.ssh.login import log_in

Chain = list[tuple[Hop, asyncssh.SSHClientConnection]]


class AsyncSsh:
    name = "asyncssh"

    def __init__(self, profile: Profile) -> None:
        self._python = profile.python
        self._keyring = Keyring()
        self._chain: Chain = []  # to the login host

    async def start_probe(self, alias: str, hops: Sequence[Hop], attempt: LoginAttempt) -> Pipe:
        self._chain = chain = await self._extend([], hops, attempt)
        target, connection = chain[-1]
        try:
            async with attempt.within(START_TIMEOUT, alias):
                process: asyncssh.SSHClientProcess[bytes] = await connection.create_process(
                    launch.COMMAND,
                    encoding=None,
                    env=target.settings.get("setenv", []),
                    send_env=target.settings.get("sendenv", []),
                )
                return await _ChannelPipe(process, chain).load_probe(launch.script(self._python))
        except BaseException as error:
            _drop(chain)
            if isinstance(error, (EndedError, asyncssh.Error, OSError)):
                raise launch.failure(alias, self._python, str(error)) from None
            raise

    @asynccontextmanager
    async def sftp(self, alias: str, hops: Sequence[Hop], attempt: LoginAttempt) -> AsyncIterator[asyncssh.SFTPClient]:
        """The logins that this route shares with the login host's are not made again."""
        shared: Chain = []
        for hop, (ours, connection) in zip(hops, self._chain, strict=False):
            if hop.address != ours.address or connection.is_closed():
                break
            shared.append((ours, connection))
        added = await self._extend(shared, hops[len(shared) :], attempt)
        try:
            try:
                async with attempt.within(START_TIMEOUT, alias):
                    client = await (shared + added)[-1][1].start_sftp_client(path_errors="surrogateescape")
            except (asyncssh.Error, OSError) as error:
                raise LinkError(f"SFTP did not start on {alias}: {error}") from None
            try:
                yield client
            finally:
                client.exit()
        finally:
            _drop(added)

    async def _extend(self, chain: Chain, hops: Sequence[Hop], attempt: LoginAttempt) -> Chain:
        added: Chain = []
        try:
            for hop in hops:
                tunnel = (chain + added)[-1][1] if chain or added else None
                added.append((hop, await log_in(hop, tunnel, self._keyring, attempt)))
        except BaseException:
            _drop(added)
            raise
        return added


class _ChannelPipe(Pipe):
    def __init__(self, process: asyncssh.SSHClientProcess[bytes], chain: Chain) -> None:
        self._process = process
        self._chain = chain
        self._said = b""
        self._hearing = asyncio.create_task(self._hear())

    async def read(self, most: int) -> bytes:
        with suppress(asyncssh.Error, OSError):
            return await self._process.stdout.read(most)
        return b""

    def write(self, data: bytes) -> None:
        with suppress(asyncssh.Error, OSError):
            self._process.stdin.write(data)

    async def close(self, *, at_once: bool = False) -> str:
        try:
            with suppress(asyncssh.Error, OSError):
                self._process.stdin.write_eof()
            await asyncio.wait([self._hearing], timeout=0 if at_once else CLOSE_TIMEOUT)
        finally:
            self._hearing.cancel()
            _drop(self._chain)
        await asyncio.sleep(0)  # in which the sockets close
        return self._said.decode(errors="replace")

    async def _hear(self) -> None:
        try:
            while piece := await self._process.stderr.read(CHUNK):
                self._said = (self._said + piece)[-LAST_WORDS:]
        except (asyncssh.Error, OSError) as error:
            self._said += f"\n{error}".encode()


def _drop(chain: Chain) -> None:
    for _, connection in reversed(chain):
        connection.close()
