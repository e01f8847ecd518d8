"""How far a forward is, and the lines that the user needs of it."""

from rich.style import Style

from svigil.backend.forward.status import Status
from svigil.tui.view.spans import Row, fit, on, wrapped


def server_rows(status: Status, has_failed: bool, width: int) -> list[Row]:
    opening = status.opening
    glyph = ("● ", "good") if opening else ("✗ ", "bad") if has_failed else ("○ ", "muted")
    words = status.words + (" If it announces none, press p to give its port." if status.lacks_port else "")
    rows = [[], *wrapped(words, "", width, glyph)]
    if opening:
        rows += wrapped(opening.directions, "", width, ("  ", ""))
        if command := opening.place.ssh_command:
            rows += [[], *_field(command, Style(bold=True), width)]
        rows += [[], *_field(opening.url, Style(bold=True, link=opening.url), width), []]
        rows += wrapped("It stays open until the job ends or you quit svigil.", "muted", width, ("  ", ""))
    return [on(fit(row, width), "surface") for row in (*rows, [])]


def _field(text: str, style: Style, width: int) -> list[Row]:
    """Unlike `wrapped`, this leaves a token as it is, and adds nothing that would be selected with it."""
    lines = (text[start : start + width] for start in range(0, len(text), width))
    return [[(line, style), (" " * (width - len(line)), Style())] for line in lines]
