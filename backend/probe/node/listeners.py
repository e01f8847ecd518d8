"""The TCP ports on which a process listens, unless it does so for other ranks."""

import os
import re
from contextlib import suppress
from typing import Dict, Iterable, List

from svigil.backend.probe.node.processes import read

LISTEN = "0A"
_THREAD_OF_A_RANK = re.compile(rb"(?i)tcpstore|nccl|gloo")


def listening_sockets() -> Dict[str, int]:
    """Return each one's port, by the name that its descriptors have in /proc."""
    ports = {}
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError):
            for row in map(str.split, read(table).decode().splitlines()[1:]):
                if row[3] == LISTEN:
                    ports["socket:[{}]".format(row[9])] = int(row[1].rpartition(":")[2], 16)
    return ports


def ports_of(pid: str, descriptors: Iterable[str], sockets: Dict[str, int], environment: Dict[str, str]) -> List[int]:
    ports = sorted({sockets[name] for name in descriptors if name in sockets})
    is_a_rank = ports and (environment.get("MASTER_PORT", "") in map(str, ports) or _has_a_ranks_thread(pid))
    return [] if is_a_rank else ports


def _has_a_ranks_thread(pid: str) -> bool:
    for thread in os.listdir("/proc/{}/task".format(pid)):
        with suppress(OSError):
            if _THREAD_OF_A_RANK.search(read("/proc/{}/task/{}/comm".format(pid, thread))):
                return True
    return False
