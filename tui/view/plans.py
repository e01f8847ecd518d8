"""A plan and its outcome, as the dialog, the journal and the commands show them."""

import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator

from svigil.backend.actions.plan import Plan
from svigil.backend.actions.rerun.rerun import FROM_THE_TOP
from svigil.backend.history.journal import Entry
from svigil.backend.model.partitions import Capacity
from svigil.backend.model.text import plain, plain_lines
from svigil.backend.model.units import format_duration
from svigil.tui.view.spans import Row

UNWRAPPED = sys.maxsize
MOST_LINES = 400  # of one script, difference or command
_OTHER_WAYS = {
    "--follow-on": "continue in a new job, only if this one times out",
    "--restart": "start it again now, with the longer limit",
    "--request": "write a request for the administrators",
}


def said(mark: str, text: str, width: int, style: str = "", mark_style: str = "") -> list[Row]:
    """Wrapped, with the mark in the margin."""
    lines = textwrap.wrap(plain(text), max(10, width - 2), break_on_hyphens=False)
    return [[(f"{' ' if number else mark} ", mark_style or style), (line, style)] for number, line in enumerate(lines)]


def plan_rows(plan: Plan, width: int, code_width: int = 0, spell: Callable[[str], str] = str) -> Iterator[Row]:
    """`spell` can reword the sentences that name a flag."""
    for effect in plan.effects:
        yield from said("•", effect, width, mark_style="accent")
    for mark, style, sentences in (
        ("?", "warning bold", [doubt.words for doubt in plan.doubts]),
        ("✗", "bad", plan.refusals),
        ("!", "warning", plan.warnings),
        (" ", "muted", plan.notes),
    ):
        for sentence in sentences:
            yield from said(mark, spell(sentence), width, style)
    drafts = {f"The script for {step_id}": script for step_id, script in plan.drafts.items()}
    for title, text in (plan.documents | drafts).items():
        yield []
        yield [(title, "bold")]
        for line in _lines(text):
            style = {"+": "good", "-": "bad", "@": "muted", "#": "muted"}.get(line[:1], "")
            yield from _code(" ", line, code_width or width, style) or [[]]
    if plan.steps:
        yield []
        yield from command_rows(plan.commands, code_width or width)


def command_rows(commands: Iterable[str], width: int) -> Iterator[Row]:
    for command in commands:
        for number, line in enumerate(_lines(command)):
            yield from _code(" " if number or line.startswith("#") else "$", line, width, "muted")


def outcome_rows(entry: Entry, width: int) -> Iterator[Row]:
    if entry.results is None:
        yield from said("?", "It was begun, and has not been checked yet.", width, "warning")
    for result in entry.results or ():
        yield from said("✓" if result.ok else "✗", f"{result}.", width, mark_style="good" if result.ok else "bad")
    for complaint in () if entry.ok else entry.complaints:
        yield from said(" ", f"Reason: {complaint}", width, "bad")


def other_way_rows(spell: Callable[[str], str], width: int) -> Iterator[Row]:
    """What is left once Slurm has refused to extend a running job. `spell` gives what to type for a flag."""
    refused = "Slurm refused: only its operators may extend a running job, so it runs on untouched. You can instead:"
    yield from said("!", refused, width, "bold")
    for flag, effect in _OTHER_WAYS.items():
        yield [(f"  {spell(flag)} ", "accent"), (effect, "muted")]
    yield from said("!", f"For the first two: {FROM_THE_TOP[0].lower()}{FROM_THE_TOP[1:]}", width, "warning")


def capacity_rows(capacity: Capacity) -> Iterator[Row]:
    wide = max((len(room.partition.name) for room in capacity.rooms), default=0)
    for room in capacity.rooms:
        own = room.partition
        free, of, what = (room.free_gpus, room.gpus, "GPUs") if room.gpus else (room.free_cpus, room.cpus, "CPUs")
        limit = f"up to {format_duration(own.max_time)}" if own.max_time else "no limit"
        state = ", preemptible" if own.preemptible else ""
        if own.state != "UP":
            state += f", {own.state.lower()}"
        yield [
            (f"  {own.name:{wide}}  ", "bold"),
            ("" if capacity.nodes_hidden else f"{f'{free}/{of}':>7} {what} free", "good" if free else "muted"),
            (f"  {room.pending:3} waiting  {limit}{state}", "muted"),
        ]


def _lines(text: str) -> list[str]:
    lines = plain_lines(text.rstrip("\n")).split("\n")
    if len(lines) > MOST_LINES:
        return [*lines[:MOST_LINES], f"# and {len(lines) - MOST_LINES:,} more lines"]
    return lines


def _code(mark: str, line: str, width: int, style: str) -> list[Row]:
    pieces = textwrap.wrap(line, max(10, width - 2), subsequent_indent="  ", break_on_hyphens=False)
    return [[(f"{' ' if number else mark} ", "faint"), (piece, style)] for number, piece in enumerate(pieces)]
