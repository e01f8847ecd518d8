"""What is done for the user's jobs after each poll, by the monitor and by `watch` alike."""

from svigil.backend.cluster import Cluster
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.watch.attempt_archive import AttemptArchive
from svigil.backend.watch.recovery import Recovery


class Caretaker:
    def __init__(self, cluster: Cluster, recover: bool) -> None:
        self._keeper = AttemptArchive(cluster)
        self._recovery = Recovery(cluster, recover)

    async def look_after(self, snapshot: Snapshot) -> list[str]:
        """Keeps the logs of requeued tasks and recovers failed ones. Gives what the user should know of it."""
        return await self._keeper.keep(snapshot) + await self._recovery.consider(snapshot)
