"""The monitor's panes: their layout, and how a snapshot and the cursor reach them."""

import asyncio
import time
from collections.abc import Mapping

from msgspec import structs
from textual.app import ComposeResult
from textual.containers import Container
from textual.message import Message
from textual.screen import Screen

from svigil.backend.errors import InputError, NoSlurmError, SvigilError
from svigil.backend.model.jobs import Task
from svigil.backend.model.reading import UNREAD
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import format_duration
from svigil.tui.keys import FOOTER_PRIORITY, Key
from svigil.tui.session import Session
from svigil.tui.view.header import header_row, notice_rows
from svigil.tui.view.layout import SIDE_BY_SIDE, Heights, share_out
from svigil.tui.view.selection import Selection
from svigil.tui.view.spans import Row, fit, hints, on, width_of
from svigil.tui.widgets.concerns import ConcernList
from svigil.tui.widgets.grid import TaskGrid
from svigil.tui.widgets.jobs import JobList
from svigil.tui.widgets.log import LogView
from svigil.tui.widgets.rows import Pane, Rows

CLOCK_STEP = 1.5  # seconds; a frame that only moves the clocks on is drawn for every other snapshot


class MonitorLayout(Screen[None]):
    AUTO_FOCUS = None
    DEFAULT_CSS = """
    MonitorLayout { overflow: hidden; }
    MonitorLayout #footer { dock: bottom; }
    MonitorLayout #middle { height: auto; }
    MonitorLayout #middle.wide { layout: horizontal; }
    MonitorLayout .wide > JobList { width: 48%; max-width: 80; }
    MonitorLayout .wide > TaskGrid { width: 1fr; margin-left: 1; }
    """

    class Published(Message, bubble=False):
        """The session has a new snapshot."""

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, type(self))

    def __init__(self, session: Session, keys: Mapping[str, Key]) -> None:
        super().__init__()
        self.session = session
        self.keys = keys
        self.selection = Selection(session.snapshot, {ref.job_id for ref in session.refs})
        self.concerns = ConcernList(self.selection, keys)
        self.jobs = JobList(self.selection, session.cluster.config.since, keys["refresh"].shown[0])
        self.grid = TaskGrid(self.selection)
        self.log_view = LogView(session, self._log_fetched)
        self.panes: tuple[Pane, ...] = (self.concerns, self.jobs, self.grid, self.log_view)
        self.pane: Pane = self.jobs
        self.zoomed = False
        self.attempt: Task | None = None  # an earlier run, whose log is shown in place of the present one's
        self._header = Rows(self._header_rows, id="header")
        self._footer = Rows(self._footer_rows, id="footer")
        self._middle = Container(self.jobs, self.grid, id="middle")
        self._arranged: tuple[Heights, int, bool] | None = None
        self._pending_redraw: asyncio.TimerHandle | None = None
        self._sought = list(session.refs)
        self._remark = ""
        self._remark_ends = 0.0

    def compose(self) -> ComposeResult:
        yield from (self._header, self.concerns, self._middle, self.log_view, self._footer)

    def on_mount(self) -> None:
        self._adopt(self.session.snapshot)
        self.redraw()
        self.set_timer(0.08, self.session.painted)  # by then the queue and the first log have been drawn

    def on_resize(self) -> None:
        self.redraw()

    def on_monitor_layout_published(self) -> None:
        self.log_view.fetch()  # which redraws, so that one frame serves both; a slow link is not waited for
        shown = self.selection.snapshot
        snapshot = self.session.snapshot
        has_news = structs.replace(snapshot, taken_at=shown.taken_at) != shown
        if has_news or abs(snapshot.taken_at - shown.taken_at) >= CLOCK_STEP:
            self._adopt(snapshot)

    def _adopt(self, snapshot: Snapshot) -> None:
        self.selection.update(snapshot)
        if isinstance(snapshot.queue.outage, NoSlurmError) and not self.session.cluster.profile.host:
            self.app.exit(snapshot.queue.outage)
        self._seek()
        self._pending_redraw = self._pending_redraw or asyncio.get_running_loop().call_later(0.05, self.redraw)

    def on_pane_used(self, event: Pane.Used) -> None:
        self.activate(event.pane if event.activate else self.pane)

    def activate(self, pane: Pane) -> None:
        self.pane = pane
        if pane in (self.grid, self.log_view):
            self.selection.move_to_cell(self.selection.position)  # from now on it stays there
        if pane is self.concerns and (concerns := self.selection.snapshot.concerns):
            self.selection.choose_concern(self.selection.concern or concerns[0])
            self.redraw()
            diagnosis = self.selection.task and self.selection.snapshot.reading(self.selection.task).diagnosis
            self.log_view.go_to(diagnosis.finding if diagnosis else None)
        self.redraw()

    def remark(self, words: str) -> None:
        """A short answer to a key, in the footer for a while or until the next key."""
        self._remark = words
        self._remark_ends = time.monotonic() + 6
        self._footer.redraw()

    def redraw(self) -> None:
        selection = self.selection
        snapshot = self.selection.snapshot
        if self._pending_redraw:
            self._pending_redraw.cancel()
            self._pending_redraw = None
        if not selection.jobs:
            self.pane = self.jobs
        elif self.pane is self.concerns and not selection.concern:
            self.pane = self.grid  # never the list, where the next key would mean the whole array
        task = selection.task
        if self.attempt and not (task and task.id == self.attempt.id):
            self.attempt = None
        self.session.focus(task.id if task else None)
        self.log_view.show(self.attempt or task, snapshot.reading(task) if task and not self.attempt else UNREAD)
        self._arrange()
        for pane in self.panes:
            pane.active = pane is self.pane
        for part in (self._header, *self.panes, self._footer):
            part.redraw()

    def _log_fetched(self, changed: bool) -> None:
        if self._pending_redraw:
            self.redraw()
        elif changed:
            self.log_view.redraw()

    def on_unmount(self) -> None:
        if self._pending_redraw:
            self._pending_redraw.cancel()

    def _seek(self) -> None:
        """Put the cursor on the JOB of the command line, once it is known whether there is one."""
        queue = self.selection.snapshot.queue
        jobs = self.selection.jobs
        for ref in self._sought:
            if found := next(((job, tasks) for job in jobs if (tasks := job.select(ref))), None):
                whole = ref.spans is None and ref.step is None
                self.selection.move_to_row(jobs.index(found[0]))
                if not whole:
                    self.selection.move_to(found[1][0].id)
                self.pane = self.jobs if whole else self.grid
                self._sought = []
            elif ref in queue.unknown:
                try:
                    queue.resolve([ref])
                except InputError as unknown:
                    self.app.exit(unknown)
                except SvigilError as unsure:
                    self._sought = []
                    self.notify(str(unsure), severity="warning", markup=False)

    def _arrange(self) -> None:
        width, height = self.app.size
        head = len(self._header_rows(width, height))
        rows = max(2, height - head - 1)
        if self.zoomed:
            heights = Heights(*(rows if pane is self.pane else 0 for pane in self.panes))
        else:
            heights = share_out(width, rows, len(self.selection.snapshot.concerns), len(self.selection.jobs))
        wide = width >= SIDE_BY_SIDE and bool(heights.jobs and heights.grid)
        if (heights, head, wide) != self._arranged:
            self._arranged = (heights, head, wide)
            self._middle.set_class(wide, "wide")
            self._header.styles.height = head
            for pane, share in zip(self.panes, heights, strict=True):
                pane.display = share > 0
                pane.styles.height = share

    def _header_rows(self, width: int, _: int) -> list[Row]:
        session = self.session
        snapshot = self.selection.snapshot
        flags: Row = []
        if session.simulated:
            flags += [(" ", ""), (" simulated ", "warning reverse")]
        if session.cluster.config.read_only:
            flags.append(("  read-only", "warning"))
        expires_at = session.cluster.link.expires_at
        if expires_at and expires_at > snapshot.taken_at and width >= 100:
            flags.append((f"  certificate {format_duration(expires_at - snapshot.taken_at)}", "muted"))
        notices = notice_rows(snapshot, expires_at, session.cluster.profile.renew, width)
        return [header_row(snapshot, flags, width), *notices[: max(3, self.app.size.height // 8)]]

    def _footer_rows(self, width: int, _: int) -> list[Row]:
        if self._remark and time.monotonic() < self._remark_ends:
            return [on(fit([(f" {self._remark}", "warning")], width), "surface")]
        labels = {name: key.footer for name, key in self.keys.items() if key.footer}
        if self.log_view.search:
            labels["next_error"] = "next match"
        if marked := len(self.selection.marks):
            labels["cancel"] = f"cancel {marked:,} marked"  # they may be out of sight, and they outrank the cursor
        names = list(FOOTER_PRIORITY)
        while (
            width_of(row := hints((self.keys[n].shown[0], labels[n]) for n in labels if n in names)) > width + 1
            and names
        ):
            names.pop()
        return [
            on(fit(row if width_of(row) <= width else [*row[:-1], (row[-1][0].rstrip(), "muted")], width), "surface")
        ]
