"""The list of jobs."""

import textwrap

from svigil.backend.model.jobs import Job
from svigil.backend.model.units import format_duration
from svigil.tui.state.board import Board
from svigil.tui.state.selection import Selection, job_ids
from svigil.tui.view.jobs import Widths, column_widths, job_row
from svigil.tui.view.spans import Row, joined, on, rule
from svigil.tui.widgets.rows import Pane


class JobList(Pane):
    def __init__(self, board: Board, since: float, retry_key: str) -> None:
        super().__init__()
        self.colleagues = ""  # whose jobs are listed too
        self._board = board
        self._since = since
        self._retry_key = retry_key
        self._measured: tuple[list[tuple[Selection, Job]], int, Widths] | None = None

    def rows(self, width: int, height: int) -> list[Row]:
        board = self._board
        selection = board.current
        jobs = board.rows
        shown = self.window(board.row, len(jobs), height - 1)
        status = [
            (f"{board.marked:,} marked" if board.marked else "", "accent"),
            (selection.filter and f"filter: {selection.filter}", "warning"),
            (self.colleagues and f"with {self.colleagues}", "accent"),
            (f"by {selection.order}" if selection.order != "state" else "", "muted"),
            (f"{board.row + 1:,} of {len(jobs):,}" if len(jobs) > len(shown) else "", "muted"),
        ]
        rows = [rule([("Jobs", "")], width, self.active, joined(status))]
        if not jobs:
            return rows + self._why_empty(width)
        if not self._measured or self._measured[0] is not jobs or self._measured[1] != width:
            self._measured = (jobs, width, column_widths(jobs, width))
        for number in shown:
            part, job = jobs[number]
            here = number == board.row
            marked = part.marks.issuperset(job_ids(job))
            edge = ("*" if marked else "▌" if here else " ", "accent bold" if self.active or marked else "muted")
            row = [edge, *job_row(job, part.snapshot, self._measured[2], width - 2), (" ", "")]
            rows.append(on(row, "cursor" if self.active else "surface") if here else row)
        return rows

    def move(self, across: int, down: int) -> bool:
        if across or (down == -1 and self._board.row == 0):
            return False
        self._board.move_to_row(self._board.row + down)
        return True

    def point_at(self, x: int, y: int) -> None:
        if self._top + y < len(self._board.rows):
            self._board.move_to_row(self._top + y)

    def _why_empty(self, width: int) -> list[Row]:
        own = self._board.own
        unsure = (part for part in own if part.snapshot.queue.outage or part.snapshot.queue.polled_at is None)
        part = next(unsure, own[0])
        queue = part.snapshot.queue
        if any(each.snapshot.jobs for each in self._board.parts):
            words = "No job matches the filter. Esc clears it."
            style = "muted"
        elif queue.outage:
            why = f"on {part.place} are unknown." if part.place else f"are unknown. {queue.outage}"
            words = f"Your jobs {why}\n{self._retry_key} tries again now."
            style = "bad"
        elif queue.polled_at is None:
            words = "Asking Slurm…"
            style = "muted"
        else:
            period = format_duration(queue.history_reach or self._since)
            history = "" if queue.accounting_outage else f", and none ended in the last {period}"
            words = f"You have no jobs in the queue{history}."
            style = "muted"
        lines = (
            line for paragraph in words.splitlines() for line in textwrap.wrap(paragraph, min(90, max(10, width - 4)))
        )
        return [[(f"  {line}", style)] for line in ("", *lines)]
