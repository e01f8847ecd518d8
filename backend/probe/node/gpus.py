"""A job's own GPUs on one node, one by one. A figure that a GPU does not give is left out."""

import glob
import os
import re
import subprocess
from contextlib import suppress
from typing import Dict, List, Optional

from svigil.backend.probe.node.hardware import Absent
from svigil.backend.probe.node.processes import read

Gpus = Dict[str, Dict[str, float]]  # by the index that the job sees

PATIENCE = 3  # seconds
_THROTTLE = "clocks_throttle_reasons.active"  # drivers from 535 on prefer another name, but know this one
_NVIDIA = {
    "utilization.gpu": ("gpu", 0.01),
    "memory.used": ("gpu_memory", 1 << 20),
    "memory.total": ("gpu_memory_limit", 1 << 20),
    "utilization.memory": ("gpu_memory_busy", 0.01),
    "power.draw": ("gpu_power", 1),
    "enforced.power.limit": ("gpu_power_limit", 1),
    "clocks.sm": ("gpu_clock", 1),
    "clocks.max.sm": ("gpu_top_clock", 1),
    "temperature.gpu": ("gpu_temperature", 1),
    "ecc.errors.corrected.volatile.total": ("gpu_corrected", 1),
    "ecc.errors.uncorrected.volatile.total": ("gpu_uncorrected", 1),
}
_POWER_CAP = 0x04
_HARDWARE_SLOWDOWN = 0x08 | 0x80  # for heat too, which then has its own bit
_HEAT = 0x20 | 0x40
_OF_THE_WHOLE_CARD = ("gpu", "gpu_memory", "gpu_memory_limit", "gpu_memory_busy", "gpu_power", "gpu_power_limit")
_AMD = {
    "gpu_busy_percent": ("gpu", 0.01),
    "mem_info_vram_used": ("gpu_memory", 1),
    "mem_info_vram_total": ("gpu_memory_limit", 1),
    "mem_busy_percent": ("gpu_memory_busy", 0.01),
    "hwmon/*/power1_input": ("gpu_power", 1e-6),
    "hwmon/*/power1_average": ("gpu_power", 1e-6),
    "hwmon/*/power1_cap": ("gpu_power_limit", 1e-6),
}


class Nvidia:
    """`devices` is the step's CUDA_VISIBLE_DEVICES."""

    def __init__(self, devices: List[str]) -> None:
        self._devices = devices
        self._is_mig = devices[0].startswith("MIG-")
        self._fields = ["index", "uuid", *_NVIDIA, _THROTTLE]
        self._asking: Optional["subprocess.Popen[bytes]"] = None
        self.why_lacking = "a MIG slice's {} is not measured" if self._is_mig else "nvidia-smi gives no {} for this GPU"

    def look(self) -> Gpus:
        rows = [[cell.strip() for cell in line.split(",")] for line in self._ask().splitlines()]
        rows = [row for row in rows if row[0].isdigit() and len(row) > 2]
        # Where no cgroup hides the GPUs of other jobs. A slice's name does not tell its card.
        if len(rows) > (1 if self._is_mig else len(self._devices)):
            rows = [row for row in rows if row[0] in self._devices or row[1] in self._devices]
        return {row[0]: self._figures(dict(zip(self._fields, row))) for row in rows}

    def close(self) -> None:
        if self._asking:
            self._asking.kill()  # and no waiting: a broken driver holds it for good

    def _ask(self) -> str:
        """One that hangs is waited for only once, and no other is started beside it."""
        patience = 0.01 if self._asking else PATIENCE
        query = ["nvidia-smi", "--query-gpu=" + ",".join(self._fields), "--format=csv,noheader,nounits"]
        try:
            self._asking = self._asking or subprocess.Popen(
                query, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
            output = self._asking.communicate(timeout=patience)[0].decode("utf-8", "replace")
        except OSError:
            raise Absent("no nvidia-smi") from None
        except subprocess.TimeoutExpired:
            raise Absent("nvidia-smi gave no answer") from None
        status = self._asking.returncode
        self._asking = None
        unknown = re.search(r'Field "(.*)" is not a valid field', output)
        if unknown and unknown.group(1) in self._fields[2:]:
            self._fields.remove(unknown.group(1))
            return self._ask()
        if status:
            raise Absent("nvidia-smi failed: " + output.strip().partition("\n")[0][:80])
        return output

    def _figures(self, cells: Dict[str, str]) -> Dict[str, float]:
        values = {
            metric: float(cells[field]) * unit
            for field, (metric, unit) in _NVIDIA.items()
            if re.fullmatch(r"\d+(\.\d+)?", cells.get(field, ""))
            and not (self._is_mig and metric in _OF_THE_WHOLE_CARD)
        }
        if values.get("gpu_memory") == 0:
            # A program on a GPU always holds some of its memory. A card that has none can still say 100% busy.
            values.update((metric, 0.0) for metric in ("gpu", "gpu_memory_busy") if metric in values)
        with suppress(KeyError, ValueError):
            reasons = int(cells[_THROTTLE], 16)
            # A card at rest can name its power cap as the reason for its low clock.
            values["gpu_capped"] = float(bool(reasons & _POWER_CAP) and values.get("gpu") != 0)
            values["gpu_hot"] = float(bool(reasons & _HEAT))
            values["gpu_braked"] = float(bool(reasons & _HARDWARE_SLOWDOWN and not reasons & _HEAT))
        return values


class Amd:
    """`devices` is the step's ROCR_VISIBLE_DEVICES, which counts in the compute driver's order and not in DRM's."""

    why_lacking = "the AMD driver gives no {} for this GPU"

    def __init__(self, devices: List[str], root: str = "") -> None:
        self._devices = devices
        self._root = root

    def look(self) -> Gpus:
        folders = {str(index): folder for index, folder in enumerate(self._folders())}
        if len(folders) > len(self._devices):  # no cgroup hides the GPUs of other jobs
            folders = {index: folder for index, folder in folders.items() if index in self._devices}
        return {index: self._figures(folder) for index, folder in folders.items()}

    def close(self) -> None:
        pass

    def _folders(self) -> List[str]:
        folders = []
        nodes = glob.glob(self._root + "/sys/class/kfd/kfd/topology/nodes/*")
        for node in sorted(nodes, key=lambda path: int(os.path.basename(path))):
            with suppress(OSError, KeyError):  # a cgroup hides it
                words = read(node + "/properties").decode().split()
                properties = dict(zip(words[::2], words[1::2]))
                device = "renderD" + properties["drm_render_minor"]
                if properties["simd_count"] != "0" and os.access(self._root + "/dev/dri/" + device, os.R_OK):
                    folders.append("{}/sys/class/drm/{}/device/".format(self._root, device))
        return folders

    def _figures(self, folder: str) -> Dict[str, float]:
        values: Dict[str, float] = {}
        for pattern, (metric, unit) in _AMD.items():
            for path in glob.glob(folder + pattern):
                with suppress(OSError, ValueError):
                    values[metric] = int(read(path)) * unit
        # The second die of an MI250 has no sensor, and says 0.
        return {metric: value for metric, value in values.items() if value or not metric.startswith("gpu_power")}


def has_amd_driver(root: str = "") -> bool:
    """Slurm sets both vendors' variables unless it is told the vendor, and NVIDIA's nodes may have AMD graphics."""
    return os.path.isdir(root + "/sys/class/kfd/kfd") and not os.path.isdir(root + "/proc/driver/nvidia")
