"""Finds where a server says that it listens."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from svigil.backend.model.roles import Role
from svigil.backend.roles.table import Program, port_number, programs

_URL = re.compile(
    r"(?:(?P<scheme>https?)://)?(?P<host>[\w.-]*|\[[\w:]*\]|\([^)]*\)):(?P<port>\d+)(?P<path>[/?][!-~]*)?", re.ASCII
)
_UNTOLD_TOKEN = "?token=..."  # Jupyter writes this for a token that the user has chosen


class Address(NamedTuple):
    """All that a browser needs. It may hold a token, so it is never stored."""

    scheme: str
    host: str  # as the log has it, so nothing may connect to it: `Service.node` is the place to go
    port: int
    path: str  # with its query, as in `/lab?token=…`

    def url(self, host: str, port: int) -> str:
        """Return the address of the same page where the server is reached by another host and port."""
        return f"{self.scheme}://{host}:{port}{self.path}"


def address_in(lines: Sequence[str], port: int | None = None) -> Address | None:
    """Return the address that a log's server last announced, or the last one with the given port."""
    found = (each for program in programs() for each in reversed(announced_by(program, lines)))
    return next((address for address in found if port in (None, address.port)), None)


def announced_by(program: Program, lines: Sequence[str]) -> list[Address]:
    """Return the program's addresses in the order of the log. The last counts, since a port may have been taken."""
    matches = filter(None, map(program.wrote, lines)) if program.role is Role.SERVICE else ()
    return [*filter(None, map(_address, matches))]


def _address(line: re.Match[str]) -> Address | None:
    found = _URL.match(line["url"]) if "url" in line.re.groupindex else line
    if not found or not (port := port_number(found["port"])):
        return None
    parts = found.groupdict()
    path = (parts.get("path") or "").removesuffix(_UNTOLD_TOKEN).rstrip("\"').,")
    return Address(parts.get("scheme") or "http", parts.get("host") or "", port, f"/{path.removeprefix('/')}")
