"""Lines and POSIX regular expressions, as the filters share them."""

import re
from collections.abc import Iterable
from functools import lru_cache

_CLASSES = {
    "[:space:]": r" \t\n\r\f\v",
    "[:blank:]": r" \t",
    "[:digit:]": "0-9",
    "[:alpha:]": "A-Za-z",
    "[:alnum:]": "A-Za-z0-9",
    "[:upper:]": "A-Z",
    "[:lower:]": "a-z",
}
_PIECE = re.compile(r"\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|.", re.DOTALL)
_ESCAPES = {"t": "\t", "r": "\r", "n": "\n", "\\": "\\"}
MOST_REPEATS = 4  # in one expression, since each may multiply the time that a match takes


@lru_cache(16)
def lines_of(text: str) -> tuple[str, ...]:
    """Split at line feeds alone, so that a carriage return stays in its line as it does for the real programs."""
    return tuple(text.removesuffix("\n").split("\n")) if text else ()


def joined(lines: Iterable[str]) -> str:
    return "\n".join([*lines, ""])


def unescaped(text: str) -> str:
    """Return the text with the characters that `\\t`, `\\r` and `\\n` stand for."""
    if not _ESCAPES.keys() >= set(re.findall(r"\\(.?)", text)):
        raise ValueError(text)
    return re.sub(r"\\(.)", lambda found: _ESCAPES[found[1]], text)


@lru_cache(64)
def regex(source: str, is_extended: bool) -> re.Pattern[str]:
    """Translate a POSIX expression. Groups that repeat are refused, since Python could take for ever over them."""
    pieces = [_translated(piece, is_extended) for piece in _PIECE.findall(source)]
    repeats = [place for place, piece in enumerate(pieces) if piece in ("*", "+", "?")]
    if not pieces or len(repeats) > MOST_REPEATS or any(pieces[n - 1] in (")", "(", "*", "+", "?") for n in repeats):
        raise ValueError(source)
    try:
        return re.compile("".join(pieces), re.ASCII)
    except re.error as error:
        raise ValueError(source) from error


def _translated(piece: str, is_extended: bool) -> str:
    if piece.startswith("[") and len(piece) > 1:
        negation = "^" * piece.startswith("[^")
        members = re.findall(r"\[:\w+:\]|\\[tr]|.", piece[1 + len(negation) : -1], re.DOTALL)
        if any(member == "\\" or (member.startswith("[:") and member not in _CLASSES) for member in members):
            raise ValueError(piece)
        plain = (_CLASSES.get(each) or (each if each == "-" or each[1:] else re.escape(each)) for each in members)
        return f"[{negation}{''.join(plain)}]"
    character = piece[-1]
    is_escaped = len(piece) > 1
    if character in "(){}|+?" and is_escaped != is_extended:
        if character in "{}":
            raise ValueError(piece)
        return character
    if is_escaped and (character.isalnum() or character in "<>`'"):
        if character not in "sStrwW":
            raise ValueError(piece)
        return piece
    return character if not is_escaped and character in ".*^$" else re.escape(character)
