"""A whole compute node's traffic. Each reader raises Absent where the node lacks its source."""

import glob
import os
from contextlib import suppress
from typing import Dict, List, Optional

from svigil.backend.probe.node.processes import read


class Absent(Exception):
    pass


def network(root: str = "") -> Dict[str, float]:
    """Bytes in and out. Only real devices count, since a bond or a VLAN repeats their traffic.

    Linux's statistics miss the RDMA of a Slingshot card. The card's own counters have all of its traffic.
    """
    slingshot = {os.path.realpath(device) for device in glob.glob(root + "/sys/class/cxi/*/device")}
    own = [_total(card + "/telemetry", ["hni_sts_rx_ok_octets", "hni_sts_tx_ok_octets"]) for card in slingshot]
    if None in own:
        raise Absent("the network is not measured: Slingshot's counters cannot be read")
    others = [
        _total(os.path.dirname(device) + "/statistics", ["rx_bytes", "tx_bytes"])
        for device in glob.glob(root + "/sys/class/net/*/device")
        if os.path.realpath(device) not in slingshot
    ]
    counts = [count for count in own + others if count is not None]
    if not counts:
        raise Absent("no network device")
    return {"network": sum(counts)}


def infiniband(root: str = "") -> Dict[str, float]:
    """Bytes in and out. The counters are in words of four bytes."""
    ports = glob.glob(root + "/sys/class/infiniband/*/ports/*")
    totals = (_total(port + "/counters", ["port_rcv_data", "port_xmit_data"]) for port in ports)
    counts = [count for count in totals if count is not None]
    if not counts:
        raise Absent(
            "RDMA is not measured: its device lacks InfiniBand's counters" if ports else "no InfiniBand device"
        )
    return {"infiniband": 4 * sum(counts)}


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


def _total(folder: str, names: List[str]) -> Optional[int]:
    """Add up the counters in those files, or return None if one cannot be read. Slingshot writes `COUNT@TIME`."""
    try:
        return sum(int(read(os.path.join(folder, name)).partition(b"@")[0]) for name in names)
    except (OSError, ValueError):
        return None
