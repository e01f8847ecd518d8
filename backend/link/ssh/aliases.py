"""The aliases in an ssh config and the files that it includes. OpenSSH has no command that lists them."""

import glob
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from svigil.backend.config.files import read_text
from svigil.backend.errors import InputError
from svigil.backend.link.ssh.hops import home


class SshConfig:
    """A file that cannot be read counts as empty; ssh itself says so when it is used."""

    def __init__(self, path: str | None) -> None:
        self.files: list[Path] = []
        self.lines: list[tuple[str, list[str]]] = []
        self._read(Path(path) if path else home() / ".ssh/config")

    @property
    def aliases(self) -> dict[str, list[str]]:
        """Each name of a Host line that is not a pattern, with the host names and jump hosts in its block."""
        found: dict[str, list[str]] = {}
        block: list[str] = []
        for key, words in self.lines:
            if key in ("host", "match"):
                block = [word for word in words if key == "host" and not re.search(r"[*?!]", word)]
            for alias in block:
                found.setdefault(alias, []).extend(words if key in ("hostname", "proxyjump") else ())
        return found

    def _read(self, path: Path) -> None:
        if path in self.files:
            return
        self.files.append(path)
        with suppress(InputError):
            for key, rest in re.findall(r"^[ \t]*(\w+)[ \t=]+(.*)", read_text(path), re.MULTILINE):
                with suppress(ValueError):  # an unclosed quote
                    self._take(key.lower(), shlex.split(re.sub(r"\s#[^\"]*$", "", rest)))

    def _take(self, key: str, words: list[str]) -> None:
        self.lines.append((key, words))
        for word in words if key == "include" else ():
            pattern = home() / ".ssh" / os.path.expandvars(re.sub(r"^(~|%d)(?=/)", lambda _: str(home()), word))
            for name in sorted(glob.glob(str(pattern))):
                self._read(Path(name))
