"""One cluster, with all that the upper layers need to work on it."""

from collections.abc import Sequence

from svigil.backend.config import Config, Profile
from svigil.backend.link import Link
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.scope import Scope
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

    @property
    def name(self) -> str:
        """Empty until Slurm has answered, unless the user has a name for it."""
        site = self.slurm.known_site
        return self.label or (site.name if site else "")

    async def find(self, refs: Sequence[JobRef]) -> list[tuple[Job, tuple[Task, ...]]]:
        """What each JOB names right now, or an error. Never answered from an earlier poll."""
        queue = await Ledger(self.slurm, Scope.only(refs)).poll(0)
        if queue.outage:
            raise queue.outage
        return queue.resolve(refs)

    async def close(self) -> None:
        await self.link.close()
