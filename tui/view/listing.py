"""Snapshots as `svigil jobs` prints them."""

from collections.abc import Iterator, Mapping, Sequence

from svigil.backend.model.jobs import Task
from svigil.backend.model.snapshot import Snapshot
from svigil.tui.state.board import Board
from svigil.tui.state.selection import Selection, job_ids
from svigil.tui.view.concerns import concern_rows
from svigil.tui.view.gauges import task_rows
from svigil.tui.view.header import header_rows
from svigil.tui.view.jobs import column_widths, job_row
from svigil.tui.view.spans import Row, rule
from svigil.tui.view.workflows import RuleColumns, rule_row, titles_row

RULE = 100
Named = Mapping[str, Sequence[Task]]  # the tasks to spell out, by job id


def listing(looks: Sequence[tuple[Snapshot, Named]], width: int, if_none: str) -> Iterator[Row]:
    named = {
        Selection(snapshot, {job.id for job in snapshot.jobs}, snapshot.cluster if looks[1:] else ""): tasks
        for snapshot, tasks in looks
    }
    board = Board(list(named))
    yield from header_rows([(snapshot, []) for snapshot, _ in looks], min(RULE, width))
    if concerns := board.concerns:
        yield rule([("Needs you", "")], min(RULE, width))
    for part, concern in concerns:
        rows = concern_rows(concern, [each for _, each in concerns], [], width - 1, part.snapshot).in_full
        yield from ([(" ", ""), *row] for row in rows)
    yield rule([("Jobs", "")], min(RULE, width))
    columns = column_widths(board.rows, width)
    for part, job in board.rows:
        yield [(" ", ""), *job_row(job, part.snapshot, columns, width - 1)]
        if workflow := part.snapshot.workflow_in(job):
            rules = RuleColumns.of(workflow, width)
            rows = [titles_row(rules), *(rule_row(each, rules, is_chosen=False) for each in workflow.rules)]
            yield from ([("  ", ""), *row] for row in rows)
        tasks = [task for job_id in dict.fromkeys(job_ids(job)) for task in named[part].get(job_id, ())]
        for task in tasks:
            for number, row in enumerate(task_rows(task, part.snapshot, width - 5, 4 if len(tasks) > 1 else 12)):
                yield [("     " if number else "   ", ""), *row]
    if not board.rows and not any(snapshot.queue.outage for snapshot, _ in looks):
        yield [(f" {if_none}", "muted")]
