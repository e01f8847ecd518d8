"""The variables of a LAMMPS input, and the words of a command once they are filled in."""

import re
from collections.abc import Iterable, Sequence

from svigil.backend.model.setup import UNKNOWN
from svigil.backend.script.lammps_formula import value_of

LONGEST = 2000  # characters of a command
MOST_LOOKUPS = 200  # for one command, since formulas may refer to each other without end
MOST_VALUES = 2000
_QUOTED = r""""[^"]*"|'[^']*'"""
_FORMULA = r"(?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*"
_SPECIAL = re.compile(
    rf"{_QUOTED}|(?P<comment>#.*)|\$\{{(?P<name>\w+)\}}|\$\((?P<formula>{_FORMULA})\)|\$(?P<letter>\w)"
)
_WORD = re.compile(rf"{_QUOTED}|\S+")


class LammpsVariables:
    def __init__(self, given: Iterable[tuple[str, str]]) -> None:
        self.keywords: dict[str, float | None] = {}  # such as `dt`
        self._values: dict[str, Sequence[str]] = {name: [value] for name, value in given}  # the present one is first
        self._formulas: dict[str, str] = {}
        self._lookups = 0

    def words_of(self, line: str) -> list[str]:
        self._lookups = 0
        filled = _SPECIAL.sub(self._filled, line[:LONGEST])
        return [word.strip("\"'") for word in _WORD.findall(filled[:LONGEST])]

    def define(self, name: str, style: str, words: Sequence[str]) -> None:
        """An index or a loop leaves a variable that exists as it is, which is how `-var` overrides the input."""
        if style in ("index", "loop"):
            self._values.setdefault(name, (words if style == "index" else _counted(words)) or [UNKNOWN])
            return
        self._values.pop(name, None)
        self._formulas.pop(name, None)
        if style == "equal":
            self._formulas[name] = "".join(words)
        elif style != "delete":
            self._values[name] = words if style == "string" and words else [UNKNOWN]

    def advance(self, name: str) -> bool:
        """Give a variable its next value, and return whether it had one."""
        if rest := self._values.pop(name, [])[1:]:
            self._values[name] = rest
        return bool(rest)

    def _filled(self, found: re.Match[str]) -> str:
        if not found.lastgroup:
            return found[0]
        if found["comment"]:
            return ""
        name = found["name"] or found["letter"]
        if name in self._values:
            return self._values[name][0]
        value = self._named(f"v_{name}") if name else value_of(found["formula"].partition(":")[0], self._named)
        return UNKNOWN if value is None else f"{value:.15g}"

    def _named(self, name: str) -> float | None:
        self._lookups += 1
        if not name.startswith("v_") or self._lookups > MOST_LOOKUPS:
            return self.keywords.get(name)
        return value_of(self._formulas.get(name[2:]) or self._values.get(name[2:], [""])[0], self._named)


def _counted(words: Sequence[str]) -> list[str]:
    """Return the values of `loop N` or `loop FIRST LAST`, each with `pad` or without."""
    limits = [word for word in words if word != "pad"]
    if not limits or not all(re.fullmatch("[0-9]{1,9}", word) for word in limits):
        return []
    numbers = range(int(limits[0]) if limits[1:] else 1, int(limits[-1]) + 1)
    return [str(number).zfill(len(limits[-1]) if "pad" in words else 0) for number in numbers[:MOST_VALUES]]
