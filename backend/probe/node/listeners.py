"""The TCP ports on which a process listens, unless it does so for other ranks."""

import ipaddress
import os
import re
import struct
from contextlib import suppress
from itertools import islice, takewhile
from typing import Dict, Iterable, Iterator, List, NamedTuple

from svigil.backend.probe.node.processes import read

LISTEN = "0A"
_THREAD_OF_A_RANK = re.compile(rb"(?i)tcpstore|nccl|gloo")


class Listener(NamedTuple):
    address: str
    port: int
    user: int
    inode: str


def listeners() -> Iterator[Listener]:
    """Yield every listening socket of this node."""
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError), open(table) as lines:
            # The kernel lists these first, and takes long over the rest on a large node.
            for row in takewhile(lambda row: row[3] == LISTEN, map(str.split, islice(lines, 1, None))):
                address, _, port = row[1].partition(":")
                yield Listener(_address(address), int(port, 16), int(row[7]), row[9])


def listening_sockets() -> Dict[str, int]:
    """Return each one's port, by the name that its descriptors have in /proc."""
    return {"socket:[{}]".format(each.inode): each.port for each in listeners()}


def ports_of(pid: str, descriptors: Iterable[str], sockets: Dict[str, int], environment: Dict[str, str]) -> List[int]:
    ports = sorted({sockets[name] for name in descriptors if name in sockets})
    is_a_rank = ports and (environment.get("MASTER_PORT", "") in map(str, ports) or _has_a_ranks_thread(pid))
    return [] if is_a_rank else ports


def _address(digits: str) -> str:
    """The kernel prints an address as words of 32 bits, each in this machine's byte order."""
    packed = b"".join(struct.pack("=I", int(word, 16)) for word in re.findall(".{8}", digits))
    address = ipaddress.ip_address(packed)
    return str(getattr(address, "ipv4_mapped", None) or address)


def _has_a_ranks_thread(pid: str) -> bool:
    for thread in os.listdir("/proc/{}/task".format(pid)):
        with suppress(OSError):
            if _THREAD_OF_A_RANK.search(read("/proc/{}/task/{}/comm".format(pid, thread))):
                return True
    return False
