"""The rates of finished runs, remembered by name for the next run of that name."""

from collections.abc import Mapping, Sequence, Set
from hashlib import sha256
from statistics import median
from typing import Final

from msgspec import Struct

from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.progress import Estimate, Pauses, Prior
from svigil.backend.store import Store

KIND: Final = "rates"
KEEP = 5  # runs of each name
UNNAMED = {"", "wrap", "sbatch", "bash", "sh", "zsh", "python", "python3", "interactive", "allocation"}


class PastRun(Struct, frozen=True):
    job_id: str
    submitted: float
    rate: float  # of an array, its tasks' median
    pauses: Pauses = Pauses()


def typical(runs: Sequence[Prior | PastRun], source: str = "") -> Prior:
    """Rounded, so that what is stored does not change with every look."""
    columns = zip(*((run.rate, run.pauses.overhead, run.pauses.period) for run in runs), strict=True)
    rate, overhead, period = (float(f"{median(column):.3g}") for column in columns)
    return Prior(rate, Pauses(overhead, period), source)


def rate_key(job: Job, task: Task, unit: str) -> str | None:
    """The same for runs whose rates can be compared. None for a job that has only the name Slurm gave it."""
    if job.name in UNNAMED:
        return None
    traits = (job.name, task.name if task.step is not None else "", task.gpus, task.node_count, unit)
    return sha256(ascii(traits).encode()).hexdigest()[:20]


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs: dict[str, list[PastRun]] = {}

    async def load(self, keys: Set[str], *, again: bool) -> None:
        wanted = [key for key in keys if again or key not in self._runs]
        self._runs = {key: self._runs.get(key, []) for key in keys}
        self._runs |= await self._store.read(KIND, list[PastRun], wanted)

    async def add(self, runs: Mapping[str, list[PastRun]]) -> None:
        """By key. Nothing is written that is already known."""
        changed = {}
        for key, new in runs.items():
            known = self._runs.get(key, [])
            merged = {run.job_id: run for run in [*known, *new]}.values()
            if (latest := sorted(merged, key=lambda run: (run.submitted, run.job_id))[-KEEP:]) != known:
                changed[key] = latest
        self._runs |= changed
        await self._store.write(KIND, changed)

    def estimate(self, key: str, job: Job) -> Estimate | None:
        earlier = [run for run in self._runs.get(key, ()) if run.job_id != job.id and run.submitted <= job.submitted]
        if not earlier:
            return None
        source = f"earlier run {earlier[0].job_id}" if len(earlier) == 1 else f"{len(earlier)} earlier runs"
        return Estimate(rate=median(run.rate for run in earlier), source=source, prior=typical(earlier, source))
