"""The way to a port on one of a job's nodes. One overlapping step carries every connection."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, closing

from svigil.backend.errors import InputError, SlurmError
from svigil.backend.link import bundle
from svigil.backend.link.connection import FED_AT_ONCE
from svigil.backend.model.jobs import Task
from svigil.backend.model.roles import Service
from svigil.backend.probe.host import node_step
from svigil.backend.probe.node import relay
from svigil.backend.probe.node.processes import MARK
from svigil.backend.probe.runtime.multiplexer import PREFIX, Multiplexer
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.sacct import RELAY_STEP_NAME
from svigil.backend.slurm.srun.on_nodes import PYTHON_SCRIPT, options_for_node, without_prefix

PURPOSE = "Opening a job's server"


async def relay_to(slurm: Slurm, task: Task, service: Service) -> AsyncGenerator[Multiplexer | None]:
    """Yield the way to the server when that listens, and None when it does not. Closing this ends the step.

    It raises SlurmError if the step does not start or ends, which it does with its job.
    """
    options = await options_for_node(slurm, task, service.node, PURPOSE)
    argv = ["srun", *options, f"--job-name={RELAY_STEP_NAME}", "/bin/sh", "-c", PYTHON_SCRIPT, RELAY_STEP_NAME]
    program = bundle.program(relay.__name__, bundle.needed_by(relay.__name__))
    outbox = _Outbox()
    step = slurm.link.stream(node_step.step, feed=outbox.pieces())(argv, f"{program}{service.port}\n", {MARK: "1"})
    said = "it gave no reason"
    with closing(Multiplexer(outbox.add)) as multiplexer:
        async with aclosing(step):
            async for text in step:
                for line in text.split("\n"):
                    if line.startswith(PREFIX):
                        _receive(multiplexer, line)
                    elif line == relay.FOREIGN:
                        raise InputError(
                            f"Another user's program has port {service.port} on {service.node}",
                            "Start your server on another port, or give the right one.",
                        )
                    elif line in (relay.LISTENING, relay.CLOSED):
                        yield multiplexer if line == relay.LISTENING else None
                    elif line.strip():
                        said = without_prefix(line)[:200]
    raise SlurmError(said)


def _receive(multiplexer: Multiplexer, line: str) -> None:
    try:
        multiplexer.receive(line)
    except ValueError:
        raise SlurmError("something else has printed into its output") from None


class _Outbox:
    """The lines that wait for room on the link. The multiplexer's windows bound them."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._has_text = asyncio.Event()

    def add(self, line: str) -> None:
        self._text += line.encode()
        self._has_text.set()

    async def pieces(self) -> AsyncIterator[str]:
        while await self._has_text.wait():
            piece = self._text[:FED_AT_ONCE]
            del self._text[:FED_AT_ONCE]
            if not self._text:
                self._has_text.clear()
            yield piece.decode()
