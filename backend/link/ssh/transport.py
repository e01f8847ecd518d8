"""Reaches an ssh alias by whichever client suits its config, and says why when that fails."""

from __future__ import annotations

import asyncio
import importlib
import logging
import os
import time
import warnings
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from svigil.backend import clock
from svigil.backend.config import Profile
from svigil.backend.errors import LinkError
from svigil.backend.link.pipe import Pipe
from svigil.backend.link.ssh.aliases import SshConfig
from svigil.backend.link.ssh.attempt import LoginAttempt
from svigil.backend.link.ssh.choice import needs_openssh
from svigil.backend.link.ssh.hops import Hop, route_to
from svigil.backend.link.ssh.openssh import OpenSsh
from svigil.backend.link.ssh.trust import certificate_expiry
from svigil.backend.link.transport import Prompter, RefusedError, Transport, UnansweredError

if TYPE_CHECKING:
    from asyncssh import SFTPClient

    from svigil.backend.link.ssh.builtin import AsyncSsh

log = logging.getLogger(__name__)
CERTIFICATE_CHECK = 2  # seconds between looks at its file


class SshTransport(Transport):
    remote = True

    def __init__(self, alias: str, profile: Profile, prompter: Prompter | None) -> None:
        self._alias = alias
        self._profile = profile
        self._prompter = prompter
        self._config = SshConfig(profile.ssh_config)
        self._hops: list[Hop] = []
        self._client: AsyncSsh | OpenSsh | None = None
        self._asyncssh: AsyncSsh | None = None
        self._openssh_did_better: bool | None = None  # None: they have not been compared

    async def open(self) -> Pipe:
        self._config = SshConfig(self._profile.ssh_config)
        self._hops = await route_to(self._alias, self._profile.ssh_config)
        self.expires_at = await certificate_expiry(self._hops)
        if self._profile.end_with_certificate and (expired := self._expired()):
            raise expired
        attempt = LoginAttempt(self._prompter)
        with self._explained(self._alias, attempt):
            pipe = await self._start_probe(attempt)
        if self._expired() and not self._profile.end_with_certificate:
            self.expires_at = None  # something else let us in
        return pipe

    def credentials(self) -> object:
        files = [
            file for hop in self._hops for file in (*hop.key_files, *hop.certificate_files, *hop.known_hosts_files)
        ]
        masters = [Path(path) for hop in self._hops if (path := hop.get("controlpath"))]
        return [_stamp(file) for file in (*self._config.files, *files, *masters)]

    async def lapsed(self) -> LinkError:
        seen = self.credentials()
        while self.expires_at:
            if seen != (seen := self.credentials()):
                with suppress(LinkError):  # a file that is being renewed may be missing or empty for a moment
                    self.expires_at = await certificate_expiry(self._hops) or self.expires_at
            if self._profile.end_with_certificate and (expired := self._expired()):
                return expired
            await asyncio.sleep(CERTIFICATE_CHECK)
        return await super().lapsed()

    @asynccontextmanager
    async def sftp(self, alias: str | None) -> AsyncIterator[SFTPClient]:
        await _import_asyncssh()
        attempt = LoginAttempt(self._prompter)
        if alias in (None, self._alias) and self._client:
            alias = self._alias
            hops = self._hops
            client = self._client
        else:
            hops = await route_to(alias := alias or self._alias, self._profile.ssh_config)
            client, _ = await self._choose(hops)
        async with AsyncExitStack() as stack:
            with self._explained(alias, attempt):
                files = await stack.enter_async_context(client.sftp(alias, hops, attempt))
            yield files

    @cached_property
    def _openssh(self) -> OpenSsh:
        return OpenSsh(self._profile)

    async def _choose(self, hops: Sequence[Hop]) -> tuple[AsyncSsh | OpenSsh, str | None]:
        """The client, and the reason if it is not the usual one."""
        if self._profile.transport == "ssh":
            return self._openssh, "the profile says so"
        if self._openssh_did_better:
            return self._openssh, "asyncssh could not log in"
        if reason := await needs_openssh(hops, self._config):
            return self._openssh, reason
        await _import_asyncssh()
        from svigil.backend.link.ssh.builtin import AsyncSsh

        self._asyncssh = self._asyncssh or AsyncSsh(self._profile)
        return self._asyncssh, None

    async def _start_probe(self, attempt: LoginAttempt) -> Pipe:
        self._client, reason = await self._choose(self._hops)
        jumps = "".join(f" through {hop.alias}" for hop in self._hops[:-1])
        self.description = f"{self._alias}{jumps}, by {self._client.name}{f' ({reason})' if reason else ''}"
        try:
            return await self._client.start_probe(self._alias, self._hops, attempt)
        except RefusedError as refusal:
            bothered_user = attempt.asked or isinstance(refusal, UnansweredError)
            if reason or bothered_user or self._expired() or self._openssh_did_better is not None:
                raise
            log.info("asyncssh: %s", refusal)
        # Once, ssh gets a try of its own: it knows more ways to log in than its config tells.
        self._openssh_did_better = True
        attempt.unanswered = None
        try:
            return await self._start_probe(attempt)
        except BaseException:
            self._openssh_did_better = False
            raise

    @contextmanager
    def _explained(self, alias: str, attempt: LoginAttempt) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LinkError(f"Cannot start ssh: {error}") from None
        except LinkError as error:
            question = (attempt.unanswered or "").strip().splitlines()
            if (question or isinstance(error, RefusedError)) and (expired := self._expired()):
                said = "" if question else f" ({error.message})"
                error = RefusedError(expired.message + said, expired.hint)
            elif question and attempt.asked:
                error = LinkError(f"The login to {alias} got no answer to its question")
            elif question:
                error = RefusedError(
                    f"The login to {alias} has a question, and there is no terminal to ask on: {_gist(question)}",
                    f"Answer it in `ssh {alias}`. For a password or passphrase, use an agent or a ControlMaster.",
                )
            kind = UnansweredError if attempt.asked else type(error)
            raise kind(error.message, error.hint or f"Check that `ssh {alias}` works.") from None

    def _expired(self) -> RefusedError | None:
        if not self.expires_at or clock.now() < self.expires_at:
            return None
        when = time.strftime("%H:%M on %d %b", time.localtime(self.expires_at))
        renew = self._profile.renew
        return RefusedError(f"Your ssh certificate expired at {when}", f"Run `{renew}`." if renew else "Renew it.")


async def _import_asyncssh() -> None:
    warnings.filterwarnings("ignore", module="asyncssh")  # about old ciphers, and they would land on the screen
    await asyncio.to_thread(importlib.import_module, "asyncssh")


def _gist(question: list[str]) -> str:
    return next((line for line in question if "fingerprint is" in line), question[-1]).rstrip(": ")


def _stamp(file: Path) -> object:
    with suppress(OSError):
        status = os.stat(file)
        return status.st_mtime_ns, status.st_size, status.st_ino
    return None
