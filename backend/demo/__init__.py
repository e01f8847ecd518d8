"""A small simulated scheduler that writes real log files. It stands in for Slurm's programs, so all else is real."""

import asyncio
import json
import socket
import sys
import tempfile
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.demo.commands import PROGRAMS, carry_out, is_sampler
from svigil.backend.demo.story import story
from svigil.backend.errors import SvigilError
from svigil.backend.link import Link, LocalTransport

_STAND_IN = """
import json, select, socket, sys
line = socket.socket(socket.AF_UNIX)
line.connect(sys.argv[1])
# A step's input stays open after its three lines.
said = [sys.stdin.readline() for _ in range(3)][-1] if sys.argv[2] == "srun" else sys.stdin.read()
line.sendall(json.dumps([sys.argv[2:], said]).encode() + b"\\n")
for reply in line.makefile():
    output, complaint = json.loads(reply)
    print(output, end="", flush=True)
    if complaint or select.select([0], [], [], 0)[0]:
        sys.exit(complaint)
"""


@contextmanager
def simulated_cluster(config: Config) -> Iterator[tuple[Cluster, Callable[[], Coroutine[Any, Any, None]]]]:
    """The cluster, and what must run meanwhile. Its logs and its state live in a temporary folder."""
    with (
        tempfile.TemporaryDirectory(prefix="svigil-", ignore_cleanup_errors=True) as folder,
        socket.socket(socket.AF_UNIX) as door,
    ):
        door.bind(address := f"{folder}/door")
        door.listen()
        programs = {name: [sys.executable, "-I", "-S", "-c", _STAND_IN, address, name] for name in PROGRAMS}
        link = Link(LocalTransport(["env", f"XDG_STATE_HOME={folder}/state", sys.executable]), programs)
        yield Cluster(link, config, Profile(max_gpus=32), "demo"), lambda: _simulate(Path(folder), door)


async def _simulate(folder: Path, door: socket.socket) -> None:
    scheduler = story(folder, clock.now())

    def reply(argv: list[str], stdin: str) -> bytes:
        scheduler.advance(clock.now())
        try:
            said = [carry_out(scheduler, argv, stdin), None]
        except SvigilError as error:
            said = ["", f"{argv[0]}: {error}"]
        return json.dumps(said).encode() + b"\n"

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A command that was killed sends nothing, and the demo may end while it is sampling.
        with closing(writer), suppress(ValueError, asyncio.CancelledError):
            argv, stdin = json.loads(await reader.readline())
            writer.write(reply(argv, stdin))
            while argv[0] == "srun" and is_sampler(stdin):
                await asyncio.sleep(1)
                if reader.at_eof() or writer.is_closing():
                    break
                writer.write(reply(argv, stdin))

    with closing(await asyncio.start_unix_server(answer, sock=door)):
        while True:
            await asyncio.sleep(0.5)
            scheduler.advance(clock.now())
