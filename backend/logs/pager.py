"""A window that moves over one log file. Only the lines near it are ever fetched or held."""

import errno
from collections.abc import Callable

from msgspec import Struct, structs

from svigil.backend.errors import HostError, LinkError
from svigil.backend.link import Link
from svigil.backend.logs.terminal import Line, drawn
from svigil.backend.probe.host import files
from svigil.backend.probe.logs import window
from svigil.backend.probe.logs.window import BLOCK

RAW_LINES = (1000, 16_000)  # to read where redrawn bars fold into a few; the second only while scrolling


class Page(Struct, frozen=True):
    lines: tuple[Line, ...] = ()
    size: int | None = None  # of the file; None until it has been read
    problem: str = ""  # why `lines` is old or empty

    @property
    def at_start(self) -> bool:
        return not self.lines or self.lines[0].start == 0

    @property
    def at_end(self) -> bool:
        return not self.lines or self.lines[-1].end >= (self.size or 0)


class Pager:
    def __init__(self, link: Link, path: str, is_error: Callable[[str], bool]) -> None:
        self.path = path
        self._link = link
        self._is_error = is_error
        self._page = Page()
        self._request: tuple[int | None, int, int] | None = None
        self._stamp: list[float] | None = None
        self._solid: list[tuple[int, int]] = []

    async def page(self, anchor: int | None, before: int, after: int) -> Page:
        """The lines around a byte offset, or the last ones. An unchanged file gives the very same Page."""
        request = (anchor, before, after)
        try:
            if request == self._request and not self._page.at_end and await self._has_only_grown():
                return self._page
            if await self._read(anchor, before, after, self._stamp if request == self._request else None):
                for depth in RAW_LINES[: 1 if anchor is None else None]:
                    above = sum(anchor is None or line.end <= anchor for line in self._page.lines)
                    short_above = above < before // 2 and not self._page.at_start
                    short_below = len(self._page.lines) - above < after // 2 and not self._page.at_end
                    if short_above or short_below:
                        await self._read(anchor, depth, after and depth, None)
            self._request = request
        except (HostError, LinkError) as error:
            self._request = None
            if isinstance(error, HostError) and error.errno == errno.ENOENT:
                self._page = Page(problem="not there")
            else:
                self._page = structs.replace(self._page, problem=error.message.removeprefix(f"{self.path}: "))
        return self._page

    async def find(self, words: str, start: int, *, backwards: bool) -> int | None:
        """The offset of the next match in the whole file. Case matters only if `words` has a capital."""
        return await self._link.remote(files.find, within=120)(
            path=self.path,
            needle=words.encode(errors="replace"),
            start=start,
            backwards=backwards,
            ignore_case=words == words.lower(),
        )

    async def _read(self, anchor: int | None, before: int, after: int, known: list[float] | None) -> bool:
        """Whether the file has changed."""
        reply = await self._link.remote(window.read)(
            path=self.path, anchor=anchor, before=before, after=after, known=known, solid=self._solid
        )
        if reply:
            raw = [
                (start, end, data)
                for (start, end), data in zip(reply["bounds"], reply["data"].split(b"\n"), strict=False)
            ]
            lines = (structs.replace(line, is_error=True) if self._is_error(line.text) else line for line in drawn(raw))
            self._solid = [(start, end - 1) for start, end, _ in raw if end - start > BLOCK]
            self._stamp = reply["stamp"]
            self._page = Page(tuple(lines), reply["stamp"][0])
        return bool(reply)

    async def _has_only_grown(self) -> bool:
        end = await self._link.remote(window.read)(path=self.path, anchor=None, before=0, after=0, known=None, solid=[])
        return bool(end and end["stamp"][0] >= (self._page.size or 0))
