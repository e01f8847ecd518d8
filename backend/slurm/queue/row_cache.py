"""Parses only those records of a query's output that its last output did not have."""

from collections.abc import Callable, Iterator

from svigil.backend.errors import SlurmError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm.values import SEPARATOR

MOST_ROWS = 600_000  # accounting has up to three for each task, and one more for each srun step
MOST_TASKS = 200_000


class TooManyJobsError(SlurmError):
    def __init__(self, found: str) -> None:
        hint = "Name the jobs that you want, or ask for a shorter time with --since."
        super().__init__(f"Slurm lists {found}, which is more than svigil can follow", hint)


def check_size(output: str, width: int) -> None:
    """`width` is the number of fields in a record."""
    if (rows := output.count(SEPARATOR) // width) > MOST_ROWS:
        raise TooManyJobsError(f"{rows:,} records (the limit is {MOST_ROWS:,})")


class RowCache:
    def __init__(self) -> None:
        self._parsed: dict[str, list[Task]] = {}

    def parse(self, output: str, width: int, parse: Callable[[str], list[Task]]) -> tuple[list[Task], list[Task]]:
        """All the tasks, and those that were parsed anew. An unchanged record gives the very same Task."""
        check_size(output, width)
        earlier = self._parsed
        parsed = {}
        tasks = []
        changed = []
        for record in _records(output, width):
            found = earlier.get(record)
            # The time that a suspended job has lost grows while its record stands still.
            if found is None or (found and found[0].queued and found[0].phase is Phase.RUNNING):
                found = parse(record)
                changed += found
            parsed[record] = found
            tasks += found
        self._parsed = parsed
        return tasks, changed


def _records(output: str, width: int) -> Iterator[str]:
    """A record ends with a separator and a line break, and so does a field whose successor begins with one."""
    record = ""
    fields = 0
    for piece in output.split(f"{SEPARATOR}\n")[:-1]:
        record = f"{record}{piece}{SEPARATOR}\n"
        fields += piece.count(SEPARATOR) + 1
        if fields >= width:
            yield record
            record = ""
            fields = 0
