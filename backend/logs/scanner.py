"""Brings logs up to date through the probe, and keeps clear of files that hang."""

import asyncio
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from svigil.backend import clock
from svigil.backend.config.logs import LogSettings
from svigil.backend.errors import HostError, HostTimeoutError, LinkError
from svigil.backend.link import Lane, Link
from svigil.backend.logs.log import Log, runaway_notice, sought
from svigil.backend.model.text import plain
from svigil.backend.probe.logs import scan

PATIENCE = 10  # seconds without any answer, after which a file counts as hung
SHUN_FOR = 60
HUNG = "The filesystem is not answering"


class Visit(NamedTuple):
    log: Log
    budget: int  # the bytes of its text to fetch for progress
    final: bool  # its task has ended
    skim: float = 0  # it may be left unread if it has written in the last so many seconds, and no error


class Scanner:
    def __init__(self, link: Link, settings: LogSettings, hint_words: Sequence[str] = ()) -> None:
        """Lines that hold one of `hint_words` are kept as their log's `hints`."""
        self._hint_words = hint_words
        self._link = link
        self._sought = sought(settings, hint_words)
        self._runaways: list[str] = []
        self._shunned: dict[str, float] = {}  # files and folders, and when to try them again
        self._wary = False

    @property
    def notices(self) -> tuple[str, ...]:
        folders = sorted({posixpath.dirname(path) for path in self._shunned})
        return (
            *(runaway_notice(pattern) for pattern in self._runaways),
            *([f"{HUNG}: logs in {plain(folders[0])} are not being read"] if folders else []),
        )

    async def read(self, visits: Sequence[Visit]) -> None:
        """In one round trip. A log that cannot be read keeps what it has, and gets a `problem`."""
        now = clock.monotonic()
        self._shunned = {path: until for path, until in self._shunned.items() if until > now - SHUN_FOR}
        waiting = []
        for visit in visits:
            if any(self._shunned.get(path, 0) > now for path in _with_folder(visit.log.path)):
                visit.log.fail(HUNG)
            else:
                waiting.append(visit)
        if not waiting:
            return
        requests = [visit.log.request(visit.budget, visit.skim) for visit in waiting]
        waiting.reverse()
        # After a hang, each file is reported as soon as it is read, which shows which one hangs.
        batches = self._link.stream(scan.read, Lane.FILES)(
            requests=requests, sought=self._sought, pause=0 if self._wary else 0.25
        )
        try:
            async with aclosing(batches), asyncio.timeout(None) as deadline:
                await self._link.host()  # logging in may take as long as a person does
                deadline.reschedule(asyncio.get_running_loop().time() + PATIENCE)
                async for reports in batches:
                    deadline.reschedule(None)
                    for report in reports:
                        self._take(waiting.pop(), report)
                        await asyncio.sleep(0)
                    deadline.reschedule(asyncio.get_running_loop().time() + PATIENCE)
            self._wary = bool(self._shunned)
        except (TimeoutError, HostError) as error:
            if waiting and isinstance(error, TimeoutError):
                await self._check_link()
                if self._wary or len(waiting) == 1:
                    self._shun(waiting[-1].log.path)
            self._wary = True
            for visit in waiting:
                visit.log.fail(error.message if isinstance(error, HostError) else HUNG)

    async def search(self, log: Log) -> None:
        """One slice of a log's backlog."""
        part = log.next_slice()
        try:
            report = await self._link.remote(scan.search, within=12 * PATIENCE)(
                path=log.path, start=part.start, end=part.stop, sought=self._sought
            )
        except HostError as error:
            log.fail(error.message)
            return
        self._note_runaways(report)
        log.take_slice(part, report, self._hint_words)

    async def _check_link(self) -> None:
        """A link that has died is as silent as a filesystem that hangs."""
        try:
            await self._link.run(["true"], PATIENCE)
        except HostTimeoutError as error:
            raise LinkError(error.message) from None
        except HostError:
            pass  # an error from the host shows that the link is alive

    def _take(self, visit: Visit, report: Mapping[str, Any]) -> None:
        for path in _with_folder(visit.log.path):
            self._shunned.pop(path, None)
        self._note_runaways(report)
        visit.log.take(report, self._link.now(), final=visit.final, hint_words=self._hint_words)

    def _shun(self, path: str) -> None:
        """Skip the file for a while, or its whole folder if another file there has hung too."""
        file, folder = _with_folder(path)
        crowded = any(other != file and other.startswith(folder) for other in self._shunned)
        self._shunned[folder if crowded else file] = clock.monotonic() + SHUN_FOR

    def _note_runaways(self, report: Mapping[str, Any]) -> None:
        for pattern in set(report.get("runaways", ())) - set(self._runaways):
            self._runaways.append(pattern)
            for kind in ("errors", "ignore", "progress"):
                self._sought[kind] = ["(?!)" if each == pattern else each for each in self._sought[kind]]


def _with_folder(path: str) -> tuple[str, str]:
    return path, posixpath.dirname(path) + "/"
