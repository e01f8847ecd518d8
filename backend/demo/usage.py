"""What the demo's tasks use, in the words of sacct, sstat, Jobstats and the sampler."""

import base64
import gzip
import json
import math
import random
from typing import Any, NamedTuple

from svigil.backend.demo.scheduler import SimulatedTask
from svigil.backend.model.samples import Metric
from svigil.backend.model.units import MINUTE, format_clock
from svigil.backend.probe.node import runner

GIGA = 1 << 30
SAMPLE_EVERY = 5
HEAD_START = 10 * MINUTE  # of samples that come at once, so that there is something to see
STARVED = 12  # the slow task whose loaders wait for memory; any other slow one has a hot GPU


class Load(NamedTuple):
    """Of one training process, or of its GPU."""

    cores: float
    memory: float
    gpu: float
    cpi: float = 0.6
    is_hot: bool = False


def load_of(run: SimulatedTask, at: float) -> Load:
    if not run.workload or (run.ended and at > run.ended):
        return Load(0, 0, 0)
    own = random.Random(run.id)
    load = Load(own.uniform(5, 7), own.uniform(20, 26) * GIGA, min(0.99, 0.72 + run.workload.rate / 5))
    if at - (run.started or 0) > _works_for(run):
        return load._replace(cores=0, gpu=0)
    if run.workload.rate > 0.5:
        return load
    return load._replace(cores=15, gpu=0.24, cpi=2.4) if run.index == STARVED else load._replace(gpu=0.99, is_hot=True)


def accounted(run: SimulatedTask, now: float) -> dict[str, object]:
    """The fields of a step's use, in sacct and in sstat."""
    start = run.started or now
    load = load_of(run, start)
    seconds = min((run.ended or now) - start, _works_for(run))
    clock = format_clock(load.cores * seconds + 1)
    use = f"cpu={clock},mem={load.memory / 1024 + 4000:.0f}K,fs/disk={load.cores * seconds * 2e7:.0f}"
    if run.gpus and run.workload:
        use += f",gres/gpuutil={100 * load.gpu:.0f},gres/gpumem={_gpu_memory(run):.0f}"
    return {"NTasks": 1, "TRESUsageInTot": use, "TRESUsageInMax": use}


def jobstats(run: SimulatedTask) -> str:
    """The AdminComment of a task that has ended."""
    if not (run.started and run.ended and run.gpus):
        return ""
    parts = dict(enumerate(run.steps or [run]))
    node = {
        "gpu_utilization": {index: 95 * load_of(part, run.started).gpu for index, part in parts.items()},
        "gpu_used_memory": {index: _gpu_memory(part) for index, part in parts.items()},
        "gpu_total_memory": dict.fromkeys(parts, 96 * GIGA),
    }
    summary = {"nodes": {run.node: node}, "total_time": run.ended - run.started, "gpus": run.gpus}
    return "JS1:" + base64.b64encode(gzip.compress(json.dumps(summary).encode())).decode()


def samples(run: SimulatedTask, now: float) -> str:
    """The sampler's lines since it last had any."""
    since = max(run.sampled_until, (run.started or now) + 10, now - HEAD_START)
    turns = range(int(since // SAMPLE_EVERY) + 1, int(now // SAMPLE_EVERY) + 1)
    run.sampled_until = now
    found = (json.dumps(_sample(run, turn * SAMPLE_EVERY)) for turn in turns)
    return "".join(f"{runner.PREFIX} {run.node} {runner.LAST} {text}\n" for text in found)


def _sample(run: SimulatedTask, at: float) -> dict[str, Any]:
    noise = random.Random(f"{run.id} {at}")
    parts = run.steps or [run]
    loads = [load_of(part, at) for part in parts]
    cores = sum(load.cores for load in loads) * noise.gauss(1, 0.05)
    cpi = max(load.cpi for load in loads) * noise.gauss(1, 0.05)
    cycles = 3e9 * cores
    values = {
        Metric.CPU: cores,
        Metric.MEMORY: sum(load.memory for load in loads),
        Metric.IO: 2e7 * cores * noise.gauss(1, 0.2),
        Metric.CYCLES: cycles,
        Metric.INSTRUCTIONS: cycles / cpi,
        Metric.STALLS: cycles * cpi / (cpi + 1.2),
        Metric.FLOPS: cycles / cpi / 3,
        Metric.MEMORY_TRAFFIC: cycles * cpi / 4,
    }
    gpus = [_gpu(part, load, noise) for part, load in zip(parts, loads, strict=True)] if run.gpus else []
    if gpus:
        values[Metric.GPU] = sum(gpu[Metric.GPU] for gpu in gpus) / len(gpus)
        values[Metric.GPU_MEMORY] = sum(gpu[Metric.GPU_MEMORY] for gpu in gpus)
    return {
        "cores": 16 * run.gpus or 8,
        "samples": [[at, SAMPLE_EVERY, values]],
        "gpus": {index: [[at, SAMPLE_EVERY, gpu]] for index, gpu in enumerate(gpus)},
        "processes": [row for part, load in zip(parts, loads, strict=True) for row in _processes(part, load)],
    }


def _gpu(run: SimulatedTask, load: Load, noise: random.Random) -> dict[Metric, float]:
    use = min(1, load.gpu * noise.gauss(1, 0.03))
    return {
        Metric.GPU: use,
        Metric.GPU_MEMORY: _gpu_memory(run) if load.memory else 0,
        Metric.GPU_MEMORY_LIMIT: 96 * GIGA,
        Metric.GPU_MEMORY_BUSY: use / 2,
        Metric.GPU_POWER: 90 + (260 if load.is_hot else 560) * use,
        Metric.GPU_POWER_LIMIT: 700,
        Metric.GPU_CLOCK: noise.gauss(870, 60) if load.is_hot else 1980 if load.memory else 345,
        Metric.GPU_TOP_CLOCK: 1980,
        Metric.GPU_TEMPERATURE: noise.gauss(88 if load.is_hot else 35 + 30 * use, 0.7),
        Metric.GPU_CAPPED: 0,
        Metric.GPU_HOT: float(load.is_hot),
        Metric.GPU_BRAKED: 0,
        Metric.GPU_CORRECTED: 0,
        Metric.GPU_UNCORRECTED: 2 if run.workload and run.workload.fate == "nan" else 0,
    }


def _processes(run: SimulatedTask, load: Load) -> list[dict[str, object]]:
    """A trainer and its four loaders."""
    first = 41000 + (run.index or run.step or 0)
    shares = ((first, 0.16, 0.6, 41), *((first + 100 * number, 0.21, 0.1, 6) for number in range(1, 5)))
    common = {"rank": 0, "command": ["python", "train.py", "--seed", str(run.index or run.step or 0)]}
    return [
        {**common, "pid": pid, "cpu": cpu * load.cores, "memory": memory * load.memory, "threads": threads}
        for pid, cpu, memory, threads in (shares if load.memory else ())
    ]


def _gpu_memory(run: SimulatedTask) -> float:
    return (94 if run.workload and run.workload.fate == "oom" else random.Random(run.id).uniform(58, 66)) * GIGA


def _works_for(run: SimulatedTask) -> float:
    """Seconds until it hangs."""
    workload = run.workload
    return workload.fate_at / workload.rate + 16 if workload and workload.fate == "hang" else math.inf
