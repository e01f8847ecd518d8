"""The connection made by the system's `ssh`, for what only that can do."""

from __future__ import annotations

import asyncio
import json
import os
import re
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from svigil.backend.config import Profile
from svigil.backend.errors import LinkError
from svigil.backend.link.pipe import START_TIMEOUT, EndedError, Pipe, ProcessPipe
from svigil.backend.link.sockets import private_socket_path
from svigil.backend.link.ssh import launch
from svigil.backend.link.ssh.attempt import LoginAttempt
from svigil.backend.link.ssh.hops import Hop, ssh_command
from svigil.backend.link.ssh.tools import consult, last_words
from svigil.backend.link.ssh.trust import changed_key
from svigil.backend.link.transport import RefusedError

if TYPE_CHECKING:
    from asyncssh import SFTPClient

SSH_FAILED = 255
# What an alias may have for a person's sessions, and would break this one. Old versions lack some of them.
OVERRIDES = {
    "remotecommand": "none",
    "clearallforwardings": "yes",
    "permitlocalcommand": "no",
    "stdinnull": "no",
    "forkafterauthentication": "no",
    "serveraliveinterval": "15",
    "loglevel": "INFO",
}


class OpenSsh:
    name = "the system's ssh"

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._socket = ""  # of our own master

    async def start_probe(self, alias: str, hops: Sequence[Hop], attempt: LoginAttempt) -> Pipe:
        self._socket = private_socket_path()
        argv = [*await self._command(alias, hops[-1], "yes"), "--", alias, launch.COMMAND]
        async with self._asking(attempt) as env, attempt.within(START_TIMEOUT, alias):
            pipe = await ProcessPipe.start(argv, env)
            try:
                return await pipe.load_probe(launch.script(self._profile.python))
            except EndedError as ended:
                if pipe.status == SSH_FAILED:
                    raise _failure(str(ended)) from None
                raise launch.failure(alias, self._profile.python, str(ended)) from None

    @asynccontextmanager
    async def sftp(self, alias: str, hops: Sequence[Hop], attempt: LoginAttempt) -> AsyncIterator[SFTPClient]:
        from svigil.backend.link.ssh.sftp import client_on

        master = "no" if alias == self._profile.host else None
        argv = [*await self._command(alias, hops[-1], master), "-s", "--", alias, "sftp"]
        async with self._asking(attempt) as env:
            pipe = await ProcessPipe.start(argv, env)
            try:
                async with attempt.within(START_TIMEOUT, alias):
                    client = await client_on(pipe)
                if not client:
                    raise _failure(await pipe.close())
                yield client
            finally:
                await pipe.close()

    async def _command(self, alias: str, target: Hop, own_master: str | None) -> list[str]:
        ssh = ssh_command(self._profile.ssh_config)
        options = {key: value for key, value in OVERRIDES.items() if key in target.settings}
        if not (target.get("proxyjump") or target.get("proxycommand") or target.get("connecttimeout")):
            options["connecttimeout"] = "20"  # behind a proxy it would run out while the user types
        # A master that persists is the user's wish. Any other of theirs is used but never made, since their other
        # sessions would end with svigil. One of our own spares a second login for files.
        if target.get("controlpath") and (await consult(*ssh, "-O", "check", "--", alias))[0] == 0:
            options["controlmaster"] = "no"
        elif self._profile.end_with_certificate or not all(map(target.get, ("controlmaster", "controlpersist"))):
            path = self._socket if own_master else "none"
            options |= {"controlmaster": own_master or "no", "controlpath": path, "controlpersist": "no"}
        return [*ssh, "-T", "-x", "-a", *(f"-o{key}={value}" for key, value in options.items())]

    @asynccontextmanager
    async def _asking(self, attempt: LoginAttempt) -> AsyncIterator[dict[str, str]]:
        """The environment in which ssh, and any ssh that it starts, puts its questions to `attempt`."""

        async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            try:
                with suppress(ValueError, OSError):
                    answering = asyncio.create_task(reply(writer, *json.loads(await reader.readline())))
                    try:
                        await reader.read()  # ssh withdraws a question by ending the asker
                    finally:
                        answering.cancel()
            finally:
                writer.close()

        async def reply(writer: asyncio.StreamWriter, question: str, kind: str | None) -> None:
            if kind == "none":  # "touch your security key": only shown
                if attempt.prompter:
                    await attempt.prompter(question, False)
                return
            secret = kind != "confirm" and not re.search(r"yes/no|'yes'", question)
            if (answer := await attempt.ask(question, secret)) is not None:
                writer.write(f"{answer}\n".encode(errors="surrogateescape"))
            writer.close()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            relays.append(asyncio.create_task(relay(reader, writer)))

        relays: list[asyncio.Task[None]] = []
        path = private_socket_path()
        server = await asyncio.start_unix_server(accept, path)
        try:
            yield {
                "DISPLAY": ":0",  # before 8.4, ssh asks only if this is set
                **os.environ,
                "SSH_ASKPASS": str(Path(__file__).with_name("askpass")),
                "SSH_ASKPASS_REQUIRE": "force",
                "SVIGIL_ASKPASS": path,
                "SVIGIL_PYTHON": sys.executable,
            }
        finally:
            server.close()
            for task in relays:
                task.cancel()
            with suppress(OSError):
                os.unlink(path)


def _failure(said: str) -> LinkError:
    """ssh's own words. A jump host's come first, and are followed by noise about the closed tunnel."""
    if changed := re.search(r"Host key for (\S+) has changed", said):
        return changed_key(changed[1])
    refusal = r"^.*(Permission denied \(|Too many authentication failures|host key is known|Unable to negotiate).*"
    if refused := re.search(refusal, said, re.MULTILINE) or re.search("Host key verification failed", said):
        return RefusedError(f"ssh: {last_words(refused[0])}")
    told = re.sub(r"(?m)^(kex_exchange_identification: Connection closed|Connection closed by UNKNOWN).*", "", said)
    return LinkError(
        f"ssh: {(last_words(told) or last_words(said)).removeprefix('ssh: ') or 'it ended without a word'}"
    )
