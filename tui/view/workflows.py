"""A workflow as one row, and each of its rules as one line."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from svigil.backend.model.jobs import Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome
from svigil.backend.model.work import work_of
from svigil.backend.model.workflows import Rule, Workflow
from svigil.tui.view.looks import OUTCOMES, count_style, look_of
from svigil.tui.view.spans import Row, bar, fit, joined, shortened_path, width_of

LONGEST_SAMPLE = 14
_COUNTS = {"done": Outcome.SUCCEEDED, "run": Outcome.RUNNING, "wait": Outcome.PENDING, "fail": Outcome.FAILED}


def workflow_summary(workflow: Workflow, outcome: Outcome, room: int) -> Row:
    done, running, _, failed = (sum(each) for each in zip(*map(_counts, workflow.rules), strict=True))
    shares = [
        (count / workflow.total, style) for count, style in ((done, "good"), (failed, "bad"), (running, "accent"))
    ]
    is_plain = outcome in (Outcome.RUNNING, Outcome.SUCCEEDED) or (outcome is Outcome.FAILED and failed)
    parts = [
        (f"{done:,} of {workflow.total:,}" if workflow.knows_its_total else f"{done:,} done", ""),
        (f"{failed:,} failed" if failed else "", "bad"),
        (f"{running:,} run" if running else "", ""),
        ("" if is_plain else OUTCOMES[outcome].word, count_style(outcome)),
        (workflow.manager, "muted"),
    ]
    return [*bar(shares, 12 if room > 40 else 8 if room > 25 else 4), (" ", ""), *joined(parts)]


class RuleColumns(NamedTuple):
    name: int
    number: int
    titles: tuple[str, ...]

    @classmethod
    def of(cls, workflow: Workflow, width: int) -> "RuleColumns":
        longest = max(cell_len(rule.name) for rule in workflow.rules)
        name = max(4, min(longest, width // 4))
        digits = len(f"{workflow.total:,}")
        worded = cls(name, max(4, digits) + 1, tuple(_COUNTS))
        if width - worded.width > LONGEST_SAMPLE + 4:
            return worded
        return cls(name, digits + 1, tuple(OUTCOMES[outcome].glyph for outcome in _COUNTS.values()))

    @property
    def width(self) -> int:
        return self.name + len(_COUNTS) * self.number + 2


def titles_row(columns: RuleColumns) -> Row:
    return [(" " * (columns.name + 1) + "".join(f"{title:>{columns.number}}" for title in columns.titles), "muted")]


def rule_row(rule: Rule | None, columns: RuleColumns, *, is_chosen: bool) -> Row:
    """Return the start of a rule's line, or of the head's. Nextflow's long names differ at their ends."""
    name = shortened_path(rule.name, columns.name) if rule else "head"
    row: Row = [(" ", ""), *fit([(name, "bold" if is_chosen else "" if rule else "muted")], columns.name)]
    for count, outcome in zip(_counts(rule) if rule else (0,) * len(_COUNTS), _COUNTS.values(), strict=True):
        text = f"{count:,}" if count else "·" if rule else ""
        row.append((f"{text:>{columns.number}}", count_style(outcome) if count else "faint"))
    return [*row, (" ", "")]


def sample_cells(
    tasks: Sequence[Task], cursor: int | None, snapshot: Snapshot, marks: set[str], room: int, brackets: str
) -> dict[int, Row]:
    """Return the samples that fit, by their places in the line. The one under the cursor is among them."""
    cells: dict[int, Row] = {}
    for place in range(max(0, (cursor or 0) - room // 4), len(tasks)):
        task = tasks[place]
        look = look_of(task, snapshot.reading(task), snapshot.verdict(task))
        name = ((work := work_of(task)) and work.sample) or task.id
        style = "bold" if place == cursor else look.style if look.troubled else "muted"
        name_row = fit([(name, style + " reverse" * (task.id in marks))], min(LONGEST_SAMPLE, cell_len(name)))
        opening, closing = "[]" if place == cursor else "  "
        cells[place] = [(opening, brackets), (f"{look.glyph} ", look.style), *name_row, (closing, brackets)]
        while len(cells) > 1 and sum(map(width_of, cells.values())) > room - (place < len(tasks) - 1):
            if place > (cursor or 0):
                del cells[place]
                return cells
            del cells[next(iter(cells))]
    return cells


def _counts(rule: Rule) -> tuple[int, ...]:
    return rule.done, rule.running, rule.pending, rule.failed
