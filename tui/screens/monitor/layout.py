"""The monitor's panes: their layout, and how a snapshot and the cursor reach them."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec import structs
from textual.app import ComposeResult
from textual.containers import Container
from textual.message import Message
from textual.screen import Screen

from svigil.backend import clock
from svigil.backend.errors import InputError, NoSlurmError, SvigilError
from svigil.backend.model.jobs import Task
from svigil.backend.model.reading import UNREAD
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import format_duration
from svigil.tui.keys import Key
from svigil.tui.session import Session
from svigil.tui.state.board import Board
from svigil.tui.state.selection import Selection
from svigil.tui.view import footer
from svigil.tui.view.header import colleagues_notices, header_rows, notice_rows, notices_of
from svigil.tui.view.layout import SIDE_BY_SIDE, Heights, share_out
from svigil.tui.view.spans import Row, fit, hints, on
from svigil.tui.widgets.concerns import ConcernList
from svigil.tui.widgets.grid import TaskGrid
from svigil.tui.widgets.jobs import JobList
from svigil.tui.widgets.log import LogView
from svigil.tui.widgets.rows import Pane, Rows

ROWS_FOR_NEWS = 16
CLOCK_STEP = 1.5  # seconds; a frame that only moves the clocks on is drawn for every other snapshot


class MonitorLayout(Screen[None]):
    AUTO_FOCUS = None
    DEFAULT_CSS = """
    MonitorLayout { overflow: hidden; }
    MonitorLayout #footer { dock: bottom; }
    MonitorLayout #middle { height: auto; }
    MonitorLayout #middle.wide { layout: horizontal; }
    MonitorLayout .wide > JobList { width: 48%; max-width: 76; }
    MonitorLayout .wide > TaskGrid { width: 1fr; margin-left: 1; }
    """

    class Published(Message, bubble=False):
        """The session has a new snapshot."""

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, type(self))

    def __init__(self, sessions: Sequence[Session], keys: Mapping[str, Key]) -> None:
        super().__init__()
        self.sessions = sessions
        self.keys = keys
        self.session_of = {
            part: session
            for session in sessions
            for part in (
                Selection(session.snapshot, {ref.job_id for ref in session.refs}, session.place),
                Selection(session.colleagues, place=session.place, is_own=False),
            )
        }
        self.board = Board(list(self.session_of))
        self.concerns = ConcernList(self.board, keys)
        self.jobs = JobList(self.board, sessions[0].cluster.config.since, keys["refresh"].shown[0])
        self.grid = TaskGrid(self.board)
        self.log_view = LogView(sessions[0], self._log_fetched)
        self.panes: tuple[Pane, ...] = (self.concerns, self.jobs, self.grid, self.log_view)
        self.pane: Pane = self.jobs
        self.zoomed = False
        self.has_acted = False  # so that the journal has something to show
        self.attempt: Task | None = None  # an earlier run, whose log is shown in place of the present one's
        self._header = Rows(self._header_rows, id="header")
        self._footer = Rows(self._footer_rows, id="footer")
        self._middle = Container(self.jobs, self.grid, id="middle")
        self._arranged: tuple[Heights, int, bool] | None = None
        self._pending_redraw: asyncio.TimerHandle | None = None
        self._sought = [(part, ref) for part in self.board.own for ref in self.session_of[part].refs]
        self._shown = self.selection
        self._remark = ""
        self._remark_ends = 0.0

    @property
    def selection(self) -> Selection:
        return self.board.current

    @property
    def session(self) -> Session:
        """That of the job under the cursor."""
        return self.session_of[self.selection]

    def compose(self) -> ComposeResult:
        yield from (self._header, self.concerns, self._middle, self.log_view, self._footer)

    def on_mount(self) -> None:
        self._adopt()
        self.redraw()
        for session in self.sessions:
            self.set_timer(0.08, session.painted)  # by then the queue and the first log have been drawn

    def on_resize(self) -> None:
        self.redraw()

    def on_monitor_layout_published(self) -> None:
        self.log_view.fetch()  # which redraws, so that one frame serves both; a slow link is not waited for
        if any(_is_worth_drawing(self._latest(part), part.snapshot) for part in self.board.parts):
            self._adopt()

    def _latest(self, part: Selection) -> Snapshot:
        return self.session_of[part].snapshot if part.is_own else self.session_of[part].colleagues

    def _adopt(self) -> None:
        for part in self.board.parts:
            part.update(self._latest(part))
        outage = self.board.parts[0].snapshot.queue.outage
        if isinstance(outage, NoSlurmError) and not (self.session.cluster.profile.host or self.sessions[1:]):
            self.app.exit(outage)
        self._seek()
        if not self._pending_redraw:
            # The redraw goes through the screen's messages, so it is dropped if the screen has gone by then.
            self._pending_redraw = asyncio.get_running_loop().call_later(0.05, self.call_later, self.redraw)

    def on_pane_used(self, event: Pane.Used) -> None:
        self.activate(event.pane if event.activate else self.pane)

    def activate(self, pane: Pane) -> None:
        self.pane = pane
        if pane in (self.grid, self.log_view):
            self.selection.move_to_cell(self.selection.position)  # from now on it stays there
        if pane is self.concerns and self.board.concerns:
            self.board.choose_line(self.board.line or 0)
            self.redraw()
            diagnosis = self.selection.task and self.selection.snapshot.reading(self.selection.task).diagnosis
            self.log_view.go_to(diagnosis.finding if diagnosis else None)
        self.redraw()

    def remark(self, words: str) -> None:
        """A short answer to a key, in the footer for a while or until the next key."""
        self._remark = words
        self._remark_ends = clock.monotonic() + 6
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
        if self.attempt and not (task and task.id == self.attempt.id and selection is self._shown):
            self.attempt = None
        self._shown = selection
        for own in self.board.own:
            self.session_of[own].focus(task.id if task and own is selection else None)
        reading = snapshot.reading(task) if task and not self.attempt else UNREAD
        self.log_view.show(self.session, self.attempt or task, reading)
        self.jobs.colleagues = str(self.session.whose)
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

    def _seek(self) -> None:
        """Put the cursor on the JOB of the command line, once it is known whether there is one."""
        for part, ref in self._sought:
            queue = part.snapshot.queue
            jobs = part.jobs
            if found := next(((job, tasks) for job in jobs if (tasks := job.select(ref))), None):
                whole = ref.spans is None and ref.step is None
                self.board.enter(part)
                part.move_to_row(jobs.index(found[0]))
                if not whole:
                    part.move_to(found[1][0].id)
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
            heights = share_out(width, rows, self.concerns.wanted(width), len(self.board.rows), self._largest_sweep())
        wide = width >= SIDE_BY_SIDE and bool(heights.jobs and heights.grid)
        if (heights, head, wide) != self._arranged:
            self._arranged = (heights, head, wide)
            self._middle.set_class(wide, "wide")
            self._header.styles.height = head
            for pane, share in zip(self.panes, heights, strict=True):
                pane.display = share > 0
                pane.styles.height = share

    def _largest_sweep(self) -> int:
        """The layout suits the largest, so that it stands still while the cursor moves."""
        sweeps = (job.size for _, job in islice(self.board.rows, 50) if job.is_array or job.is_campaign)
        return max(sweeps, default=0)

    def _header_rows(self, width: int, _: int) -> list[Row]:
        notices = []
        for part, session in self.session_of.items():
            cluster = session.cluster
            if part.is_own:
                own = notices_of(part.snapshot, cluster.link.expires_at, cluster.profile.renew, is_alone=not part.place)
            else:
                own = [] if session.snapshot.queue.outage else colleagues_notices(part.snapshot)
            notices += [(f"{part.place}: {text}" if part.place else text, style) for text, style in own]
        clusters = [(part.snapshot, _flags(self.session_of[part], part.snapshot, width)) for part in self.board.own]
        told = notice_rows(notices, width)[: max(3, self.app.size.height // 8)]
        return [*header_rows(clusters, width), *told, *self._news_rows(width)]

    def _news_rows(self, width: int) -> list[Row]:
        for session in self.sessions if self.app.size.height >= ROWS_FOR_NEWS else ():
            if news := session.missed:
                from svigil.tui.view.news import headline  # too slow for the start, and loaded by now

                key = hints([(self.keys["news"].shown[0], f"news of {session.place}" if session.place else "news")])
                return [headline(news, session.snapshot.taken_at, key, width)]
        return []

    def _footer_rows(self, width: int, _: int) -> list[Row]:
        if self._remark and clock.monotonic() < self._remark_ends:
            return [on(fit([(f" {self._remark}", "warning")], width), "surface")]
        selection = self.selection
        labels = {"next_error": "next match"} if self.log_view.search else {}
        if marked := self.board.marked:
            labels["cancel"] = f"cancel {marked:,} marked"  # they may be out of sight, and they outrank the cursor
            labels["back"] = "unmark" if self.pane is self.jobs else "back"
            names = footer.for_marks()
        elif self.pane is self.log_view or self.log_view.search:
            names = footer.for_log(selection, searching=bool(self.log_view.search))
        elif self.pane is self.concerns:
            names = footer.for_concern(selection)
            labels |= footer.labels_for(selection)
        elif self.pane is self.grid:
            names = footer.for_task(selection)
            labels |= footer.labels_for(selection)
        else:
            names = footer.for_job(selection)
            labels |= footer.labels_for(selection) if len(selection.cells or ()) == 1 else {}
        names = iter([*islice(names, 3), "journal", *names]) if self.has_acted else names
        labels |= footer.label_for_other_log(self.log_view.subject, self.log_view.path)
        off = footer.ACTIONS | {"open"} if self.session.cluster.config.read_only else frozenset()
        off = off if selection.is_own else footer.OWN_ONLY
        return [on(footer.row([name for name in names if name not in off], self.keys, labels, width), "surface")]


def _is_worth_drawing(snapshot: Snapshot, shown: Snapshot) -> bool:
    has_news = structs.replace(snapshot, taken_at=shown.taken_at) != shown
    return has_news or abs(snapshot.taken_at - shown.taken_at) >= CLOCK_STEP


def _flags(session: Session, snapshot: Snapshot, width: int) -> Row:
    flags: Row = []
    if session.simulated:
        flags += [(" ", ""), (" simulated ", "warning reverse")]
    if session.cluster.config.read_only:
        flags.append(("  read-only", "warning"))
    expires_at = session.cluster.link.expires_at
    if expires_at and expires_at > snapshot.taken_at and width >= 100:
        flags.append((f"  certificate {format_duration(expires_at - snapshot.taken_at)}", "muted"))
    return flags
