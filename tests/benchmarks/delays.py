"""A port on loopback that passes each connection on to another, with a round trip of 100 ms."""

import asyncio
import threading
from contextlib import contextmanager, suppress

ONE_WAY = 0.05


async def _carry(reader, writer):
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await reader.read(1 << 20):
            loop.call_later(ONE_WAY, lambda data=data: writer.is_closing() or writer.write(data))
    loop.call_later(ONE_WAY, writer.close)


@contextmanager
def distant_ssh_config(lab):
    """Yield an ssh config with which the lab's jump host is 100 ms away."""
    jump_port = lab.port + 6

    async def connected(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", jump_port)
        await asyncio.gather(_carry(reader, far_writer), _carry(far_reader, writer))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(connected, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    port = server.sockets[0].getsockname()[1]
    known_hosts = lab.dir / "client/known_hosts"
    with known_hosts.open("a") as file:
        file.write(f"[127.0.0.1]:{port} {(lab.dir / 'etc/host_key.pub').read_text()}")
    config = lab.dir / "client/distant"
    config.write_text(f"Host jump.*\n  Port {port}\nHost *\n{(lab.dir / 'client/config_cluster').read_text()}")
    try:
        yield config
    finally:
        loop.call_soon_threadsafe(server.close)
