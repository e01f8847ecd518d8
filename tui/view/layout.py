"""How the rows of the terminal are shared out."""

from typing import NamedTuple

SIDE_BY_SIDE = 76  # columns from which the grid sits beside the list
LARGE = 150, 28  # the columns and rows from which a sweep gets a row for each task
ABOUT_A_TASK = 9  # rows for the titles, and for the gauges below


class Heights(NamedTuple):
    """Each includes its pane's title; 0 hides the pane."""

    concerns: int
    jobs: int
    grid: int
    log: int


def share_out(width: int, rows: int, concerns: int, jobs: int, tasks: int = 0) -> Heights:
    """`rows` is what the header and the footer leave. The others are what each pane could fill."""
    if not jobs:
        return Heights(0, rows, 0, 0)
    needs = min(concerns, max(1, rows // 3 if width >= SIDE_BY_SIDE else rows // 6)) + 1 if concerns else 0
    rest = rows - needs
    if width >= SIDE_BY_SIDE:
        middle = min(max(jobs + 1, 10), (rest + 1) // 2)
        if tasks and width >= LARGE[0] and rest >= LARGE[1]:
            middle = max(middle, min(tasks + ABOUT_A_TASK, rest * 3 // 4))
        return Heights(needs, middle, middle, rest - middle)
    listed = min(jobs + 1, max(2, rest // 3))
    grid = min(9, max(2, (rest - listed + 1) // 2))
    return Heights(needs, listed, grid, max(0, rest - listed - grid))
