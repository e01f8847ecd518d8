"""The log of the task under the cursor."""

import asyncio
import posixpath
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress

from svigil.backend.errors import SvigilError
from svigil.backend.logs.pager import Page, Pager
from svigil.backend.logs.terminal import Line
from svigil.backend.model.findings import Finding
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.text import counted
from svigil.tui.session import Session
from svigil.tui.view.log import line_rows
from svigil.tui.view.spans import Row, fit, joined, on, rule, shortened_path
from svigil.tui.widgets.rows import Pane

FOLLOW_EVERY = 1  # seconds
MARGIN = 150  # lines held on either side while scrolling, so that a key need not wait for the link


class LogView(Pane):
    def __init__(self, session: Session, fetched: Callable[[bool], None]) -> None:
        """`fetched` is told, after each look at the file, whether there is something new to draw."""
        super().__init__()
        self.search = ""
        self.wrap = False
        self._session = session
        self._fetched = fetched
        self._subject: Task | None = None
        self._reading = UNREAD
        self._pager: Pager | None = None
        self._chosen = False  # the user has asked for this file
        self._page = Page()
        self._anchor: int | None = None  # an offset in the top line; None follows the end
        self._owed = 0  # lines still to scroll once they have been fetched
        self._found: int | None = None
        self._has_scrolled = False  # since that line was found
        self._shift = 0
        self._stale = asyncio.Event()
        self._visible: list[Line] = []

    @property
    def path(self) -> str | None:
        return self._pager.path if self._pager else None

    @property
    def is_empty(self) -> bool:
        return not self._page.lines

    @property
    def subject(self) -> Task | None:
        return self._subject

    @property
    def room(self) -> int:
        """In lines, which wrapping makes fewer than the rows."""
        return max(1, len(self._visible) - 1) if self.wrap else super().room

    @property
    def selected_text(self) -> str:
        found = [line for line in self._visible if self._is_found(line)]
        return "\n".join(line.text for line in found or self._visible)

    def on_mount(self) -> None:
        self.run_worker(self._keep_fetching())

    def on_resize(self) -> None:
        """A found line stays in view when the pane loses rows, unless the user has scrolled since."""
        if self._found is not None and not self._has_scrolled:
            self._reveal(self._found)
        self.fetch()

    def fetch(self) -> None:
        self._stale.set()

    def show(self, session: Session, task: Task | None, reading: Reading) -> None:
        known = self._subject if session is self._session else None  # another cluster may have the same id and path
        self._session = session
        self._subject = task
        self._reading = reading
        finding = reading.diagnosis.finding if reading.diagnosis and task and not task.active else None
        first = task.logs[0].path if task and task.logs else None
        telling = finding.path if finding else reading.main_log or first
        if not (task and known and _continues(task, known) and self.path in (task.log_paths or (None,))):
            self._open(telling)
            self._chosen = False
        elif reading.main_log and telling != self.path and not self._chosen and self._anchor is None:
            self._open(telling)  # it was found after the pane had opened

    def choose(self, path: str) -> None:
        self._open(path)
        self._chosen = True

    def go_to(self, finding: Finding | None) -> None:
        if finding:
            if finding.path != self.path:
                self.choose(finding.path)
            self._reveal(finding.offset)

    def next_file(self) -> bool:
        """Whether there is another."""
        paths = self._subject.log_paths if self._subject else ()
        if len(paths) > 1:
            here = paths.index(self.path) if self.path in paths else -1
            self.choose(paths[(here + 1) % len(paths)])
        return len(paths) > 1

    def next_error(self, backwards: bool) -> bool:
        """In all of the task's logs, going round at the end."""
        findings = sorted(self._reading.findings, key=lambda f: (f.path != self.path, f.offset), reverse=backwards)
        here = self._found if self._found is not None else self._anchor
        beyond = (
            finding
            for finding in findings
            if finding.path == self.path
            and (here is None or (finding.offset < here if backwards else finding.offset > here))
        )
        elsewhere = (finding for finding in findings if finding.path != self.path)
        self.go_to(next(beyond, None) or next(elsewhere, None) or next(iter(findings), None))
        return bool(findings)

    async def next_match(self, backwards: bool) -> bool:
        if not (pager := self._pager):
            return False
        line = next((line for line in self._page.lines if self._is_found(line)), None)
        size = self._page.size or 0
        here = (line.start if backwards else line.end) if line else size if self._anchor is None else self._anchor
        for start in (here, size if backwards else 0):
            offset = await self._session.call(pager.find(self.search, start, backwards=backwards))
            if offset is not None and pager is self._pager:
                self._reveal(offset)
                return True
        return False

    def move(self, across: int, down: int) -> bool:
        self._has_scrolled = True
        self._shift = max(0, self._shift + across * 20)
        if down < 0 or self._anchor is not None:
            following = len(self._page.lines) - len(self._visible)
            self._scroll((following if self._anchor is None else self._top_line()) + down)
        return True

    def leap(self, direction: int) -> None:
        self._anchor = None if direction > 0 else 0
        self._owed = 0
        self._found = None
        self._shift = 0
        self.fetch()

    def wheel(self, down: int) -> None:
        self.move(0, 3 * down)
        self.redraw()

    def rows(self, width: int, height: int) -> list[Row]:
        errors = [finding.offset for finding in self._reading.findings if finding.path == self.path]
        rows: list[tuple[Line, Row]] = []
        for line in self._page.lines[self._top_line() :][: height - 1]:
            is_error = line.is_error or any(line.start <= offset < line.end for offset in errors)
            hit = line.text.lower().find(self.search.lower()) if self.search and self._is_found(line) else 0
            shift = self._shift or (hit - width // 2 if hit + len(self.search) >= width - 1 else 0)
            parts = line_rows(
                line, "bad" if is_error else "", self.search, width - 1, shift=max(0, shift), wrap=self.wrap
            )
            parts = [fit([("▌" if is_error else " ", "bad"), *part], width) for part in parts]
            rows += [(line, on(part, "cursor") if self._is_found(line) else part) for part in parts]
        rows = rows[max(0, len(rows) - height + 1) :] if self._anchor is None else rows[: height - 1]
        self._visible = list(dict.fromkeys(line for line, _ in rows))
        return [self._title(width), *([row for _, row in rows] or [[(f" {self._why_empty()}", "muted")]])]

    def _open(self, path: str | None) -> None:
        self._pager = self._session.pager(path) if path else None
        self._page = Page()
        self.leap(1)

    def _is_found(self, line: Line) -> bool:
        return self._found is not None and line.start <= self._found < line.end

    def _reveal(self, offset: int) -> None:
        """With what led up to it above."""
        self._anchor = offset
        self._found = offset
        self._has_scrolled = False
        self._owed = 0 if self.wrap else -(2 * (self.room - 1) // 3)
        self._shift = 0
        self.fetch()

    def _top_line(self) -> int:
        lines = self._page.lines
        if self._anchor is None:
            return max(0, len(lines) - super().room)
        return max(0, bisect_right(lines, self._anchor, key=lambda line: line.start) - 1)

    def _scroll(self, top: int) -> None:
        page = self._page
        if page.lines:
            last = max(0, len(page.lines) - (1 if self.wrap else self.room))
            reached = max(0, min(top, last))
            self._anchor = page.lines[reached].start
            if top > last and page.at_end:
                self._anchor = None if self._found is None else self._anchor
            elif top > last and not last:  # a stretch of redrawn bars, too long for one page
                self._anchor = page.lines[-1].end
            elif not (top < 0 and page.at_start):
                self._owed += top - reached
            if min(reached, last - reached) < MARGIN // 2:
                self.fetch()

    async def _keep_fetching(self) -> None:
        while True:
            with suppress(TimeoutError):  # it follows more closely while it has the keys
                async with asyncio.timeout(FOLLOW_EVERY if self.active and self._session.is_attended else None):
                    await self._stale.wait()
            self._stale.clear()
            if not (pager := self._pager):
                self._fetched(False)
                continue
            anchor = self._anchor
            room = super().room
            around = (room + 10, 0) if anchor is None else (MARGIN, MARGIN + room)
            try:
                page = await self._session.call(pager.page(anchor, *around))
            except SvigilError as error:
                page = Page(problem=error.message)
            if pager is not self._pager or (page is self._page and not self._owed):
                self._fetched(False)
                continue
            truncated = page.size is not None and page.size < (self._page.size or 0)
            self._page = page
            if truncated:
                self.leap(1)
            elif self._owed and anchor == self._anchor:
                owed = self._owed
                self._owed = 0
                top = self._top_line()
                if owed < 0 and self._found is None and not self.wrap:  # from the last full screen, not from below it
                    top = min(top, max(0, len(page.lines) - self.room))
                self._scroll(top + owed)
            self._fetched(True)

    def _title(self, width: int) -> Row:
        task = self._subject
        page = self._page
        count = self._reading.error_count
        if not task or not self.path:
            return rule([("Log", "")], width, self.active)
        inside = task.work_dir and self.path.startswith(task.work_dir + "/")
        name = posixpath.relpath(self.path, task.work_dir) if inside else self.path
        if not page.lines:
            place = ""
        elif task.phase is Phase.PENDING:
            place = "earlier run"
        elif self._anchor is not None and page.size:
            place = f"{min(100, 100 * self._visible[-1].end // page.size) if self._visible else 0}%"
        else:
            place = "following" if task.phase is Phase.RUNNING else "end"
        labels = {log.path: log.label for log in task.logs}
        label = labels.get(self.path, "")
        status = [
            (page.problem if page.lines else "", "bad"),
            (self.search and f"/{self.search}", "warning"),
            (label if len(labels) > 1 and label != name else "", "accent"),
            (counted(len(labels), "log") if len(labels) > 2 else "", "muted"),
            (place, "muted"),
            (counted(count, "error") if count else "", "bad"),
        ]
        return rule([(shortened_path(name, width // 2 + 8), "")], width, self.active, joined(status))

    def _why_empty(self) -> str:
        task = self._subject
        page = self._page
        if not task or not self.path:
            return task.log_note if task else ""
        if page.problem == "not there":
            if task.started is None:
                return "No log until it starts." if task.active else "It never started."
            return "Waiting for the file to appear…" if task.active else "This file does not exist."
        return page.problem or (
            "" if page.size is None else "Nothing written yet." if task.active else "The file is empty."
        )


def _continues(task: Task, known: Task) -> bool:
    """The queue lags, so the user may be reading a log by the time that it tells of the task's start."""
    return task.id == known.id and known.started in (None, task.started)
