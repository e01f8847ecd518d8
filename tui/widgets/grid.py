"""The tasks and steps of the job under the cursor, with the gauges of one of them below."""

from math import ceil
from typing import NamedTuple

from rich.cells import cell_len

from svigil.backend.forecast.finish import finish_of
from svigil.backend.model.jobs import Job
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import counted
from svigil.backend.model.units import MINUTE, format_duration
from svigil.tui.state.board import Board
from svigil.tui.state.cells import Cells
from svigil.tui.state.selection import Selection
from svigil.tui.view.gauges import task_rows
from svigil.tui.view.layout import ABOUT_A_TASK
from svigil.tui.view.lineage import relatives
from svigil.tui.view.looks import FILL, look_of
from svigil.tui.view.spans import Row, fit, joined, rule
from svigil.tui.view.task_table import task_table
from svigil.tui.widgets.rows import Pane
from svigil.tui.widgets.rules import RuleLines

GAUGE_ROWS = 4
LONGEST_LABEL = 14
# A sweep is a table from this width and this many rows on, unless that would hide most of it.
WIDE = 76
FEWEST_ROWS = 10
MOST_PAGES = 4


class GridShape(NamedTuple):
    """Where few enough cells allow it, each has a label; otherwise each row has one."""

    columns: int
    rows: int  # that are shown
    margin: int
    label: int
    is_a_table: bool = False  # each task has a row, with its parameters and its progress

    @property
    def pitch(self) -> int:
        return self.label + 4 if self.label else 2


