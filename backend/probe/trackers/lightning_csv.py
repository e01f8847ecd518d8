"""Lightning's `metrics.csv`: a column for each metric, and in each row those that were logged together."""

import csv

from svigil.backend.probe.trackers.points import Block


def parse(block: Block) -> None:
    names = next(csv.reader(block.head.decode("utf-8-sig", "replace").splitlines()[:1]), [])
    counter = next((name for name in ("step", "epoch") if name in names), "")
    lines = [line.replace("\0", "") for line in block.lines()[0 if block.offset else 1 :]]
    for cells in filter(None, csv.reader(lines)):
        try:
            row = {name: float(cell) for name, cell in zip(names, cells) if _is_number(cell)}
            block.step = row.pop(counter) if counter else (block.step or 0) + 1
        except KeyError:
            block.damaged = True
            continue
        if len(cells) != len(names):
            block.damaged = True
            continue
        for name, value in row.items():
            block.add(name, block.step, 0, value)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
