"""Logs in to one hop with asyncssh, as ssh would."""

import os
import re
import socket
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import asyncssh

from svigil.backend.errors import LinkError
from svigil.backend.link.ssh.attempt import LoginAttempt
from svigil.backend.link.ssh.hops import Hop
from svigil.backend.link.ssh.keys import UNREADABLE, Keyring
from svigil.backend.link.ssh.trust import changed_key, known_keys
from svigil.backend.link.transport import RefusedError

CONNECT_TIMEOUT = 20
METHODS = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}


class _Client(asyncssh.SSHClient):
    def __init__(self, hop: Hop, keys: list[asyncssh.SSHKeyPair], attempt: LoginAttempt) -> None:
        self._keys = keys
        self._attempt = attempt
        self._who = f"{hop.get('user')}@{hop.alias}"
        self._most_tries = 0 if hop.get("batchmode") else int(hop.get("numberofpasswordprompts") or 3)
        self._tries: Counter[str] = Counter()
        self._last_question = self._news = ""

    def public_key_auth_requested(self) -> list[asyncssh.SSHKeyPair]:
        keys = self._keys
        self._keys = []
        return keys

    async def password_auth_requested(self) -> str | None:
        return await self._ask(f"{self._who}'s password: ", True) if self._may_try("password") else None

    def kbdint_auth_requested(self) -> str | None:
        in_vain = self._tries["challenge"] and not self._last_question  # the server offers it, but asks nothing
        if in_vain or not self._may_try("challenge"):
            return None
        self._attempt.await_approval()
        return ""

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        self._news += "".join(f"{text.strip()}\n" for text in (name, instructions) if text.strip())
        answers = []
        for prompt, echo in prompts:
            if (answer := await self._ask(f"({self._who}) {prompt}", not echo)) is None:
                return None
            answers.append(answer)
        return answers

    def _may_try(self, method: str) -> bool:
        self._tries[method] += 1
        return self._tries[method] <= self._most_tries and self._attempt.unanswered is None

    async def _ask(self, question: str, secret: bool) -> str | None:
        news = self._news + ("Permission denied, please try again.\n" if question == self._last_question else "")
        self._last_question = question
        self._news = ""
        return await self._attempt.ask(news + question, secret)


async def log_in(
    hop: Hop, tunnel: asyncssh.SSHClientConnection | None, keyring: Keyring, attempt: LoginAttempt
) -> asyncssh.SSHClientConnection:
    user, host, port = hop.address
    known = await known_keys(hop)
    trusted = tuple(_parsed(known.get(marker, [])) for marker in ("", "@cert-authority", "@revoked"))
    wanted = (hop.get("preferredauthentications") or ",".join(METHODS)).split(",")
    agent = asyncssh.SSHAgentClient(hop.agent) if hop.agent else None
    try:
        keys = await keyring.offers(hop, agent, attempt)
        async with attempt.within(int(hop.get("connecttimeout") or 0) or CONNECT_TIMEOUT, f"{host} port {port}"):
            return await asyncssh.connect(
                host,
                port,
                username=user,
                tunnel=tunnel,
                config=None,
                client_factory=lambda: _Client(hop, keys, attempt),
                client_keys=None,
                gss_host=None,
                known_hosts=trusted,
                x509_trusted_certs=None,
                host_key_alias=hop.get("hostkeyalias") or None,
                preferred_auth=[method for method in wanted if hop.get(METHODS.get(method, ""))] or ["none"],
                family={"inet": socket.AF_INET, "inet6": socket.AF_INET6}.get(hop.get("addressfamily"), 0),
                login_timeout=0,
                keepalive_interval=15,
            )
    except asyncssh.HostKeyNotVerifiable:
        raise changed_key(hop.known_as) from None
    except asyncssh.PermissionDenied:
        raise RefusedError(f"ssh: {user}@{host}: Permission denied") from None
    except (asyncssh.ConnectionLost, asyncssh.ChannelOpenError) as error:
        raise LinkError(f"ssh: connect to host {host} port {port}: {error.reason}") from None
    except (asyncssh.Error, ValueError) as error:
        raise RefusedError(f"ssh: {host} port {port}: {error}") from None
    except socket.gaierror as error:
        raise LinkError(f"ssh: Could not resolve hostname {host}: {error.strerror}") from None
    except OSError as error:
        raise LinkError(f"ssh: connect to host {host} port {port}: {_reason(error)}") from None
    finally:
        if agent:
            agent.close()


def _parsed(lines: list[str]) -> list[asyncssh.SSHKey]:
    keys = []
    for line in lines:
        with suppress(*UNREADABLE):
            keys.append(asyncssh.import_public_key(line))
    return keys


def _reason(error: OSError) -> str:
    """asyncio words these its own way, and joins those of a host's several addresses into one."""
    numbers = [error.errno] if error.errno else re.findall(r"\[Errno (\d+)\]", str(error))
    return os.strerror(int(numbers[0])) if numbers else str(error)
