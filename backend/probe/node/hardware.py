"""A compute node's GPUs and counters. Each reader raises Absent where the node lacks its source."""

import glob
import os
import subprocess
from contextlib import suppress
from typing import Dict, List

from svigil.backend.probe.node.processes import read

GPU_QUERY = ["nvidia-smi", "--query-gpu=index,uuid,utilization.gpu,memory.used", "--format=csv,noheader,nounits"]


class Absent(Exception):
    pass


def gpus(devices: str) -> Dict[str, float]:
    """`devices` is the step's CUDA_VISIBLE_DEVICES."""
    if not devices or devices == "NoDevFiles":
        raise Absent("the job has no NVIDIA GPU")
    try:
        process = subprocess.Popen(
            GPU_QUERY, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError:
        raise Absent("no nvidia-smi") from None
    try:
        output = process.communicate(timeout=10)[0].decode("utf-8", "replace")
    except subprocess.TimeoutExpired:
        process.kill()  # and no waiting: a broken driver holds it for good
        raise Absent("nvidia-smi gave no answer") from None
    if process.returncode:
        raise Absent("nvidia-smi failed: " + output.strip().partition("\n")[0][:80])
    return parse_gpus(output, devices.split(","))


def parse_gpus(output: str, devices: List[str]) -> Dict[str, float]:
    rows = [[cell.strip() for cell in line.split(",")] for line in output.splitlines() if line.count(",") == 3]
    if len(rows) > len(devices):  # no cgroup hides the GPUs of other jobs
        rows = [row for row in rows if row[0] in devices or row[1] in devices]
    use, memory = ([float(row[column]) for row in rows if row[column].isdigit()] for column in (2, 3))
    if not use or devices[0].startswith("MIG-"):
        raise Absent("nvidia-smi gives no use for this GPU")
    values = {"gpu": sum(use) / len(use) / 100}
    if memory:
        values["gpu_memory"] = sum(memory) * (1 << 20)
    return values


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
