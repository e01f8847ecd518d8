"""Records what Slurm answers to svigil's queries about one small scene, in tests/slurm/recorded/VERSION.

`make record` does so for each version. Each file begins with a line that holds its query.
"""

import asyncio
import re
import shlex
import socket
import time

from svigil.backend.slurm.queue import sacct, squeue
from svigil.backend.slurm.resources import capacity, partitions, sstat, usage_query
from tests.cluster.harness import ROOT, Lab
from tests.waiting import until

RECORDED = ROOT / "tests/slurm/recorded"
HET, KILLED, SWEEP, AFTER = "100", "102", "103", "107"
SWEEP_1 = "105"  # the raw id of that task
SCRIPT = """#!/bin/bash
#SBATCH -J sweep -o logs/%x-%A_%a.out -t 10 --gres=gpu:1 --mem=2G -c 2 -w node1
[ $SLURM_ARRAY_TASK_ID = 0 ] && exit 3
srun -J prepare false
srun -J train -o logs/train-%J.out python3 -c 'import time; held = b"x" * (100 << 20); time.sleep(600)'
"""


def queries(sacct_fields):
    """By file name. `sacct_fields` is what `sacct --helpformat` printed."""
    newer = [field for field in sacct.NEWER_FIELDS if field in sacct_fields.split()]
    jobs = sacct.of_jobs([HET, KILLED, SWEEP, AFTER])
    return {
        "sacct-fields": ["sacct", "--helpformat"],
        "squeue": squeue.command(),
        "sacct": sacct.command([*sacct.FIELDS, *newer], *jobs),
        "sacct-usage": sacct.command([*usage_query.FIELDS, *newer], *jobs),
        "sstat": sstat.command([SWEEP_1]),
        "sinfo-nodes": partitions.sinfo(capacity.NODE_FIELDS, "--Node"),
        "sinfo-kinds": partitions.sinfo(partitions.KIND_FIELDS, "--exact"),
        "scontrol-partitions": partitions.LIMITS,
        "scontrol-config": ["scontrol", "show", "config"],
    }


def set_scene(lab):
    lab.control("set", lab.first_job_id(HET))
    lab.admin("scontrol", "update", "NodeName=node4", "State=DRAIN", "Reason=bad fan")
    ids = [
        lab.submit("-J", "pair", "-t", "20", "-w", "node2", ":", "-w", "node3", "--gpus=2", "--wrap", "sleep 600"),
        lab.submit("-J", "a|b c", "-w", "node1", "--wrap", "exit 137"),
        lab.submit("--array=0-9%2", lab.write("sweep.sh", SCRIPT).name, "--lr", "0.1"),
    ]
    until(lambda: {f"{SWEEP}_1.1", f"{SWEEP}_2.1", f"{HET}+1"} <= lab.accounted(f"{HET},{SWEEP}").keys())
    ids.append(lab.submit("-J", "after", f"--dependency=afterok:{SWEEP}_0", "--wrap", "true"))
    assert ids == [HET, KILLED, SWEEP, AFTER], ids
    until(lambda: lab.run("squeue", "-h", "-j", AFTER, "-o", "%r") == "DependencyNeverSatisfied")
    until(lambda: AFTER in lab.accounted(AFTER))
    until(
        lambda: re.search(r"\b1\d\d\d\d\dK|\b1\d\d(\.\d+)?M", lab.run("sstat", "-nPa", "-j", SWEEP_1, "-o", "MaxRSS"))
    )


def anonymous(lab, text):
    text = text.replace(str(lab.dir), "/lab").replace(f"lab{lab.port}", "lab")
    for name in (socket.getfqdn(), socket.gethostname(), socket.gethostname().partition(".")[0]):
        text = re.sub(rf"\b{re.escape(name)}\b", "host", text)
    return text


async def record(lab):
    folder = RECORDED / lab.version
    folder.mkdir(parents=True, exist_ok=True)
    cluster = lab.cluster()
    try:
        asked = queries(await cluster.slurm.ask(["sacct", "--helpformat"]))
        (folder / "time.txt").write_text(f"{time.time():.0f}\n")
        for name, argv in asked.items():
            output = anonymous(lab, await cluster.slurm.ask(argv))
            (folder / f"{name}.txt").write_text(f"{shlex.join(argv)}\n{output}")
    finally:
        await cluster.close()


def main():
    lab = Lab()
    try:
        lab.reset()
        set_scene(lab)
        asyncio.run(record(lab))
    finally:
        lab.down()


if __name__ == "__main__":
    main()