def shape_of(cells: Cells, width: int, height: int) -> GridShape:
    if len(cells) == 1 and not cells.job.is_array:
        return GridShape(1, 0, 0, 0)
    room = height - ABOUT_A_TASK + 2
    is_a_sweep = cells.job.is_array or cells.job.is_campaign
    if is_a_sweep and width >= WIDE and min(len(cells), FEWEST_ROWS) <= room and len(cells) <= MOST_PAGES * room:
        return GridShape(1, min(room, len(cells)), 0, 0, is_a_table=True)
    rows = max(1, height - 1 - GAUGE_ROWS - (height > 8))
    if len(cells) <= rows * width // 4:
        label = min(LONGEST_LABEL, max(cell_len(cells.label(position)) for position in range(len(cells))))
        columns = max(1, (width - 1) // (label + 4))
        columns = next((n for n in (20, 10, 5) if n <= columns and n * rows >= len(cells) and cells.indices), columns)
        if columns * rows >= len(cells):
            return GridShape(columns, ceil(len(cells) / columns), 0, label)
    margin = len(str(cells.indices[-1] if cells.indices else len(cells))) + 2
    columns = max(1, (width - margin - 2) // 2)
    columns = next((n for n in (100, 50, 40, 30, 25, 20, 10, 5) if n <= columns), columns)
    return GridShape(columns, min(rows, ceil(len(cells) / columns)), margin, 0)


class TaskGrid(Pane):
    def __init__(self, board: Board) -> None:
        super().__init__()
        self._board = board
        self._shape = GridShape(1, 0, 0, 0)
        self._drawn: RuleLines | None = None

    @property
    def _selection(self) -> Selection:
        return self._board.current

    @property
    def room(self) -> int:
        return max(1, self._shape.rows)

    def rows(self, width: int, height: int) -> list[Row]:
        selection = self._selection
        if not (cells := selection.cells):
            return []
        self._drawn = self._rule_lines()
        shape = self._shape = GridShape(1, 0, 0, 0) if self._drawn else shape_of(cells, width, height)
        cursor = selection.position
        total = ceil(len(cells) / shape.columns)
        status: Row = [(f"{cursor + 1:,} of {len(cells):,}", "muted")] if total > shape.rows > 0 else []
        if height < 6 and len(cells) > 1:  # too low for the line that names the task
            status = [(cells.task(cursor).id, "bold")]
        rows = [rule(_title(cells.job, selection.snapshot, selection.place), width, self.active, status)]
        if shape.is_a_table:
            shown = self.window(cursor, total, shape.rows)
            rows += task_table(cells, shown, selection, width, "cursor" if self.active else "surface")
        elif shape.rows:
            rows += [self._row(cells, n, cursor) for n in self.window(cursor // shape.columns, total, shape.rows)]
        if self._drawn:
            rows += self._drawn.rows(width, max(1, height - GAUGE_ROWS), self.window, self._brackets)
        if rows[1:] and height - len(rows) > GAUGE_ROWS:
            rows.append([])
        gauges = task_rows(cells.task(cursor), selection.snapshot, width - 2, height - len(rows))
        return rows + [[(" ", ""), *row] for row in gauges]

    @property
    def _brackets(self) -> str:
        return "accent bold" if self.active else "muted"

    def _rule_lines(self) -> RuleLines | None:
        cells = self._selection.cells
        return RuleLines(self._selection, cells, cells.workflow) if cells and cells.workflow else None

    def move(self, across: int, down: int) -> bool:
        if lines := self._rule_lines():
            return lines.move(across, down)
        position = self._selection.position
        columns = self._shape.columns
        if across == -1 and position % columns == 0:
            return False
        if abs(down) != 1 or 0 <= position // columns + down < ceil(len(self._selection.cells or ()) / columns):
            self._selection.move_to_cell(position + across + down * columns)
        return True

    def point_at(self, x: int, y: int) -> None:
        if self._drawn:
            self._drawn.point_at(x, y)
        shape = self._shape
        column, y = (0, y - 1) if shape.is_a_table else ((x - shape.margin) // shape.pitch, y)
        position = (self._top + y) * shape.columns + column
        if 0 <= y < shape.rows and 0 <= column < shape.columns and position < len(self._selection.cells or ()):
            self._selection.move_to_cell(position)

    def _row(self, cells: Cells, number: int, cursor: int) -> Row:
        shape = self._shape
        snapshot = self._selection.snapshot
        marks = self._selection.marks
        first = number * shape.columns
        name = cells.label(first) if first < len(cells.indices) else "" if cells.indices else str(first)
        row: Row = [(f"{name:>{shape.margin - 1}} ", "muted")] if shape.margin else []
        brackets = self._brackets
        last = min(first + shape.columns, len(cells)) - 1
        record = None
        look = None
        for position in range(first, last + 1):
            if look is None or cells.records[position] is not record:
                record = cells.records[position]
                look = look_of(record, snapshot.reading(record), snapshot.verdict(record))
            marked = " reverse" if marks and (cells.job.id in marks or cells.task(position).id in marks) else ""
            tile = " on-cursor" if look.glyph in FILL else ""  # shows how much is left to fill
            cell: Row = [("●" if marked and tile else look.glyph, f"text{marked}" if marked else look.style + tile)]
            if shape.label:
                style = "bold" if position == cursor else look.style if look.troubled and not marked else "muted"
                cell += fit([(f" {cells.label(position)}", style + marked)], shape.label + 1)
            opening = "[" if position == cursor else "]" if position == cursor + 1 > first and not shape.label else " "
            if position == cursor and (shape.label or position == last):
                closing = "]"
            elif shape.label:
                closing = " "
            else:
                closing = ""
            row += [(opening, brackets), *cell, (closing, brackets)]
        return row


def _title(job: Job, snapshot: Snapshot, place: str) -> Row:
    size = counted(len(job.steps), "step") if job.steps else ""
    finish = None
    if job.is_array or job.is_campaign:
        size = counted(job.size, "job" if job.is_campaign else "task")
        finish = finish_of(job.tasks, snapshot) if job.active else None
    if workflow := snapshot.workflow_in(job):
        size = workflow.manager
    ends = f"ends in ~{format_duration(MINUTE * ceil(finish.seconds / MINUTE))}" if finish else ""
    throttle = f"{job.throttle} at a time" if job.throttle and job.active else ""
    project = job.project if snapshot.has_several_projects else ""
    facts = [(text, "muted") for text in (project, size, throttle, ends)]
    name = [(f"{place}:{job.id}" if place else job.id, "muted"), (job.tasks[0].owner, "accent")]
    return [(job.name, ""), (" ", ""), *joined([*name, (relatives(snapshot.lineage, job.id), ""), *facts])]
