"""A whole compute node's traffic. Each reader raises Absent where the node lacks its source."""

import glob
import os
from contextlib import suppress
from typing import Dict, List

from svigil.backend.probe.node.processes import read


class Absent(Exception):
    pass


def network(root: str = "") -> Dict[str, float]:
    """Bytes in and out. Only real devices count, since a bond or a VLAN repeats their traffic."""
    return {"network": _total(root + "/sys/class/net/*/device", "../statistics/", ["rx_bytes", "tx_bytes"], "network")}


def infiniband(root: str = "") -> Dict[str, float]:
    """Bytes in and out. The counters are in words of four bytes."""
    ports = root + "/sys/class/infiniband/*/ports/*/counters"
    return {"infiniband": 4 * _total(ports, "", ["port_rcv_data", "port_xmit_data"], "InfiniBand")}


def metadata(root: str = "") -> Dict[str, float]:
    """Operations sent to Lustre's metadata servers. From 2.12 on, llite's fuller statistics are for root only."""
    files = []
    for path in glob.glob(root + "/proc/fs/lustre/mdc/*/md_stats"):
        with suppress(OSError):
            files.append(read(path))
    if not files:
        raise Absent("only root may read Lustre's counters" if os.path.isdir(root + "/sys/fs/lustre") else "no Lustre")
    lines = (line.split() for file in files for line in file.splitlines())
    return {"metadata": sum(int(words[1]) for words in lines if words[2:3] == [b"samples"])}


def _total(folders: str, beside: str, names: List[str], kind: str) -> int:
    counts = []
    for folder in glob.glob(folders):
        for name in names:
            with suppress(OSError, ValueError):
                counts.append(int(read(os.path.normpath(os.path.join(folder, beside + name)))))
    if not counts:
        raise Absent("no {} device".format(kind))
    return sum(counts)
