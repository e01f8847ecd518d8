"""Connections through the real probe and the real relay, with a stand-in for srun."""

import asyncio
import os
import random
import socket
import sys
from contextlib import aclosing, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

import pytest

from svigil.backend.errors import InputError, SlurmError
from svigil.backend.forward.entrance import Entrance
from svigil.backend.link import Link, LocalTransport
from svigil.backend.model.jobs import Task
from svigil.backend.model.roles import Service
from svigil.backend.probe.runtime.multiplexer import PIECE, WINDOW, Multiplexer
from svigil.backend.slurm.client import Site, Slurm
from svigil.backend.slurm.srun.relay import relay_to
from tests.probe.runtime.test_server import oldest_python
from tests.waiting import eventually

SRUN = 'echo "The prolog greets you"; while [ "$1" != /bin/sh ]; do shift; done; exec "$@"'
TASK = Task(id="7", job_id="7", raw_id="7", nodes="n1")


@asynccontextmanager
async def slurm_with(srun=SRUN, python=sys.executable):
    link = Link(LocalTransport([python]), {"srun": ["/bin/sh", "-c", srun, "srun"]})
    slurm = Slurm(link, 0)
    slurm.known_site = Site({"SLURM_VERSION": "24.11.5"})
    try:
        yield slurm
    finally:
        await link.close()


@asynccontextmanager
async def relayed(serve, address="127.0.0.1", **options):
    """Give a function that connects to a server through the relay, and the link."""

    async def visit(reader, writer):
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            await serve(reader, writer)

    async def keep_open():
        async with aclosing(relay_to(slurm, TASK, Service("server", "n1", port))) as ways:
            async for way in ways:
                await entrance.open(way, port)

    with closing(await asyncio.start_server(visit, address, 0)) as server:
        port = server.sockets[0].getsockname()[1]
        async with slurm_with(**options) as slurm, aclosing(Entrance(slurm.link)) as entrance:
            keeping = asyncio.create_task(keep_open())
            try:
                await eventually(lambda: entrance.place or (keeping.done() and keeping.result()))
                yield partial(asyncio.open_unix_connection, entrance.place.socket), slurm.link
            finally:
                keeping.cancel()
                await asyncio.gather(keeping, return_exceptions=True)
    assert not Path(entrance.place.socket).exists()


async def echo(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()


async def exchange(connect, data):
    """Send all, close that half of the connection, and return the answer."""
    reader, writer = await connect()
    with closing(writer):
        writer.write(data)
        writer.write_eof()
        return await reader.read()


@pytest.mark.parametrize("version", ["3.6", "current"])
async def test_many_connections_at_once_each_get_their_own_bytes(version):
    python = sys.executable if version == "current" else oldest_python() or pytest.skip("no Python 3.6 here")
    dice = random.Random(1)
    messages = [dice.randbytes(size) for size in (0, 1, PIECE, 3 << 20, *dice.sample(range(50_000), 40))]
    async with relayed(echo, python=python) as (connect, _):
        assert await asyncio.gather(*(exchange(connect, message) for message in messages)) == messages


@pytest.mark.parametrize("address", ["127.0.0.2", "::1"])
async def test_a_server_is_found_on_whichever_address_it_has_taken(address):
    try:
        socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET).close()
    except OSError:
        pytest.skip(f"this machine has no {address}")
    async with relayed(echo, address) as (connect, _):
        assert await exchange(connect, b"hello") == b"hello"


async def test_a_reader_that_stalls_holds_back_its_server_and_nobody_else():
    sent = []
    ended = asyncio.Event()

    async def flood_or_echo(reader, writer):
        if await reader.readexactly(1) == b"e":
            return await echo(reader, writer)
        try:
            while True:
                writer.write(os.urandom(1 << 16))
                await writer.drain()
                sent.append(1 << 16)
        finally:
            ended.set()

    async def stands_still():
        before = sum(sent)
        assert await exchange(connect, b"e" + bytes(1 << 20)) == bytes(1 << 20)
        return before and before == sum(sent)

    async with relayed(flood_or_echo) as (connect, link):
        _, stalled = await connect()
        stalled.write(b"f")
        await eventually(stands_still)
        assert sum(sent) < 32 << 20  # most of it is in the kernel's buffers
        assert (await link.run(["true"])).status == 0
        stalled.transport.abort()
        await eventually(ended.is_set)


async def test_all_connections_together_put_only_one_window_on_the_link():
    lines = []
    multiplexer = Multiplexer(lines.append)
    pairs = [socket.socketpair() for _ in range(8)]
    carried = []
    for ours, theirs in pairs:
        theirs.sendall(bytes(8 * PIECE))
        carried.append(asyncio.create_task(multiplexer.carry(*await asyncio.open_connection(sock=ours))))

    def pieces():
        return sum(" data " in line for line in lines)

    await eventually(lambda: pieces() >= WINDOW)
    multiplexer.receive("svigil-relay 1 arrived ")
    await eventually(lambda: pieces() > WINDOW)
    multiplexer.close()
    await asyncio.gather(*carried)
    assert pieces() == WINDOW + 1
    for _, theirs in pairs:
        theirs.close()


async def test_half_an_answer_ends_in_an_error_when_the_step_is_lost():
    multiplexer = Multiplexer(lambda _: None)
    with closing(await asyncio.start_server(multiplexer.carry, "127.0.0.1", 0)) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        await eventually(lambda: multiplexer._connections)
        multiplexer.receive("svigil-relay 1 data aGFsZg==")
        assert await reader.readexactly(4) == b"half"
        multiplexer.close()
        with closing(writer), pytest.raises(ConnectionResetError):
            await reader.read()


async def test_it_waits_for_a_server_that_is_not_listening_yet():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        service = Service("server", "n1", server.getsockname()[1])
        async with slurm_with() as slurm, aclosing(relay_to(slurm, TASK, service)) as ways:
            assert await anext(ways) is None
            server.listen()
            assert await anext(ways)


@pytest.mark.parametrize(
    ("srun", "words"),
    [
        ("echo 'srun: error: Access/permission denied' >&2; exit 1", "^Access/permission denied"),
        ("echo 'svigil-relay 1 data aGsrun: a notice'; cat >/dev/null", "printed into its output"),
    ],
)
async def test_a_step_that_fails_says_why(srun, words):
    async with slurm_with(srun) as slurm:
        with pytest.raises(SlurmError, match=words):
            await anext(relay_to(slurm, TASK, Service("server", "n1", 1)))


async def test_no_step_is_started_on_a_node_that_is_not_the_jobs():
    async with slurm_with() as slurm:
        with pytest.raises(InputError, match="7 does not run on n2"):
            await anext(relay_to(slurm, TASK, Service("server", "n2", 1)))
