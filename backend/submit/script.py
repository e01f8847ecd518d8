"""A batch script with the options that it is given, and the file that it came from."""

import codecs
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from svigil.backend.config.files import decode_text
from svigil.backend.errors import InputError
from svigil.backend.probe.runtime.wire import unraw
from svigil.backend.script.statements import Statement, statements
from svigil.backend.script.syntax import shell_of
from svigil.backend.slurm.batch.options import directives, read_components, spell_directive
from svigil.backend.slurm.batch.scripts import MAX_BYTES

_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CARRIED_OVER = ("account", "qos", "time", "time-min")  # by sbatch, from one component to the next


@dataclass(frozen=True)
class Script:
    path: str
    data: bytes  # as it was saved
    given: Mapping[str, str] = field(default_factory=dict)  # on the command line
    arguments: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)  # the options in the login's SBATCH_ variables
    defaults: Mapping[str, str] = field(default_factory=dict)  # the profile's

    @classmethod
    def load(cls, path: Path, given: Mapping[str, str], arguments: tuple[str, ...] = ()) -> "Script":
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}", "SCRIPT is a file on this machine.") from None
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MB, which Slurm refuses", "Is it the script?")
        script = cls(str(path), data, given, arguments)
        if "\0" in script.text:
            raise InputError(f"{path} is not text, or is UTF-16 without a BOM", "Save the script as UTF-8.")
        if not script.text.strip():
            raise InputError(f"{path} is empty", "`svigil script` writes one.")
        return script

    @property
    def name(self) -> str:
        return Path(self.path).name

    @property
    def is_utf16(self) -> bool:
        return self.data.startswith(_BYTE_ORDER_MARKS)

    @cached_property
    def text(self) -> str:
        """Without what an editor on Windows adds. Any other byte stays as it is, since a path may hold it."""
        if self.is_utf16:
            return decode_text(self.data)
        text = unraw(self.data.removeprefix(codecs.BOM_UTF8))
        return re.sub(r"\r+\n" if "\n" in text else r"\r", "\n", text)

    @property
    def runnable(self) -> str:
        """The text, beginning as sbatch demands."""
        text = self.text.lstrip()
        return text if text.startswith("#!") else f"#!/bin/bash\n{self.text}"

    @cached_property
    def shell(self) -> str | None:
        return shell_of(self.runnable)

    @cached_property
    def statements(self) -> list[Statement]:
        return list(statements(self.text)) if self.shell else []

    @cached_property
    def components(self) -> list[dict[str, str]]:
        """The options in force: one set, or several for a heterogeneous job."""
        first, *others = read_components(self.text)
        components = [{**self.defaults, **first, **self.variables, **self.given}]
        for own in others:
            carried = {name: value for name, value in components[-1].items() if name in _CARRIED_OVER}
            components.append({**carried, **own, **self.variables})
        return components

    @property
    def options(self) -> dict[str, str]:
        return self.components[0]

    @property
    def command_line(self) -> dict[str, str]:
        """What sbatch has to be given: the user's options, and the profile's that nothing else sets."""
        own = {**read_components(self.text)[0], **self.variables}
        return {**{name: value for name, value in self.defaults.items() if name not in own}, **self.given}

    def line_of(self, option: str, component: int = 0) -> int | None:
        """The line that sets an option, unless it is overruled."""
        return None if self._is_overruled(option, component) else self._lines[component].get(option)

    @cached_property
    def _lines(self) -> list[dict[str, int]]:
        lines: list[dict[str, int]] = [{}]
        for each in directives(self.text):
            first, *others = read_components(f"#SBATCH {shlex.join(each.words)}")
            lines[-1] |= dict.fromkeys(first, each.line)
            lines += (dict.fromkeys(options, each.line) for options in others)
        return lines

    def setting(self, option: str, value: str, component: int = 0) -> str:
        """What to write, and where it takes effect: on the command line if that would overrule a directive."""
        overruled = self._is_overruled(option, component)
        return f"-- --{option}={shlex.quote(value)}" if overruled else spell_directive((option, value))

    def _is_overruled(self, option: str, component: int) -> bool:
        return not component and (option in self.given or option in self.variables)
