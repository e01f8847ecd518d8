"""The events to count on each kind of CPU. The raw codes are those of the kernel's tables in tools/perf/pmu-events."""

import re
from typing import List, NamedTuple

HARDWARE = 0
SOFTWARE = 1
RAW = 4
CACHE_LINE = 64  # bytes


class Event(NamedTuple):
    metric: str  # what it adds to
    kind: int
    code: int
    worth: float = 1  # of each count


TASK_CLOCK = Event("counted", SOFTWARE, 1, 1e-9)
PAGE_FAULTS = Event("page_faults", SOFTWARE, 2)
CYCLES = Event("cycles", HARDWARE, 0)
INSTRUCTIONS = Event("instructions", HARDWARE, 1)

# Skylake to Granite Rapids.
_XEONS = (0x55, 0x6A, 0x6C, 0x8F, 0xCF, 0xAD, 0xAE)
# The family and the models of each generation of Zen, as the kernel's arch/x86/kernel/cpu/amd.c has them.
# perf's own map is coarser, and takes the Zen 3 of Frontier and LUMI, which is model 0x30, for a Zen 4.
_ZENS = {
    2: (0x17, [(0x30, 0x4F), (0x60, 0x7F), (0x90, 0x91), (0xA0, 0xAF)]),
    3: (0x19, [(0x00, 0x0F), (0x20, 0x5F)]),
    4: (0x19, [(0x10, 0x1F), (0x60, 0xAF)]),
    5: (0x1A, [(0x00, 0x2F), (0x40, 0x4F), (0x60, 0x7F), (0xD0, 0xD7)]),
}
_NEOVERSE_N1_V1 = (0xD0C, 0xD40)
_NEOVERSE_N2_V2 = (0xD49, 0xD4F)  # V2 is Grace


def events_for(cpuinfo: str) -> List[Event]:
    """A raw code means something else on another CPU, so an unknown one gets only the kernel's own events."""

    def number(name: str) -> int:
        found = re.search(r"^{}\s*: (0x[0-9a-f]+|\d+)$".format(name), cpuinfo, re.MULTILINE)
        return int(found.group(1), 0) if found else 0

    events = [TASK_CLOCK, PAGE_FAULTS, CYCLES, INSTRUCTIONS]
    if "GenuineIntel" in cpuinfo:
        return events + _intel(number("cpu family"), number("model"))
    if "AuthenticAMD" in cpuinfo:
        return events + _amd(_zen(number("cpu family"), number("model")))
    if number("CPU implementer") == 0x41:
        return events + _arm(number("CPU part"))
    return events


def _intel(family: int, model: int) -> List[Event]:
    events = [Event("memory_traffic", HARDWARE, 3, CACHE_LINE)]  # only on Intel is the kernel's cache miss the last's
    if family == 6 and model in _XEONS:
        events.append(Event("stalls", RAW, 0x040004A3))  # CYCLE_ACTIVITY.STALLS_TOTAL
        # FP_ARITH_INST_RETIRED counts instructions. Each mask selects those with that many operations.
        masks = {0x03: 1, 0x04: 2, 0x18: 4, 0x60: 8, 0x80: 16}
        events += [Event("flops", RAW, mask << 8 | 0xC7, operations) for mask, operations in masks.items()]
    return events


def _zen(family: int, model: int) -> int:
    """The generation, or 0 for one that is not among 2 to 5."""
    for generation, (its_family, spans) in _ZENS.items():
        if family == its_family and any(first <= model <= last for first, last in spans):
            return generation
    return 0


def _amd(zen: int) -> List[Event]:
    if not zen:
        return []
    fills = 0x4843 if zen == 2 else 0x4844  # ls_refills_from_sys or ls_any_fills_from_sys, from near and far DRAM
    flops = {2: 0xFF03, 3: 0xFF03, 4: 0x1F03, 5: 0x0F03}[zen]  # fp_ret_sse_avx_ops.all
    events = [Event("memory_traffic", RAW, fills, CACHE_LINE), Event("flops", RAW, flops)]
    if zen >= 4:
        events.append(Event("stalls", RAW, 0x02D6))  # ex_no_retire.not_complete
    return events


def _arm(part: int) -> List[Event]:
    events = [Event("stalls", HARDWARE, 8)]  # STALL_BACKEND
    if part in _NEOVERSE_N1_V1 + _NEOVERSE_N2_V2:
        events.append(Event("memory_traffic", RAW, 0x37, CACHE_LINE))  # LL_CACHE_MISS_RD
    if part in _NEOVERSE_N2_V2:
        # FP_SCALE_OPS_SPEC counts for each 128 bits of a vector, which is all that these have. FP_FIXED_OPS_SPEC.
        events += [Event("flops", RAW, 0x80C0), Event("flops", RAW, 0x80C1)]
    return events
