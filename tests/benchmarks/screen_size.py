"""What the screen's own work costs as an array grows: `python -m tests.benchmarks.screen_size`."""

import time

from msgspec import structs

from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.snapshot import Queue, Snapshot
from svigil.tui.state.board import Board
from svigil.tui.state.selection import Selection
from svigil.tui.widgets.grid import TaskGrid


def snapshot(size):
    """All done but the last two: one has failed, and one runs."""
    phases = [Phase.COMPLETED] * (size - 2) + [Phase.FAILED, Phase.RUNNING]
    tasks = tuple(
        Task(id=f"7_{n}", job_id="7", spans=(range(n, n + 1),), phase=phase, started=1)
        for n, phase in enumerate(phases)
    )
    tally = {phase: phases.count(phase) for phase in set(phases)}
    job = Job(id="7", name="a", state="RUNNING", phase=Phase.RUNNING, submitted=0, tasks=tasks, tally=tally)
    return Snapshot(cluster="", taken_at=2, queue=Queue(jobs=(job,), polled_at=2))


def milliseconds(work):
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


def measure(size):
    first = snapshot(size)
    selection = Selection(first)
    board = Board([selection])
    grid = TaskGrid(board)
    later = structs.replace(first, queue=Queue(jobs=(structs.replace(first.jobs[0]),), polled_at=2))
    grid.rows(62, 16)
    poll = milliseconds(lambda: (selection.update(later), grid.rows(62, 16)))
    key = milliseconds(lambda: (grid.move(0, -1), grid.rows(62, 16)))
    selection.move_to_cell(0)
    trouble = milliseconds(lambda: (board.move_to_trouble(), grid.rows(62, 16)))
    assert selection.task.id == f"7_{size - 2}"
    print(f"{size:7,} tasks: a changed job {poll:.0f} ms, a cursor key {key:.1f} ms, `t` across all {trouble:.0f} ms")


if __name__ == "__main__":
    for tasks in (1_000, 10_000, 100_000):
        measure(tasks)
