"""Accounting records that the lab cannot produce, behind stand-ins for sacct and scontrol."""

import json
import os
import subprocess
import sys
import time

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.config.usage import UsageSettings
from svigil.backend.link import Link, LocalTransport
from svigil.backend.slurm.client import Site
from svigil.backend.slurm.queue.sacct import OWN_STEP_NAME
from svigil.backend.slurm.resources.usage_query import FIELDS, UsageRows
from svigil.backend.slurm.values import SEPARATOR
from svigil.backend.usage.flags import Flagger
from tests.cluster.harness import ROOT

START = int(time.time()) - 40_000
FLAGGER = Flagger(UsageSettings(), Site({}))
# Runs a command, and then prints the peak kilobytes of its largest process and its seconds of CPU.
_MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss, used.ru_utime + used.ru_stime, file=sys.stderr)"""
MEASURED = (sys.executable, "-c", _MEASURE)


def job(id="7", seconds=3600, start=START, tres="billing=4,cpu=4,mem=16G,node=1", **fields):
    times = {"Submit": start - 90, "Eligible": start - 60, "Start": start, "End": start + seconds}
    row = {"JobID": id, "JobIDRaw": id.replace("_", "0"), "JobName": "train", "State": "COMPLETED", "ExitCode": "0:0"}
    row |= {"ElapsedRaw": seconds, "Timelimit": "04:00:00", "NodeList": "node1", "AllocTRES": tres, **times}
    return dict.fromkeys(FIELDS, "") | {name: str(value) for name, value in (row | fields).items()}


def step(id="7.0", use="cpu=03:00:00,mem=8G", largest=None, tasks=1, **fields):
    fields = {"JobName": "batch" if id.endswith("batch") else "python", "Timelimit": "", **fields}
    return job(id, NTasks=tasks, TRESUsageInTot=use, TRESUsageInMax=largest or use, **fields)


def runs_of(*rows):
    runs = UsageRows()
    runs.add(rows)
    return runs.all()


class Accounts:
    """`svigil` on a cluster that has nothing but these records."""

    def __init__(
        self, folder, rows=(), storage="accounting_storage/slurmdbd", version="24.05.4", sacct=None, sstat="true"
    ):
        self.folder, sacct = folder, sacct or f"cat {folder}/rows"
        with open(folder / "rows", "w", errors="surrogateescape") as file:
            file.writelines("".join(row[field] + SEPARATOR for field in FIELDS) + "\n" for row in rows)
        config = f"ClusterName = far\nSLURM_VERSION = {version}\nAccountingStorageType = {storage}"
        scripts = {
            "scontrol": f"echo '{config}'",
            "sacct": f'case "$*" in --helpformat) echo {" ".join(FIELDS)} ;; *TRESUsage*) {sacct} ;; esac',
            "squeue": f"""case "$*" in *--steps*) printf '%s{SEPARATOR}' 7.0 python 7.1 {OWN_STEP_NAME} ;; esac""",
            "sacctmgr": "true",
            "sstat": sstat,
            "srun": "echo 'srun: error: Unable to create step for job 7: Job/step already completing or completed'",
        }
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
        self.programs = {name: [str(folder / name)] for name in scripts}

    def cluster(self):
        return Cluster(Link(LocalTransport(), self.programs), Config(), Profile())

    def svigil(self, *argv, before=()):
        env = {**os.environ, "PATH": f"{self.folder}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT / ".dev")}
        command = [*before, sys.executable, "-m", "svigil.tui", *argv]
        return subprocess.run(command, capture_output=True, text=True, env=env | {"LC_ALL": "C.UTF-8"}, timeout=200)

    def json(self, *argv):
        result = self.svigil(*argv, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)


def long_history(rows):
    """Half of the rows are one array's, and the rest are plain jobs'. Each run has a batch step and an srun step."""
    for number in range(rows // 3):
        id = f"9_{number}" if number % 2 else str(1000 + number)
        use = f"cpu=00:{number % 60:02}:00,energy=0,fs/disk=9787912,mem={77460 + number}K,pages=59,vmem=1741956K"
        yield job(id, JobName=f"experiment-{number % 500}", WorkDir="/scratch/someone/project/runs")
        yield from (step(f"{id}.batch", use), step(f"{id}.0", use))
