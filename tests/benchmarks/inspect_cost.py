"""What `svigil inspect` of 64 Python processes on four nodes takes, beside a bare overlapping step."""

import shutil
import statistics
import sys
import time
from pathlib import Path

from tests.cluster.harness import Lab
from tests.jobs import submit
from tests.waiting import until

RANK = "import os, time; open('ready/' + os.environ['SLURM_PROCID'], 'w'); time.sleep(900)"
REPEATS = 5


def median_seconds(work):
    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(REPEATS))


def measure(lab):
    lab.run("mkdir", "ready", "bin")
    job = submit(lab, f'PATH=$PWD/bin:$PATH srun python3 -c "{RANK}"', "-N4", "-n64", "--overcommit")
    until(lambda: len(list(lab.work.glob("ready/*"))) == 64)
    bare = ["srun", "--overlap", f"--jobid={job}", "-N4", "-n4", "true"]
    print(f"srun --overlap true: {median_seconds(lambda: lab.run(*bare)):.1f} s")
    print(f"inspect without py-spy: {median_seconds(lambda: lab.json('inspect', job)):.1f} s")
    shutil.copy(Path(sys.executable).with_name("py-spy"), lab.work / "bin")
    print(f"inspect with py-spy: {median_seconds(lambda: lab.json('inspect', job)):.1f} s")
    print(*lab.json("inspect", job)["notes"])


if __name__ == "__main__":
    lab = Lab()
    try:
        lab.reset()
        measure(lab)
    finally:
        lab.down()
