"""The lines of "Needs you"."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from svigil.backend.model.findings import Concern
from svigil.backend.model.parameters import words
from svigil.backend.model.snapshot import Snapshot
from svigil.tui.view.looks import look_of_concern
from svigil.tui.view.spans import DOT, Row, fit, joined, spread, width_of

LONGEST_PARAMETERS = 32


class Wordings(NamedTuple):
    one_row: Row
    in_full: list[Row]  # two rows, where one would cut the note short


def concern_rows(concern: Concern, among: Sequence[Concern], fix: Row, width: int, snapshot: Snapshot) -> Wordings:
    """Columns line up across `among`, but a long subject pushes its note aside rather than being cut."""
    look = look_of_concern(concern.kind)
    parameters = textwrap.shorten(
        words(snapshot.shared_parameters(concern.task_ids)), LONGEST_PARAMETERS, placeholder="…"
    )
    title = min(max(cell_len(other.title) for other in among), width // 3 + 4)
    own = _subject(concern, snapshot)
    widths = [width_of(_subject(other, snapshot)) for other in among]
    subject = max((each for each in widths if each <= width // 4), default=0)
    subject = min(max(subject, width_of(own)), max(width // 2, width - title - 50))
    row: Row = [(f"{look.glyph} ", f"{look.style} bold"), *fit([(concern.title, look.style)], title), ("  ", "")]
    start = [*row, *own]
    row += [*fit(own, subject), ("  ", "")]
    first, *rest = concern.note.split(DOT)
    note = joined([(first, "muted"), (parameters, ""), *((part, "muted") for part in rest)])
    fix = fix if width >= 70 else []
    one_row = spread(row + note, fix, width)
    if width_of([*row, *note[:1], *fix]) <= width and width_of(own) <= subject:
        return Wordings(one_row, [one_row])
    return Wordings(one_row, [spread(start, fix, width), fit([("  ", ""), *note], width)])


def _subject(concern: Concern, snapshot: Snapshot) -> Row:
    is_named = concern.project and snapshot.has_several_projects
    return [(f"{concern.project}: " if is_named else "", "muted"), (concern.subject, "")]
