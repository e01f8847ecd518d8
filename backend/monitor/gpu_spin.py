"""Whether a quiet task's GPUs were seen to spin. It reads the samples that are kept, and takes none."""

import math
from collections.abc import Sequence

from svigil.backend.cluster import Cluster
from svigil.backend.model.jobs import Task

READ_EVERY = 30  # seconds


class Spins:
    def __init__(self, cluster: Cluster) -> None:
        self.evidence: dict[str, str] = {}  # by task id
        self._cluster = cluster
        self._read_at = -math.inf

    async def refresh(self, quiet: Sequence[tuple[Task, float]]) -> bool:
        """`quiet` has each task with the start of its silence. Gives whether anything new is known."""
        quiet = [(task, since) for task, since in quiet if task.gpus]
        now = self._cluster.link.now()
        before = self.evidence
        self.evidence = {task.id: before[task.id] for task, _ in quiet if task.id in before}
        if quiet and now - self._read_at >= READ_EVERY:
            from svigil.backend.usage.hardware_flags import spinning  # late, to keep the start quick
            from svigil.backend.usage.saved_samples import kept_summaries

            self._read_at = now
            kept = await kept_summaries(self._cluster.store, [task for task, _ in quiet])
            limits = self._cluster.config.usage
            self.evidence = {
                task.id: spinning(kept[task.id].spin, since, limits) for task, since in quiet if task.id in kept
            }
        return self.evidence != before
