"""How Slurm spells values, in every version from 20.11."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from svigil.backend.model.ids import parse_indices
from svigil.backend.model.jobs import Phase
from svigil.backend.model.units import clock_seconds, size_bytes

# Slurm escapes nothing, and a name can hold `|` or a newline. So every field, the last one too, ends with this.
SEPARATOR = "\x1f~|\x1e"
Fields = dict[str, str]  # one row of a Slurm program's output, by the names of its fields
REVOKED = "REVOKED"  # the state of a federated job on each cluster that does not run it
_NOTHING = frozenset(("(null)", "N/A", "n/a", "None", "None assigned", "Unknown"))
_ID = re.compile(r"(\d+(?:\+\d+)?)(?:_(?:(\d+)|\[([^\]]*)\]))?(?:\.(.+))?")
_PHASES = {
    state: phase
    for phase, states in {
        Phase.PENDING: "PENDING REQUEUED REQUEUE_FED REQUEUE_HOLD REQUEUED_CRON SPECIAL_EXIT RESV_DEL_HOLD EXPEDITING",
        Phase.RUNNING: "RUNNING SUSPENDED COMPLETING STAGE_OUT CONFIGURING RESIZING STOPPED SIGNALING",
        Phase.COMPLETED: "COMPLETED",
        Phase.FAILED: "FAILED TIMEOUT NODE_FAIL PREEMPTED BOOT_FAIL DEADLINE OUT_OF_MEMORY",
        Phase.CANCELLED: "CANCELLED",
    }.items()
    for state in states.split()
}


def rows(output: str, fields: Sequence[str]) -> Iterator[dict[str, str]]:
    """The records of output in which each field is followed by SEPARATOR. The first field must be one line."""
    start = 0
    pending = list[str]()
    while start < len(output):  # a piece at a time: 100,000 records are millions of strings
        cut = output.find(SEPARATOR, start + (1 << 18))
        end = len(output) if cut < 0 else cut + len(SEPARATOR)
        pending += output[start:end].split(SEPARATOR)[:-1]
        whole = len(pending) - len(pending) % len(fields)
        for first in range(0, whole, len(fields)):
            pending[first] = pending[first].rpartition("\n")[2]
            yield dict(zip(fields, pending[first : first + len(fields)], strict=True))
        start = end
        pending = pending[whole:]


def text(value: str) -> str:
    return "" if value in _NOTHING else value


def phase_of(state: str) -> Phase:
    return _PHASES.get(state, Phase.UNKNOWN)


def integer(value: str) -> int:
    """The leading number, as of `2-4` nodes; 0 if there is none."""
    found = re.match(r"\d+", value)
    return int(found[0]) if found else 0


def epoch(value: str) -> float | None:
    return float(value) if value.isdecimal() and value != "0" else None


@lru_cache(4096)
def duration(value: str) -> float | None:
    """None for `UNLIMITED`, `Partition_Limit` and the like."""
    return clock_seconds(value)


def exit_status(value: str) -> tuple[int | None, int | None]:
    """The exit code and signal in `1:0`, or in the raw wait status that squeue prints before 23.02."""
    code, colon, signal = value.partition(":")
    if not code.isdecimal():
        return None, None
    return (int(code), integer(signal) or None) if colon else (int(code) >> 8 & 0xFF, int(code) & 0x7F or None)


def split_id(value: str) -> tuple[str, tuple[range, ...], int | None, str | None] | None:
    """The job, array indices, throttle and step in `812_[4-9%2]` or `812_3.batch`."""
    if not (found := _ID.fullmatch(value.strip())):
        return None
    job_id, index, spec, step = found.groups()
    spans = (range(int(index), int(index) + 1),) if index else parse_indices(spec) if spec else ()
    return job_id, spans, integer((spec or "").partition("%")[2]) or None, step


def tres(value: str) -> dict[str, str]:
    return dict(item.split("=", 1) for item in value.split(",") if "=" in item)


@lru_cache(4096)
def resources(value: str) -> tuple[int, int, int | None, int]:
    """The CPUs, GPUs, memory and nodes in `cpu=4,mem=16G,node=1,gres/gpu=2`."""
    counts = tres(value)
    typed = sum(integer(count) for name, count in counts.items() if name.startswith("gres/gpu:"))
    gpus = integer(counts.get("gres/gpu", "")) or typed
    return integer(counts.get("cpu", "")), gpus, size_bytes(counts.get("mem", "")), integer(counts.get("node", "1"))


def gpus_asked(value: str) -> int:
    """The GPUs in `gpu:2`, `gres:gpu:a100:2` or `gres/gpu=2`."""
    found = re.finditer(r"(?:^|,)(?:gres[:/])?gpu(?::(?!\d+(?:[,(]|$))[^:,=(]+)?(?:[:=](\d+))?(?=[,(]|$)", value)
    return sum(int(item[1] or 1) for item in found)


def hosts(nodes: str) -> list[str]:
    """The names in a node list such as `gpu[01-03,07],login1`."""
    names = []
    for item in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", nodes):
        if not (found := re.fullmatch(r"([^\[]*)\[([\d,-]+)\](.*)", item)):
            names.append(item)
            continue
        for span in found[2].split(","):
            first, _, last = span.partition("-")
            for number in range(int(first), int(last or first) + 1):
                names += [f"{found[1]}{number:0{len(first)}}{rest}" for rest in hosts(found[3]) or [""]]
    return names
