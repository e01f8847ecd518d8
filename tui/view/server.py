"""How far a forward is, and the lines that the user needs of it."""

from rich.style import Style

from svigil.backend.forward.status import Status
from svigil.tui.view.spans import Row, wrapped


def server_rows(status: Status, has_failed: bool, width: int) -> list[Row]:
    if not (opening := status.opening):
        words = status.words + (" If it announces none, press p to give its port." if status.lacks_port else "")
        return [[], *wrapped(words, "", width, ("✗ ", "bad") if has_failed else ("○ ", "muted")), []]
    rows = [[], *wrapped(status.words, "", width, ("● ", "good")), *wrapped(opening.directions, "", width, ("  ", ""))]
    if command := opening.place.ssh_command:
        rows += [[], *_whole(command, Style(bold=True), width)]
    rows += [[], *_whole(opening.url, Style(bold=True, link=opening.url), width), []]
    return [*rows, *wrapped("It stays open until the job ends or you quit svigil.", "muted", width, ("  ", "")), []]


def _whole(text: str, style: Style, width: int) -> list[Row]:
    """Unlike `wrapped`, this leaves a token as it is, and adds nothing that would be selected with it."""
    return [[(text[start : start + width], style)] for start in range(0, len(text), width)]
