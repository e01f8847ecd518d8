"""For docs/performance.md: `python -m tests.benchmarks.usage_costs`. The sampler's need root, for the lab."""

import sys
import tempfile
import time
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


def sampler(seconds=100):
    lab = Lab()
    try:
        lab.up()
        lab.reset()
        job_id = lab.submit("-N1", "-n64", "--wrap", "srun sleep 600")
        lab.wait_for(job_id, "RUNNING")
        time.sleep(5)
        lab.json("report", job_id, "--sample", f"{seconds}s")
        until(lambda: lab.accounted(job_id)[f"{job_id}.1"] == "COMPLETED")
        lines = lab.run("sacct", "-nP", "-j", job_id, "-o", "JobName,Elapsed,TotalCPU,MaxRSS").splitlines()
        print("beside 64 processes: elapsed|CPU|memory", *(line for line in lines if OWN_STEP_NAME in line))
    finally:
        lab.down()


if __name__ == "__main__":
    for part in sys.argv[1:] or ("report", "sampler"):
        {"report": report, "sampler": sampler}[part]()
