"""Outside text (job names, paths, log lines) made safe to show."""

import re
from collections.abc import Sequence

from svigil.backend.probe.secrets import mask

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line with nothing that a terminal would act on: such characters are spelled out, as in `\\x1b`."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Like `printable`, for text whose line breaks and tabs are meant."""
    return "\n".join(printable(line.expandtabs(4)) for line in text.split("\n"))


def plain(text: str) -> str:
    """Like `printable`, with any secret masked. A log itself, and a login's question, are shown without that."""
    return printable(mask(text))


def plain_lines(text: str) -> str:
    return printable_lines(mask(text))


def spreadsheet_cell(value: object) -> object:
    """Text that starts with one of these signs would be taken for a formula."""
    if not isinstance(value, str):
        return value
    return f"'{plain(value)}" if value.lstrip().startswith(tuple("=+-@＝＋－＠")) else plain(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 4, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    rest = len(items) - most
    return separator.join(items[:most]) + (f" and {rest:,} more" if rest > 0 else "")
