"""What ssh-keygen knows of a hop: which host keys are trusted, and how long the user's certificate lasts."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from svigil.backend.link.ssh.hops import Hop
from svigil.backend.link.ssh.tools import consult
from svigil.backend.link.transport import RefusedError


async def known_keys(hop: Hop) -> dict[str, list[str]]:
    """The hop's keys in known_hosts, by their marker: none, `@cert-authority` or `@revoked`."""
    keys: dict[str, list[str]] = {}
    for file in filter(_exists, hop.known_hosts_files):
        _, lines, _ = await consult("ssh-keygen", "-F", hop.known_as, "-f", str(file))
        for marker, key in re.findall(r"^(?:(@\S+)[ \t]+)?[^#\s]\S*[ \t]+(\S+[ \t]+\S+)", lines, re.MULTILINE):
            keys.setdefault(marker, []).append(key)
    return keys


def changed_key(known_as: str) -> RefusedError:
    return RefusedError(
        f"The host key of {known_as} is not the one in known_hosts, so svigil did not log in",
        f"Someone may be listening in. If the site has announced a new key, run `ssh-keygen -R '{known_as}'`.",
    )


async def certificate_expiry(hops: Sequence[Hop]) -> float | None:
    """When the first hop is left with no valid certificate."""
    files = {file for hop in hops for file in hop.certificate_files if _exists(file)}
    ends = {file: end for file in files if (end := await _valid_until(file))}
    lasts = (max((ends[file] for file in hop.certificate_files if file in ends), default=None) for hop in hops)
    return min(filter(None, lasts), default=None)


async def _valid_until(file: Path) -> float | None:
    _, text, _ = await consult("ssh-keygen", "-L", "-f", str(file), TZ="UTC0")
    found = re.search(r"^\s*Valid: (?:from \S+ to|before) (\d{4}-\S+)", text, re.MULTILINE)
    return datetime.fromisoformat(found[1]).replace(tzinfo=UTC).timestamp() if found else None


def _exists(file: Path) -> bool:
    try:
        return file.is_file()
    except OSError:
        return False
