"""Splits text at the characters of IFS, as a shell does for an unquoted variable and for `read`."""

import re
from collections.abc import Sequence
from getopt import GetoptError, getopt

from svigil.backend.model.setup import UNKNOWN, is_known
from svigil.backend.script.filters.text import lines_of

BLANKS = " \t\n"


def fields_of(text: str, separators: str, most: int = 0) -> list[str]:
    """Return the fields of the text. With `most`, the last of that many takes the rest of it."""
    if not is_known(separators):
        separators = BLANKS
    if not separators:
        return [text] if text else []
    blanks = "".join(each for each in separators if each in BLANKS)
    others = re.escape("".join(each for each in separators if each not in BLANKS))
    gap = f"[{blanks}]*" if blanks else ""
    between = re.compile("|".join(filter(None, [others and f"{gap}[{others}]{gap}", blanks and f"[{blanks}]+"])))
    text = text.strip(blanks)
    fields = between.split(text)
    fields = fields if fields[-1] else fields[:-1]
    if not most or len(fields) <= most:
        return fields
    return between.split(text, most - 1) if most > 1 else [text]


def read_by(argv: Sequence[str], text: str, separators: str) -> dict[str, tuple[str, ...]]:
    """Return the variables that a `read`, `mapfile` or `readarray` sets when it is given that text."""
    unknown: dict[str, tuple[str, ...]] = dict.fromkeys(argv[1:], (UNKNOWN,))
    try:
        pairs, names = getopt(list(argv[1:]), "ra:" if argv[0] == "read" else "ts:n:")
    except GetoptError:
        return unknown
    options = dict(pairs)
    if not is_known(text) or not is_known(separators):
        return unknown
    if argv[0] != "read":
        skipped, count = options.get("-s", "0"), options.get("-n", "0")
        if not (skipped.isdecimal() and count.isdecimal()):
            return unknown
        lines = lines_of(text) if "-t" in options else tuple(re.findall(r"[^\n]*\n|[^\n]+", text))
        return {names[0] if names else "MAPFILE": lines[int(skipped) :][: int(count) or None]}
    line = text.partition("\n")[0]
    if "-r" not in options and "\\" in line:
        return unknown
    if "-a" in options:
        return {options["-a"]: tuple(fields_of(line, separators))}
    if not names:
        return {"REPLY": (line,)}
    fields = fields_of(line, separators, len(names))
    return {name: ("".join(fields[place : place + 1]),) for place, name in enumerate(names)}
