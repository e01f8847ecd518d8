"""Adds to a task what only the site's rules can tell. Slurm is asked for them only once a task needs them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import structs

from svigil.backend.errors import SlurmError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.limits import Shape
from svigil.backend.slurm.client import Site, Slurm
from svigil.backend.slurm.reasons import objection_in
from svigil.backend.slurm.resources.limits import read_limits
from svigil.backend.slurm.resources.partitions import over_times


class Graces:
    """How long a job may run past its limit. Partitions' settings are kept for as long as the site's are."""

    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._read_for: Site | None = None
        self._by_partition: Mapping[str, float] = {}

    async def of(self, partition: str) -> float:
        site = await self._slurm.site()
        if site is not self._read_for:
            with suppress(SlurmError):
                self._by_partition = await over_times(self._slurm)
                self._read_for = site
        return self._by_partition.get(partition, site.over_time)

    async def applied(self, tasks: list[Task]) -> list[Task]:
        """The same tasks, and each running one with its grace."""
        in_use = {task.partition for task in tasks if task.phase is Phase.RUNNING}
        graces = {partition: grace for partition in in_use if (grace := await self.of(partition))}
        return [
            structs.replace(task, grace=graces[task.partition])
            if task.phase is Phase.RUNNING and task.partition in graces
            else task
            for task in tasks
        ]


async def with_refusals(slurm: Slurm, tasks: Sequence[Task]) -> list[Task]:
    """Slurm's reason tells only of the last partition and QOS that it tried, so the limits of the others are read."""
    doubted = {
        task.id for task in tasks if task.phase is Phase.PENDING and task.has_choices and objection_in(task.reason)
    }
    if not doubted:
        return list(tasks)
    limits = await read_limits(slurm)
    return [
        structs.replace(task, refused_by_all=True)
        if task.id in doubted and not limits.unread and not limits.open_partitions(Shape.of(task))
        else task
        for task in tasks
    ]
