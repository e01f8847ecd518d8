"""Picks the server among the processes that a look inside has found listening. Pure."""

import re
from collections.abc import Sequence

from svigil.backend.inspection.processes import BUSY, Process
from svigil.backend.model.roles import Role, Service
from svigil.backend.roles.commands import program_of
from svigil.backend.roles.table import ANY_SERVER

EPHEMERAL = 32768  # From here on the kernel picks the ports, as it does for MPI, NCCL, Gloo and W&B.
_NOT_FOR_PEOPLE = re.compile(r"torchrun|torch\.distributed|deepspeed|accelerate|debugpy|ipykernel|/ray/|ray::|tcp://")


def server_among(processes: Sequence[Process]) -> Service | None:
    """A known program comes first. Beside ranks or other work, an unknown one's port is most likely the work's own."""
    listening = [process for process in processes if process.ports]
    for process in listening:
        program = program_of(process.command)
        if program and program.role is Role.SERVICE:
            return Service(program.name, process.node, next(iter(_chosen_ports(process)), process.ports[0]))
    if any(process.has_mpi or (process.size or 1) > 1 or process.cpu >= BUSY for process in processes):
        return None
    for process in listening:
        if _chosen_ports(process) == process.ports and not _NOT_FOR_PEOPLE.search(" ".join(process.command)):
            return Service(ANY_SERVER, process.node, process.ports[0])
    return None


def _chosen_ports(process: Process) -> tuple[int, ...]:
    numbers = re.findall(r"\d+", " ".join(process.command))
    return tuple(port for port in process.ports if port < EPHEMERAL or str(port) in numbers)
