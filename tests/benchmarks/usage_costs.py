"""For docs/performance.md: `python -m tests.benchmarks.usage_costs`. The sampler's need root, for the lab."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from svigil.backend.slurm.queue.sacct import OWN_STEP_NAME
from tests.cluster.harness import Lab
from tests.usage.accounts import MEASURED, Accounts, job, long_history
from tests.waiting import until


def report():
    histories = {f"{rows:,} rows": long_history(rows) for rows in (50_000, 100_000, 200_000)}
    histories["100,000 jobs"] = (job(str(number), JobName=f"name{number}") for number in range(100_000))
    for name, rows in histories.items():
        with tempfile.TemporaryDirectory() as folder:
            kilobytes, seconds = Accounts(Path(folder), rows).svigil("report", "--json", before=MEASURED).stderr.split()
            print(f"{name:13}{float(seconds):5.1f} s of CPU {int(kilobytes) / 1000:4.0f} MB")


THREADS = """#!/usr/bin/python3
import threading, time
def work():
    while True:
        sum(range(20_000))
        time.sleep(0.2)
for _ in range(256):
    threading.Thread(target=work).start()
"""


def sampler(seconds=100):
    lab = Lab()
    try:
        lab.up()
        lab.reset()
        jobs = {
            "64 processes": ("-n64", "--wrap", "srun sleep 600"),
            "256 threads": (lab.write("threads", THREADS),),
        }
        for name, words in jobs.items():
            job_id = lab.submit("-N1", *words)
            lab.wait_for(job_id, "RUNNING")
            time.sleep(5)
            lab.json("report", job_id, "--sample", f"{seconds}s")
            print(f"beside {name}: elapsed|CPU|memory", until(partial(_cost, lab, job_id)))
            lab.run("scancel", job_id)
    finally:
        lab.down()


def _cost(lab, job_id):
    lines = lab.run("sacct", "-nP", "-j", job_id, "-o", "JobName,State,Elapsed,TotalCPU,MaxRSS").splitlines()
    return next((line.partition("COMPLETED|")[2] for line in lines if OWN_STEP_NAME in line), "")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("report", "sampler"):
        {"report": report, "sampler": sampler}[part]()
