"""MLflow's file store: a file for each metric, with milliseconds, value and step on each line."""

from svigil.backend.probe.trackers.points import Block


def parse(block: Block) -> None:
    name = block.path.rpartition("/metrics/")[2]
    for line in filter(None, block.lines()):
        try:
            time, value, step = map(float, [*line.split(), "0"][:3])
        except ValueError:
            block.damaged = True
        else:
            block.add(name, step, time / 1000, value)
