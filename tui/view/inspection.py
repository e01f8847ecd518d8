"""What a look inside a task has found, for the screen and for `svigil inspect`."""

import posixpath
import shlex
from collections.abc import Iterator

from svigil.backend import clock
from svigil.backend.inspection.look import Inspection
from svigil.backend.inspection.processes import Process, State
from svigil.backend.inspection.ranks import Group
from svigil.backend.inspection.summary import spelled_ranks
from svigil.backend.model.text import listed
from svigil.tui.view.looks import moment
from svigil.tui.view.spans import Row, fit, shortened_path, width_of, wrapped

WIDEST_CELL = 26
MOST_PROCESSES = 12


def age_words(found: Inspection) -> str:
    return f"last look, {moment(found.kept_from, clock.now())}" if found.kept_from else ""


def group_rows(found: Inspection, width: int) -> list[Row]:
    """One for each group, without the margin."""
    cells = [_cells(group) for group in found.groups]
    sizes = [min(WIDEST_CELL, max(width_of(row[column]) for row in cells)) for column in range(3)] if cells else []
    return [
        fit(
            [
                *(span for cell, size in zip(row, sizes, strict=False) for span in (*fit(cell, size), ("  ", ""))),
                *row[3],
            ],
            width,
        )
        for row in cells
    ]


def detail_rows(group: Group, width: int) -> Iterator[Row]:
    """Its whole stack, its processes and their files."""
    if not group.members:
        yield from wrapped(
            "Its launcher started it, and no process of it is left. Its log may say why.", "muted", width
        )
        return
    room = max(20, width - 12)
    for number, frame in enumerate(group.stack):
        file = shortened_path(frame.source, max(20, room - len(frame.function) - 2))
        style = "" if frame.is_own else "muted"
        yield [
            _label("Stack", number),
            (frame.function, f"{style} bold" if frame.is_own else style),
            (f"  {file}", "muted"),
        ]
    for number, member in enumerate(group.members[:MOST_PROCESSES]):
        yield [_label("Process", number), (f"{member.node} {member.pid}", ""), (f"  {_command(member)}", "muted")]
    if len(group.members) > MOST_PROCESSES:
        yield [_label("", 1), (f"and {len(group.members) - MOST_PROCESSES:,} more", "muted")]
    for number, path in enumerate(group.members[0].files):
        yield [_label("Files", number), (shortened_path(path, room), "")]


def note_rows(found: Inspection, width: int, how_to_go_native: str) -> list[Row]:
    hint = " `svigil doctor` says how to get them."
    notes = [note + hint if note.endswith(("installed.", "not allowed.")) else note for note in found.notes]
    if how_to_go_native and not found.kept_from and any(group.state is State.BUSY for group in found.groups):
        notes.append(
            f"MPI spins while it waits. {how_to_go_native} to see where each rank is, which pauses it briefly."
        )
    return [row for note in notes for row in wrapped(note, "muted", width)]


def _cells(group: Group) -> list[Row]:
    step = f"step {group.step}" if group.step else ""
    who = step if step and group.ranks == (0,) else f"{step} {spelled_ranks(group.ranks)}".strip()
    mark = ("! ", "warning bold") if group.is_suspect else ("  ", "")
    state = State.WAITING if group.call else group.state  # The call says what for, and its line needs the room.
    where: Row = [(_place(group), "")]
    if group.members and group.members[0].waits_on.startswith("/"):
        where.append((f"  {group.members[0].waits_on}", "muted"))
    return [
        [mark, (who, "warning bold" if group.is_suspect else "bold")],
        [(state, "warning" if group.is_suspect else "")],
        [("" if group.cpu is None else f"{group.cpu:4.0%} CPU", "muted")],
        where,
    ]


def _place(group: Group) -> str:
    """The innermost function, and the user's own line that led there."""
    if not group.stack:
        return f"{_command(group.members[0])} on {listed(group.nodes, 2)}" if group.members else ""
    inner = group.stack[0]
    own = group.own_frame or inner
    return own.place if own is inner else f"{inner.function} ← {own.place}"


def _command(process: Process) -> str:
    return shlex.join([*map(posixpath.basename, process.command[:1]), *process.command[1:]])


def _label(text: str, number: int) -> tuple[str, str]:
    return f"   {'' if number else text:9}", "muted"
