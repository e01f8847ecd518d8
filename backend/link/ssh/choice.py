"""What only OpenSSH can do."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from svigil.backend.link.ssh.aliases import SshConfig
from svigil.backend.link.ssh.hops import Hop
from svigil.backend.link.ssh.tools import consult
from svigil.backend.link.ssh.trust import known_keys

SETTINGS = (
    "ControlPath",
    "ProxyCommand",  # it may ask questions of its own, and asyncssh mixes its stderr into the stream
    "PKCS11Provider",
    "HostbasedAuthentication",
    "KnownHostsCommand",
    "RevokedHostKeys",
    "VerifyHostKeyDNS",
    "BindAddress",
    "BindInterface",
)


async def needs_openssh(hops: Sequence[Hop], config: SshConfig) -> str | None:
    """The reason, if there is one."""
    if sys.platform == "darwin" and ("usekeychain", ["yes"]) in config.lines:
        return "the config has UseKeychain"
    for hop in hops:
        if setting := next((name for name in SETTINGS if hop.get(name.lower())), None):
            return f"the config has {setting}"
        if any(map(_is_security_key, hop.key_files)):
            return "there is a security key"
        # ssh asks about a new host, and records it, in whichever way the config wants.
        if not (await known_keys(hop)).keys() - {"@revoked"}:
            return f"{hop.alias} was not in known_hosts"
    kerberos = any(hop.get("gssapiauthentication") for hop in hops) and shutil.which("klist")
    return "there is a Kerberos ticket" if kerberos and (await consult("klist", "-s"))[0] == 0 else None


def _is_security_key(file: Path) -> bool:
    with suppress(OSError):
        return Path(f"{file}.pub").read_bytes().startswith(b"sk-")
    return False
