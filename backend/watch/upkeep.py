"""All the upkeep of a lasting watch, in its order."""

from collections.abc import Iterator

from svigil.backend.cluster import Cluster
from svigil.backend.monitor.upkeep import FederationCheck, Pruning, RerunSaving, Upkeep
from svigil.backend.watch.attempt_archive import AttemptArchive


def full_upkeep(cluster: Cluster, recover: bool) -> list[Upkeep]:
    return [
        RerunSaving(cluster),
        AttemptArchive(cluster),
        *optional_upkeep(cluster, recover),
        FederationCheck(cluster),
        Pruning(cluster),
    ]


def optional_upkeep(cluster: Cluster, recover: bool) -> Iterator[Upkeep]:
    """Yield what acts on jobs, if the user has asked for it. Only then are its many modules loaded."""
    if cluster.config.read_only:
        return
    if recover or cluster.profile.recover.enabled:
        from svigil.backend.watch.recovery import Recovery

        yield Recovery(cluster)
    if cluster.config.look_inside == "when-silent":
        from svigil.backend.inspection.when_silent import SilentTasks

        yield SilentTasks(cluster)
