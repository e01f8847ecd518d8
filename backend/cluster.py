"""One cluster, with all that the upper floors need to work on it."""

from collections.abc import Sequence

from svigil.backend.config import Config, Profile
from svigil.backend.link import Link
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Task
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.ledger import Ledger


class Cluster:
    """Creating one does no I/O: the link connects when it is first used."""

    def __init__(self, link: Link, config: Config, profile: Profile, label: str | None = None) -> None:
        self.link = link
        self.config = config
        self.profile = profile
        self.label = label  # what the user calls it; None for this machine's own Slurm
        self.slurm = Slurm(link, profile.poll_floor)
        self.store = self.slurm.store

    async def find(self, refs: Sequence[JobRef]) -> list[tuple[Job, tuple[Task, ...]]]:
        """What each JOB names right now, or an error. Never answered from an earlier poll."""
        ledger = Ledger(self.slurm, 0, refs)
        if outage := (await ledger.poll(0)).outage:
            raise outage
        return ledger.resolve(refs)

    async def close(self) -> None:
        await self.link.close()
