"""All the upkeep of a lasting watch, in its order."""

from svigil.backend.cluster import Cluster
from svigil.backend.inspection.when_silent import SilentTasks
from svigil.backend.monitor.upkeep import FederationCheck, Pruning, RerunSaving, Upkeep
from svigil.backend.watch.attempt_archive import AttemptArchive
from svigil.backend.watch.recovery import Recovery


def full_upkeep(cluster: Cluster, recover: bool) -> list[Upkeep]:
    return [
        RerunSaving(cluster),
        AttemptArchive(cluster),
        Recovery(cluster, recover),
        SilentTasks(cluster),
        FederationCheck(cluster),
        Pruning(cluster),
    ]
