"""The keys that ssh would offer to a hop, in its order."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import asyncssh

from svigil.backend.link.ssh.attempt import LoginAttempt
from svigil.backend.link.ssh.hops import Hop

Signer = Callable[[bytes, bytes], Awaitable[bytes]]
AGENT_TIMEOUT = 5
UNREADABLE = (OSError, ValueError, asyncssh.KeyImportError, asyncssh.KeyEncryptionError)


class Keyring:
    """A key that the user has unlocked stays so in memory, and the link can come back unattended."""

    def __init__(self) -> None:
        self._unlocked: dict[bytes, asyncssh.SSHKey] = {}

    async def offers(
        self, hop: Hop, agent: asyncssh.SSHAgentClient | None, attempt: LoginAttempt
    ) -> list[asyncssh.SSHKeyPair]:
        files: dict[bytes, tuple[asyncssh.SSHKey, Path]] = {}
        for path in sorted(hop.key_files, key=lambda path: not os.path.exists(path)):  # some have only their .pub
            if key := _public_key(path):
                files.setdefault(key.public_data, (key, path))
        held = await _agent_keys(agent)
        certificates = []
        for path in hop.certificate_files:
            with suppress(*UNREADABLE):
                certificates.append(asyncssh.read_certificate(path))

        def offer(key: asyncssh.SSHKey, certificate: asyncssh.SSHCertificate | None) -> asyncssh.SSHKeyPair:
            async def sign(data: bytes, algorithm: bytes) -> bytes:
                if agent and any(pair.public_data == key.public_data for pair in held):
                    flags = {b"rsa-sha2-256": 2, b"rsa-sha2-512": 4}.get(algorithm, 0)
                    return await agent.sign(key.public_data, data, flags)
                return (await self._private_key(*files[key.public_data], attempt)).sign(data, algorithm)

            return _Offer(key, certificate, sign)

        usable = {*files, *(pair.public_data for pair in held)}
        offers = [offer(cert.key, cert) for cert in certificates if cert.key.public_data in usable]
        offers += [pair for pair in held if pair.public_data in files]
        offers += [pair for pair in held if pair.public_data not in files and not hop.get("identitiesonly")]
        taken = {pair.public_data for pair in offers}
        return offers + [offer(key, None) for data, (key, _) in files.items() if data not in taken]

    async def _private_key(self, public: asyncssh.SSHKey, path: Path, attempt: LoginAttempt) -> asyncssh.SSHKey:
        """Raises ValueError, which makes asyncssh go on to the next key."""
        if key := self._unlocked.get(public.public_data):
            return key
        try:
            return asyncssh.read_private_key(path)
        except UNREADABLE as error:
            tries = 3 if "passphrase" in str(error).lower() else 0
        for again in range(tries):
            question = f"{'Wrong passphrase. ' if again else ''}Enter passphrase for key '{path}': "
            if not (passphrase := await attempt.ask(question, True)):
                break
            with suppress(*UNREADABLE):
                key = await asyncio.to_thread(asyncssh.read_private_key, path, passphrase)
                return self._unlocked.setdefault(public.public_data, key)
        raise ValueError(f"cannot use {path}")


class _Offer(asyncssh.SSHKeyPair):
    """Its private half is wanted only once the server has accepted the public one."""

    def __init__(self, key: asyncssh.SSHKey, certificate: asyncssh.SSHCertificate | None, sign: Signer) -> None:
        algorithms = key.sig_algorithms
        super().__init__(key.algorithm, key.algorithm, algorithms, algorithms, key.public_data, None, certificate)
        self._sign = sign

    async def sign_async(self, data: bytes) -> bytes:
        return await self._sign(data, self.sig_algorithm)


def _public_key(path: Path) -> asyncssh.SSHKey | None:
    for name in (path, f"{path}.pub"):
        with suppress(*UNREADABLE):
            return asyncssh.read_public_key(name)
    return None


async def _agent_keys(agent: asyncssh.SSHAgentClient | None) -> list[asyncssh.SSHKeyPair]:
    with suppress(OSError, ValueError):
        async with asyncio.timeout(AGENT_TIMEOUT):
            return list(await agent.get_keys()) if agent else []
    return []
