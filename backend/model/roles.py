"""What a task is for, and the server that it runs."""

from enum import StrEnum

from msgspec import Struct


class Role(StrEnum):
    RUN = "run"  # it does a piece of work, and ends
    SERVICE = "service"  # it answers requests until it is stopped
    MANAGER = "manager"  # it submits the jobs of a workflow, and waits for them
    PILOT = "pilot"  # it works for a manager elsewhere, until that cancels it or its time is up

    @property
    def stands_by(self) -> bool:
        """Whether it waits for work that others bring, so that it has no progress and no end of its own."""
        return self in (Role.SERVICE, Role.PILOT)


class Service(Struct, frozen=True):
    """A server in a task. Readings are stored, so its token is not here: `roles.announcements.address_in` finds it."""

    kind: str  # Jupyter, or "server" for a program that svigil does not know
    node: str  # always one of the task's own, whatever its log says
    port: int

    @property
    def address(self) -> str:
        return f"{self.node}:{self.port}"

    def __str__(self) -> str:
        return f"{self.kind} on {self.address}"
