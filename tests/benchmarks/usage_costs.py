"""The figures in docs/usage.md: `python -m tests.benchmarks.usage_costs`. The sampler's need root, for the lab."""

import sys
import tempfile
import time
from pathlib import Path

from svigil.backend.slurm.sacct import OWN_STEP_NAME
from tests.cluster.harness import Lab
from tests.usage.accounts import MEASURED, Accounts, long_history
from tests.waiting import until


def report():
    for rows in (25_000, 50_000, 100_000, 200_000):
        with tempfile.TemporaryDirectory() as folder:
            accounts = Accounts(Path(folder), long_history(rows))
            for form in ([], ["--json"], ["--csv"]):
                kilobytes, seconds = accounts.svigil("report", *form, before=MEASURED).stderr.split()
                print(f"{rows:7,} rows {''.join(form):7}{float(seconds):5.1f} s of CPU {int(kilobytes) / 1000:4.0f} MB")


def sampler(seconds=120):
    lab = Lab()
    try:
        lab.up()
        lab.reset()
        job = lab.submit("-N1", "-n64", "--wrap", "srun sleep 600")
        lab.wait_for(job, "RUNNING")
        time.sleep(5)
        lab.json("report", job, "--sample", f"{seconds}s")
        until(lambda: lab.accounted(job)[f"{job}.1"] == "COMPLETED")
        lines = lab.run("sacct", "-nP", "-j", job, "-o", "JobName,Elapsed,TotalCPU,MaxRSS").splitlines()
        print("beside 64 processes: elapsed|CPU|memory", *(line for line in lines if OWN_STEP_NAME in line))
    finally:
        lab.down()


if __name__ == "__main__":
    for part in sys.argv[1:] or ("report", "sampler"):
        {"report": report, "sampler": sampler}[part]()
