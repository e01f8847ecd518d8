"""What stands in place of the grid for a workflow: a line for each rule, with the samples behind its counts."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from svigil.backend.model.workflows import Workflow
from svigil.tui.state.cells import Cells
from svigil.tui.state.selection import Selection
from svigil.tui.view.spans import Row, width_of
from svigil.tui.view.workflows import RuleColumns, rule_row, sample_cells, titles_row


class RuleLines:
    def __init__(self, selection: Selection, cells: Cells, workflow: Workflow) -> None:
        self._selection = selection
        self._lines = cells.lines
        self._workflow = workflow
        self._starts = [0, *accumulate(len(line.tasks) for line in cells.lines)]  # of each line among the cells
        self._line = bisect_right(self._starts, selection.position) - 1
        self._place = selection.position - self._starts[self._line]
        self._edges: dict[int, list[tuple[int, int]]] = {}  # by row: where each cell begins, and its position

    def rows(self, width: int, room: int, window: Callable[[int, int, int], range], brackets: str) -> list[Row]:
        selection = self._selection
        columns = RuleColumns.of(self._workflow, width)
        rows = [titles_row(columns)] if room > 1 else []
        for number in window(self._line, len(self._lines), room - len(rows)):
            rule, tasks = self._lines[number]
            cursor = self._place if number == self._line else None
            row = rule_row(rule, columns, is_chosen=cursor is not None)
            cells = sample_cells(tasks, cursor, selection.snapshot, selection.marks, width - columns.width, brackets)
            for place, cell in cells.items():
                self._edges.setdefault(len(rows), []).append((width_of(row), self._starts[number] + place))
                row += cell
            rows.append(row + [("…", "muted")] * (max(cells, default=0) < len(tasks) - 1))
        return rows

    def move(self, across: int, down: int) -> bool:
        """Up and down lead to the first sample of another rule. Return False where the move leads out of the pane."""
        if across:
            last = len(self._lines[self._line].tasks) - 1
            self._selection.move_to_cell(self._starts[self._line] + max(0, min(self._place + across, last)))
            return self._place + across >= 0
        filled = [number for number, line in enumerate(self._lines) if line.tasks]
        target = max(0, min(filled.index(self._line) + down, len(filled) - 1))
        self._selection.move_to_cell(self._starts[filled[target]])
        return True

    def point_at(self, x: int, y: int) -> None:
        if edges := self._edges.get(y):
            self._selection.move_to_cell(max((position for edge, position in edges if edge <= x), default=edges[0][1]))
