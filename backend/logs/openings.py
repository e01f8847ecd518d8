"""Where a log says its first words again, as it does when another attempt appends to it."""

import re
from collections.abc import Sequence

from svigil.backend.probe.logs.loglines import Line
from svigil.backend.probe.logs.tracebacks import HEADER

_VARIES = re.compile(r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|[AP]M)\b|[^A-Za-z]")
_WORD = re.compile(r"[A-Za-z]{4,}")


class Openings:
    def __init__(self) -> None:
        self.latest = 0  # the offset
        self._word: str | None = None  # which is quicker to look for than the shape
        self._shape = ""

    def read(self, lines: Sequence[Line]) -> None:
        rest = iter(lines)
        while self._word is None and (line := next(rest, None)):
            if word := _WORD.search(text := line[1]):
                self._word = word[0]
                self._shape = "" if HEADER in text else _VARIES.sub("", text)
        for offset, text in reversed([*rest]):
            if self._word and self._word in text and _VARIES.sub("", text) == self._shape:
                self.latest = offset
                break
