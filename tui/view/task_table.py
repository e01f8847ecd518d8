"""The tasks of a sweep with a row each, for a large terminal."""

from collections.abc import Sequence

from svigil.backend.compare import metrics
from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import spelled
from svigil.backend.model.reading import Reading
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome
from svigil.tui.state.cells import Cells
from svigil.tui.state.selection import Selection
from svigil.tui.view.gauges import whole_progress
from svigil.tui.view.looks import ending_words, look_of
from svigil.tui.view.spans import Row, bar, fit, on
from svigil.tui.view.table import Column, table

GAUGE = 10
MOST_PARAMETERS = 6


def task_table(cells: Cells, shown: range, selection: Selection, width: int, highlight: str) -> list[Row]:
    """Return a row of titles, and a row for each of those cells. Its columns suit all cells, and so stand still."""
    snapshot = selection.snapshot
    tasks = [cells.task(position) for position in range(len(cells))]
    names = [*dict.fromkeys(name for task in tasks for name in snapshot.parameters(task.id))][:MOST_PARAMETERS]
    metric = metrics.chosen(metrics.offered(list(_latest(snapshot.reading(task))) for task in tasks), None)
    columns = [
        Column("task", numbers=False, least=2 + max(len(task.id) for task in tasks)),
        *(Column(name, numbers=False, most=16, rank=max(0, place - 1)) for place, name in enumerate(names)),
        Column("progress", numbers=False, least=GAUGE + 5),
        Column(metric or "", least=7, most=16),
        Column("", numbers=False, least=13),
    ]
    titles, *rows = table(columns, [_cells(tasks[n], names, metric, snapshot) for n in shown], width - 1)
    for number, position in enumerate(shown):
        is_marked = not selection.marks.isdisjoint((cells.job.id, tasks[position].id))
        row = fit([("*" if is_marked else " ", "accent bold"), *rows[number][1:]], width - 1)
        rows[number] = on(row, highlight) if position == selection.position else row
    return [titles, *rows]


def _cells(task: Task, names: Sequence[str], metric: str | None, snapshot: Snapshot) -> list[Row | str]:
    reading = snapshot.reading(task)
    verdict = snapshot.verdict(task)
    look = look_of(task, reading, verdict)
    parameters = snapshot.parameters(task.id)
    progress = reading.progress and whole_progress(reading.progress, reading.forecast, verdict.outcome)
    done: Row = [(progress.place, "muted")] if progress else []
    if progress and progress.fraction is not None:
        filled = bar([(progress.fraction, "accent" if task.active else "muted")], GAUGE)
        done = [*filled, (f" {int(progress.fraction * 100):3}%", "muted")]
    value = _latest(reading).get(metric or "")
    if verdict.outcome is Outcome.RUNNING:
        state = look.word if look.troubled else ""
    else:
        state = verdict.problem.title if verdict.problem and look.troubled else ending_words(task, verdict)
    return [
        [("●" if look.word == "running" else look.glyph, look.style), (f" {task.id}", "" if task.started else "muted")],
        *(spelled(parameters.get(name, "")) for name in names),
        done,
        "" if value is None else f"{value:.4g}",
        [(state, look.style if look.troubled else "muted")],
    ]


def _latest(reading: Reading) -> dict[str, float]:
    traces = (reading.trace, reading.run.trace if reading.run else None)
    return {name: value for trace in traces if trace for name, value in trace.latest.metrics.items()}
