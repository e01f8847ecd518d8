"""The ASCII glyph set. Screens are written in Unicode, and translated on their way to a terminal that lacks it."""

import os
import sys
import unicodedata
from functools import cache

from rich.cells import cell_len

_ASCII = {
    unicode: replacement
    for group, replacement in {
        "✓": "+",
        "✗×": "x",
        "⊘": "/",
        "°": "'",
        "·∙•": ".",
        "●◆■▲◉★": "*",
        "○◌": "o",
        "▸▶→›": ">",
        "←‹": "<",
        "↑": "^",
        "↓": "v",
        "━═": "=",
        "─╌┄┈–—▔": "-",
        "│┃┊▌▎▊▐▏▕‖": "|",
        "…≈": "~",
        "█▓▒░▀": "#",
        "‘’": "'",
        "“”": '"',
        **dict(zip("▁▂▃▄▅▆▇", "1234567", strict=True)),
    }.items()
    for unicode in group
}


def wants_ascii(setting: str) -> bool:
    if setting != "auto":
        return setting == "ascii"
    ctype = os.environ.get("LC_CTYPE")
    coerced = sys.flags.utf8_mode and ctype == "C.UTF-8"  # Python's own doing, under the C locale
    return "utf" not in (os.environ.get("LC_ALL") or (not coerced and ctype) or os.environ.get("LANG", "")).lower()


def to_ascii(text: str) -> str:
    """The same number of cells."""
    return text if text.isascii() else "".join(each if each.isascii() else _character(each) for each in text)


@cache
def _character(character: str) -> str:
    if "\u2800" <= character <= "\u28ff":  # the dots of a plot
        return " " if character == "\u2800" else "*"
    if character not in _ASCII and "\u2500" <= character <= "\u259f":
        return "+" if character < "\u2580" else "#"
    bare = _ASCII.get(character) or unicodedata.normalize("NFKD", character)[0]
    return (bare if bare.isascii() else "?") * cell_len(character)
