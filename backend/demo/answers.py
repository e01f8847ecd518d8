"""The scheduler's state, in the words of squeue, sacct and sinfo."""

import json
import math
from collections.abc import Iterable

from svigil.backend.demo import usage
from svigil.backend.demo.scheduler import GPUS_PER_NODE, NODES, Scheduler, SimulatedTask
from svigil.backend.model.ids import array_id
from svigil.backend.model.units import format_clock
from svigil.backend.probe.node import runner
from svigil.backend.slurm.resources.sstat import FIELDS as SSTAT_FIELDS
from svigil.backend.slurm.values import SEPARATOR

PARTITION = "workq"
CONFIG = "ClusterName = demo\nSLURM_VERSION = 24.05.0\nAccountingStorageType = accounting_storage/slurmdbd\n"
PARTITIONS = f"PartitionName={PARTITION} Default=YES State=UP MaxTime=1-00:00:00 DefaultTime=01:00:00\n"
Record = dict[str, object]


def table(records: Iterable[Record], layout: str) -> str:
    fields = [field.partition(":")[0] for field in layout.split(",")]
    return "".join("".join(f"{record.get(field, '')}{SEPARATOR}" for field in fields) + "\n" for record in records)


def script(run: SimulatedTask) -> str:
    commands = [f"srun --exact -J {step.name} -o {step.log} python train.py &\n" for step in run.steps]
    program = f'{run.name}.py "$@"' if run.arguments else "train.py --seed ${SLURM_ARRAY_TASK_ID:-0}"
    body = "".join([*commands, "wait\n"]) if commands else f"python {program}\n"
    return f"#!/bin/bash\n#SBATCH --job-name={run.name}\n#SBATCH --gpus={run.gpus}\n#SBATCH --time=1:00:00\n\n{body}"


def queue(scheduler: Scheduler, runs: list[SimulatedTask], *, fold: bool) -> list[Record]:
    """With `fold`, the tasks that wait behind an array's throttle make one row."""
    waiting = [run for run in runs if fold and run.reason == "JobArrayTaskLimit" and not run.restarts]
    records = [job(scheduler, run) for run in runs if run not in waiting]
    for first in waiting[:1]:
        spec = array_id("", (run.index or 0 for run in waiting)).strip("_[]")
        records.append(job(scheduler, first) | {"JobArrayID": f"{first.job}_[{spec}%{scheduler.throttles[first.job]}]"})
    return records


def history(scheduler: Scheduler, runs: list[SimulatedTask]) -> list[Record]:
    parts = (part for run in runs for part in (run, *run.steps) if part.started)
    return [job(scheduler, part) | {"JobID": part.id} for part in parts]


def usage_history(scheduler: Scheduler, runs: list[SimulatedTask]) -> list[Record]:
    """With each task's batch step, and with what the steps used."""
    records = []
    for run in (run for run in runs if run.started):
        own = job(scheduler, run)
        records.append(own | {"JobID": run.id, "AdminComment": usage.jobstats(run)})
        for name, step in steps(run).items():
            ids = {"JobID": f"{run.id}.{name}", "JobIDRaw": f"{own['JobID']}.{name}"}
            records.append(job(scheduler, step) | ids | usage.accounted(step, scheduler.now))
    return records


def steps(run: SimulatedTask) -> dict[str, SimulatedTask]:
    return {"batch": run, **{str(step.step): step for step in run.steps}}


def sstat(scheduler: Scheduler, raw_id: str, run: SimulatedTask) -> str:
    running = {name: step for name, step in steps(run).items() if step.state == "RUNNING"}
    records = ({"JobID": f"{raw_id}.{name}", **usage.accounted(step, scheduler.now)} for name, step in running.items())
    return "".join("|".join(str(record.get(field, "")) for field in SSTAT_FIELDS) + "\n" for record in records)


def job(scheduler: Scheduler, run: SimulatedTask) -> Record:
    raw_id = run.job if run.index is None else 100 * run.job + run.index
    tres = f"cpu={16 * run.gpus or 8},mem={run.memory}M,node=1,gres/gpu={run.gpus}"
    used = (run.ended or scheduler.now) - (run.started or run.ended or scheduler.now)
    pattern = "logs/%x-%j.out" if run.index is None else "logs/%x-%A_%a.out"
    broken = "failed" if run.reason == "DependencyNeverSatisfied" else "unfulfilled"
    record: Record = {}
    for names, value in {
        "JobArrayID": run.id,
        "JobID JobIDRaw": raw_id,
        "Name JobName": run.name,
        "State": run.state,
        "Reason": "JobHeldUser" if run.held else run.reason,
        "Dependency": f"afterok:{run.after}({broken})" if run.after and not run.started else "",
        "RestartCnt Restarts": run.restarts,
        "SubmitTime Submit Eligible": int(run.submitted if run.step is None else run.started or 0),
        "StartTime Start": int(run.started or run.not_before),
        "EndTime End": int(run.ended or 0) or "Unknown",
        "TimeUsed": format_clock(used),
        "ElapsedRaw": int(used),
        "TimeLimit Timelimit": format_clock(run.limit),
        "exit_code ExitCode": f"{int(run.state == 'FAILED')}:0",
        "Partition": PARTITION,
        "NodeList": run.node,
        "tres-alloc AllocTRES ReqTRES": tres,
        "SubmitLine": f"sbatch {run.name}.sh {run.arguments}".strip()
        if run.step is None
        else "srun --exact python train.py",
        "WorkDir": scheduler.folder / run.project,
        "StdOut": pattern if run.step is None else run.log,
    }.items():
        record |= dict.fromkeys(names.split(), value)
    return record


def nodes(scheduler: Scheduler) -> list[Record]:
    used = {node: GPUS_PER_NODE - scheduler.free_gpus(node) for node in NODES}
    return [
        {
            "PartitionName": PARTITION,
            "NodeList": node,
            "Nodes": len(NODES),
            "CPUs": 64,
            "Memory": 460_000,
            "AllocMem": 64 * 1024 * gpus,
            "StateLong": "mixed" if gpus else "idle",
            "CPUsState": f"{16 * gpus}/{64 - 16 * gpus}/0/64",
            "Gres": f"gpu:{GPUS_PER_NODE}",
            "GresUsed": f"gpu:{gpus}",
        }
        for node, gpus in used.items()
    ]


def inspection(run: SimulatedTask) -> str:
    """What a look inside finds: a Python process for the task, or for each of its steps."""
    parts = [part for part in run.steps or [run] if part.state == "RUNNING"]
    found = {"processes": [_process(part) for part in parts], "no_stacks": ""}
    return f"{runner.PREFIX} {run.node} {runner.LAST} {json.dumps(found)}\n"


def _process(run: SimulatedTask) -> Record:
    callers = [("step", "train.py", 88), ("main", "train.py", 118), ("<module>", "train.py", 142)]
    process: Record = {
        "pid": 41000 + (run.index or run.step or 0),
        "command": ["python", "train.py"],
        "rank": 0,
        "step": "" if run.step is None else str(run.step),
        "leads": True,
    }
    if run.upcoming and run.upcoming[0] == math.inf:
        shard = "/scratch/imagenet/0412.tar"
        stack = [("__getitem__", "data.py", 41), *callers]
        return process | {"states": "DD", "waits_on": shard, "files": [shard], "stack": stack}
    return process | {"states": "RR", "cpu": 0.98, "wakes": 40, "stack": [("forward", "model.py", 63), *callers]}
