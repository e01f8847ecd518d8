"""The lines of "Needs you"."""

from collections.abc import Sequence

from rich.cells import cell_len

from svigil.backend.model.findings import Concern
from svigil.tui.view.looks import look_of_concern
from svigil.tui.view.spans import Row, fit, spread, width_of


def concern_row(concern: Concern, among: Sequence[Concern], fix: Row, width: int) -> Row:
    """Columns line up across `among`. The fix, and then the note, give way on a narrow screen."""
    look = look_of_concern(concern.kind)
    title = min(max(cell_len(other.title) for other in among), width // 3 + 4)
    subject = min(max(cell_len(other.subject) for other in among), max(width // 3, width - title - 60))
    row: Row = [(f"{look.glyph} ", f"{look.style} bold"), *fit([(concern.title, look.style)], title), ("  ", "")]
    if width - title - subject < 18:
        return fit([*row, (concern.subject, "")], width)
    row += [*fit([(concern.subject, "")], subject), ("  ", ""), (concern.note, "muted")]
    return spread(row, fix if width >= 90 or width_of(row + fix) <= width else [], width)
