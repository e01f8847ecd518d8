"""A log in the user's pager. It gets text only, and the file is fetched no further than it reads."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from textual.app import App

from svigil.backend.errors import InputError
from svigil.backend.logs.terminal import drawn
from svigil.backend.probe.host import files
from svigil.tui.away.terminal import lent
from svigil.tui.session import Session

CHUNK = 1 << 18
NOT_FOUND = 127


def open_in_pager(app: App[Any], session: Session, path: str) -> None:
    command = os.environ.get("PAGER", "").strip() or "less"
    env = {**os.environ, "LESS": f"{os.environ.get('LESS', '')} -+F"}  # or a short log would be gone at once
    with lent(app), subprocess.Popen(command, shell=True, stdin=subprocess.PIPE, bufsize=0, env=env) as pager:
        assert pager.stdin
        with suppress(BrokenPipeError):
            for text in _text(session, path, pager):
                while text:
                    text = text[pager.stdin.write(text) :]
    if pager.returncode == NOT_FOUND:
        raise InputError(f"The pager `{command}` was not found", "Set $PAGER.")


def _text(session: Session, path: str, pager: subprocess.Popen[bytes]) -> Iterator[bytes]:
    def read(offset: int) -> bytes:
        """Leaving the pager ends the wait: a link that has dropped may need the screen to ask for a password."""
        reading = session.start(session.cluster.link.remote(files.read)(path, offset, CHUNK))
        while pager.poll() is None:
            with suppress(TimeoutError):
                return bytes(reading.result(0.2)["data"])
        reading.cancel()
        return b""

    offset = 0
    rest = b""
    while data := read(offset):
        offset += len(data)
        *lines, rest = (rest + data).split(b"\n")
        if len(rest) > CHUNK and b"\r" in rest:  # a bar that has been redrawn for days
            rest = rest[rest.rstrip(b"\r").rfind(b"\r") + 1 :]
        if len(rest) > CHUNK:
            lines.append(rest)
            rest = b""
        yield _plain(lines)
    yield _plain([rest] if rest else [])


def _plain(lines: list[bytes]) -> bytes:
    return "".join(f"{line.text}\n" for line in drawn((0, 0, raw) for raw in lines)).encode()
