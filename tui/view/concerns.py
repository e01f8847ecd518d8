"""The lines of "Needs you"."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from svigil.backend.model.findings import Concern
from svigil.backend.model.parameters import words
from svigil.backend.model.snapshot import Snapshot
from svigil.tui.view.looks import look_of_concern
from svigil.tui.view.spans import DOT, Row, fit, joined, spread

LONGEST_PARAMETERS = 32


def concern_row(concern: Concern, among: Sequence[Concern], fix: Row, width: int, snapshot: Snapshot) -> Row:
    """Columns line up across `among`, but a long subject pushes its note aside rather than being cut."""
    look = look_of_concern(concern.kind)
    parameters = textwrap.shorten(
        words(snapshot.shared_parameters(concern.task_ids)), LONGEST_PARAMETERS, placeholder="…"
    )
    title = min(max(cell_len(other.title) for other in among), width // 3 + 4)
    widths = [cell_len(other.subject) for other in among]
    subject = max((each for each in widths if each <= width // 4), default=0)
    subject = min(max(subject, cell_len(concern.subject)), max(width // 2, width - title - 50))
    row: Row = [(f"{look.glyph} ", f"{look.style} bold"), *fit([(concern.title, look.style)], title), ("  ", "")]
    row += [*fit([(concern.subject, "")], subject), ("  ", "")]
    first, *rest = concern.note.split(DOT)
    row += joined([(first, "muted"), (parameters, ""), *((part, "muted") for part in rest)])
    return spread(row, fix if width >= 70 else [], width)
