"""A snapshot as `svigil jobs` prints it."""

from collections.abc import Iterator, Mapping, Sequence

from svigil.backend.model.jobs import Task
from svigil.backend.model.snapshot import Snapshot
from svigil.tui.view.concerns import concern_row
from svigil.tui.view.gauges import task_rows
from svigil.tui.view.header import header_row
from svigil.tui.view.jobs import column_widths, job_row
from svigil.tui.view.selection import in_order
from svigil.tui.view.spans import Row, rule

RULE = 100


def listing(snapshot: Snapshot, named: Mapping[str, Sequence[Task]], width: int) -> Iterator[Row]:
    """`named` holds the tasks to spell out, by job id."""
    yield header_row(snapshot, [], min(RULE, width))
    if snapshot.concerns:
        yield rule([("Needs you", "")], min(RULE, width))
    for concern in snapshot.concerns:
        yield [(" ", ""), *concern_row(concern, snapshot.concerns, [], width - 1, snapshot)]
    yield rule([("Jobs", "")], min(RULE, width))
    columns = column_widths(snapshot.jobs, width)
    for job in in_order(snapshot.jobs):
        yield [(" ", ""), *job_row(job, snapshot, columns, width - 1)]
        for task in named.get(job.id, ()):
            for number, row in enumerate(task_rows(task, snapshot, width - 5, 4 if len(named[job.id]) > 1 else 12)):
                yield [("     " if number else "   ", ""), *row]
    if not snapshot.jobs:
        yield [(" You have no jobs.", "muted")]
