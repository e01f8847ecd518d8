"""Joins all clusters into one list and one "Needs you". Each has its own Selection, since job ids can repeat."""

from collections.abc import Sequence
from operator import is_

from msgspec import structs

from svigil.backend.model.findings import Concern
from svigil.backend.model.jobs import Job
from svigil.tui.state.selection import ORDERS, Selection


class Board:
    def __init__(self, parts: Sequence[Selection]) -> None:
        self.parts = parts
        self._current = parts[0]
        self._listed: list[list[Job]] = []  # what the rows were made from
        self._rows: list[tuple[Selection, Job]] = []
        self._numbers: dict[Selection, list[int]] = {}  # where each part's jobs are among the rows

    @property
    def own(self) -> list[Selection]:
        """Return the selections of the user's own jobs, one for each cluster."""
        return [part for part in self.parts if part.is_own]

    @property
    def current(self) -> Selection:
        """Return the selection that the cursor is in."""
        if not self._current.jobs and self.rows:
            self._current = self.rows[0][0]
        return self._current

    @property
    def rows(self) -> list[tuple[Selection, Job]]:
        """Return the rows of the job list in order, with colleagues' jobs last."""
        listed = [part.jobs for part in self.parts]
        if not self._listed or not all(map(is_, listed, self._listed)):
            order = ORDERS[self._current.order]
            rows = ((part, job) for part in self.parts for job in part.jobs)
            self._listed = listed
            self._rows = sorted(rows, key=lambda row: (not row[0].is_own, order(row[1], row[0].snapshot)))
            self._numbers = {part: [] for part in self.parts}
            for number, (part, _) in enumerate(self._rows):
                self._numbers[part].append(number)
        return self._rows

    @property
    def row(self) -> int:
        return self._numbers[self.current][self.current.row] if self.rows else 0

    @property
    def concerns(self) -> list[tuple[Selection, Concern]]:
        """Return the lines of "Needs you", worst first. With several clusters, each line names its cluster."""
        found = [(part, concern) for part in self.parts for concern in part.snapshot.concerns]
        if not (found and found[0][0].place):
            return found
        from svigil.backend.monitor.needs_you.concerns import ORDER  # too slow for the start, and loaded by now

        found.sort(key=lambda line: ORDER.index(line[1].group))
        return [(part, structs.replace(each, subject=f"{part.place}: {each.subject}")) for part, each in found]

    @property
    def line(self) -> int | None:
        """Return the number of the chosen line of "Needs you", if one is chosen."""
        chosen = self.current.concern
        keys = [(part, concern.key) for part, concern in self.concerns]
        return keys.index((self.current, chosen.key)) if chosen else None

    @property
    def marked(self) -> int:
        return sum(len(part.marks) for part in self.parts)

    def move_to_row(self, row: int) -> None:
        if self.rows:
            row = max(0, min(row, len(self.rows) - 1))
            self._current = self.rows[row][0]
            self._current.move_to_row(self._numbers[self._current].index(row))

    def move_to(self, part: Selection, task_id: str) -> bool:
        found = part.move_to(task_id)
        self.enter(part)
        return found

    def choose_line(self, number: int, step: int = 0) -> None:
        for part, concern in self.concerns[number : number + 1]:
            part.choose_concern(concern, step if part is self.current else 0)
            self.enter(part)

    def enter(self, part: Selection) -> None:
        """Move the cursor into a selection. The others take its filter, which it may have cleared to show a task."""
        self._current = part
        self.set_filter(part.filter)

    def move_to_trouble(self) -> bool:
        """Move to the next troubled cell of this job or of the user's later jobs. Return whether there is one."""
        here = self.current.position
        first = self.row
        count = len(self.rows)
        for offset in range(count + bool(count)):
            part, job = self.rows[row := (first + offset) % count]
            found = next(part.cells_of(job).troubled(part.snapshot, -1 if offset else here), None)
            if part.is_own and found is not None and (offset or found > here):
                self.move_to_row(row)
                part.move_to_cell(found)
                return True
        return False

    def set_filter(self, words: str) -> None:
        for part in self.parts:
            if part.filter != words:
                part.set_filter(words)

    def next_order(self) -> None:
        for part in self.parts:
            part.next_order()

    def clear_marks(self) -> None:
        for part in self.parts:
            part.marks.clear()
