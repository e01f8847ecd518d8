"""The hosts on the way to an alias, each with the settings that `ssh -G` gives it.

asyncssh's own reading of a config stumbles over tokens, comments and missing files, so it never sees one.
"""

import os
import pwd
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from svigil.backend.link.ssh.tools import consult, last_words
from svigil.backend.link.transport import RefusedError

MOST_HOPS = 8
_JUMP = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?(?:\[(?P<address>.+)\]|(?P<name>.*?))(?::(?P<port>\d+))?")


def home() -> Path:
    """ssh takes it from the account, not from $HOME."""
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return Path.home()


@dataclass(frozen=True)
class Hop:
    alias: str
    settings: dict[str, list[str]]

    def get(self, key: str) -> str:
        """A setting's value. Empty if it is unset or off."""
        value = self.settings.get(key, [""])[0]
        return "" if value in ("no", "false", "none") and key not in ("user", "hostname") else value

    @property
    def address(self) -> tuple[str, str, int]:
        return self.get("user"), self.get("hostname"), int(self.get("port"))

    @property
    def known_as(self) -> str:
        """Its name in known_hosts."""
        _, host, port = self.address
        return self.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}")

    @property
    def known_hosts_files(self) -> list[Path]:
        names = f"{self.get('userknownhostsfile')} {self.get('globalknownhostsfile')}".split()
        return [Path(self.expand(name)) for name in names]

    @property
    def key_files(self) -> list[Path]:
        return [Path(self.expand(name)) for name in self.settings.get("identityfile", []) if name != "none"]

    @property
    def certificate_files(self) -> list[Path]:
        named = [Path(self.expand(name)) for name in self.settings.get("certificatefile", [])]
        return named or [Path(f"{key}-cert.pub") for key in self.key_files]

    @property
    def agent(self) -> str:
        """The path of the agent's socket, if there is one."""
        name = self.settings.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        if variable := re.fullmatch(r"\$(\w+)|(SSH_AUTH_SOCK)", name):
            return os.environ.get(variable[1] or variable[2], "")
        return "" if name == "none" else self.expand(name)

    def expand(self, text: str) -> str:
        """With ssh's `~`, `%h` and `${NAME}` replaced."""
        user, host, port = self.address
        local = socket.gethostname()
        tokens = {"%": "%", "h": host, "n": self.alias, "p": port, "r": user, "d": home(), "i": os.getuid()}
        tokens |= {"l": local, "L": local.partition(".")[0], "k": self.get("hostkeyalias") or self.alias}
        tokens["u"] = pwd.getpwuid(os.getuid()).pw_name
        text = re.sub(r"^~(?=/)", "%d", text)
        return re.sub(r"%(.)|\$\{(\w+)\}", lambda m: str(tokens.get(m[1], m[0]) if m[1] else os.getenv(m[2], "")), text)


def ssh_command(config: str | None) -> list[str]:
    return ["ssh", "-F", config] if config else ["ssh"]


async def route_to(alias: str, config: str | None) -> list[Hop]:
    """The jump hosts in order, and last the alias itself."""
    hops: list[Hop] = []
    flags: list[str] = []
    while len(hops) < MOST_HOPS:
        hops.insert(0, hop := await _resolve(alias, config, flags))
        if not (jumps := hop.expand(hop.get("proxyjump"))):
            return hops
        earlier, _, last = jumps.rpartition(",")
        jump = _JUMP.fullmatch(last)
        assert jump
        alias = jump["address"] or jump["name"]
        chosen = {"-l": jump["user"], "-p": jump["port"], "-J": earlier}
        flags = [word for flag, value in chosen.items() if value for word in (flag, value)]
    raise RefusedError(
        f"The jump hosts of {hops[-1].alias} go round in a circle", "Give the first of them `ProxyJump none`."
    )


async def _resolve(alias: str, config: str | None, flags: list[str]) -> Hop:
    status, output, said = await consult(*ssh_command(config), "-G", "-T", *flags, "--", alias)
    if status != 0:
        raise RefusedError(f"ssh: {last_words(said).removeprefix('ssh: ')}", "Check the alias and your ssh config.")
    settings: dict[str, list[str]] = {}
    for key, _, value in (line.partition(" ") for line in output.splitlines()):
        settings.setdefault(key, []).append(value)
    return Hop(settings.get("host", [alias.rpartition("@")[2]])[0], settings)
