"""Says which of the table's programs a script starts, and where its own work lies among them."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

from svigil.backend.model.setup import Start
from svigil.backend.roles.table import Program, programs

# Scripts use these to choose a port, open a tunnel or wait for a server.
_AIDES = re.compile(
    r"(?:ssh|autossh|socat|ngrok|cloudflared|curl|nc|ss|netstat|lsof|getent|host|dig|ip|shuf|seq|comm|openssl|Xvfb"
    r"|ray (?:stop|status))(?: |$)"
)
LONGEST_COMMAND = 2000


def starts_of(commands: Iterable[tuple[Sequence[str], bool]]) -> tuple[Start, ...]:
    """Each command comes as its words, and whether it runs in the background. Most scripts give one Start."""
    starts = (_start(_spelled(words), is_background) for words, is_background in commands)
    return tuple(start for start, _ in groupby(filter(None, starts)))


def program_of(words: Sequence[str]) -> Program | None:
    """Return the table's program that a command starts."""
    start = _start(_spelled(words), False)
    return None if not start or start.row is None else programs()[start.row]


def _spelled(words: Sequence[str]) -> str:
    return " ".join(word if word.startswith("-") else posixpath.basename(word) for word in words)[:LONGEST_COMMAND]


@lru_cache(256)
def _start(command: str, is_background: bool) -> Start | None:
    if _AIDES.match(command):
        return None
    row = next((row for row, program in enumerate(programs()) if program.is_started_by(command)), None)
    return Start(row, is_background, None if row is None else programs()[row].port_in(command))
