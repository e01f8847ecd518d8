"""`look_inside = "when-silent"`: one look for each stall, by one of the user's instances."""

from contextlib import suppress

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, SlurmError
from svigil.backend.inspection.look import look_inside
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.snapshot import Snapshot

CLAIM_TAKES = 30  # seconds at most


class SilentTasks:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._looked: dict[str, float] = {}  # when, by task id

    async def after_poll(self, snapshot: Snapshot) -> list[str]:
        """One task to a poll, so that a sweep that stalls as a whole does not start a flood of steps."""
        running = [task for job in snapshot.jobs if job.active for task in job.cells if task.executing]
        self._looked = {task.parent_id: self._looked.get(task.parent_id, 0) for task in running}
        for task in running:
            reading = snapshot.reading(task)
            moved_at = reading.moved_at or task.started or 0
            if reading.outlook is Outlook.STALLED and self._looked.get(task.parent_id, 0) < moved_at:
                with suppress(HostError):
                    if await self._claim(task, moved_at, snapshot.taken_at):
                        return [f"{task.id} is silent, and {await self._verdict(snapshot, task)}."]
        return []

    async def _claim(self, task: Task, moved_at: float, now: float) -> bool:
        """Whether nobody has looked since it last moved."""
        store = self._cluster.store
        async with store.lease("look-inside", CLAIM_TAKES) as ours:
            if not ours:
                return False
            self._looked |= await store.read("looks", float, [task.parent_id])
            if self._looked.get(task.parent_id, 0) >= moved_at:
                return False
            await store.write("looks", {task.parent_id: now})
            self._looked[task.parent_id] = now
            return True

    async def _verdict(self, snapshot: Snapshot, task: Task) -> str:
        try:
            found = await look_inside(self._cluster, snapshot.jobs, task)
        except SlurmError as error:
            return f"svigil could not look inside: {error.message}"
        return found.headline
