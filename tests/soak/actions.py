"""Two instances rerun the failures of one array, under random faults: does any task run again twice, or not at all?

    PYTHONPATH=.dev:. python -m tests.soak.actions [--seed N] [--faults N]

Each task fails once, then succeeds. One instance requeues on the login host, and the other submits new jobs over ssh.
"""

import subprocess
import sys
import time
from collections import Counter

from tests.soak.faults import WEIGHTS, Faults
from tests.soak.soak import main
from tests.soak.witnesses import Witness
from tests.waiting import until

SCRIPT = """#!/bin/bash
#SBATCH -J redo -o logs/%x-%A_%a.out -t 60
echo $SLURM_ARRAY_TASK_ID >> runs
mkdir failed/$SLURM_ARRAY_TASK_ID 2>/dev/null || exit 0
sleep 6; exit 1
"""
OF_A_USER = ("requeue_a_failed_task", "cancel_a_waiting_task")  # these would change how often a task should run


class Rerunner(Witness):
    def __init__(self, name, command):
        super().__init__(name)
        self.outcomes = Counter()
        self.crashes = []
        self._command = command
        self._thread.start()

    def _run(self):
        while not self._stopped:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            self.process = subprocess.Popen(self._command, text=True, **pipes)
            said, _ = self.process.communicate()
            code = self.process.returncode
            self.outcomes["killed" if code < 0 else "did nothing, or failed" if code else "acted"] += 1
            if "Traceback" in said:
                self.crashes.append(said)
            time.sleep(1)


def soak(lab, random, count):
    size = count * 2 // 3
    lab.run("mkdir", lab.work / "failed")
    lab.control("set", "MinJobAge=20")
    job = lab.submit(f"--array=0-{size - 1}%1", lab.write("redo.sh", SCRIPT))
    words = ["requeue", job, "--yes"]
    instances = [
        Rerunner("on the login host", lab.as_user(lab.program, *words)),
        Rerunner("over ssh", lab.as_client(*lab.remote, *words, "--new")),
    ]
    weights = {name: weight for name, weight in WEIGHTS.items() if name not in OF_A_USER}
    faults = Faults(lab, job, random, instances, instances[0], weights)
    began = time.time()

    def runs():
        return Counter((lab.work / "runs").read_text().split())

    def is_over():
        return runs().total() >= 2 * size and not lab.admin("squeue", "-h")

    try:
        for number in range(count):
            print(f"{number + 1:4} {time.time() - began:5.0f}s  {faults.cause_one()}", file=sys.stderr, flush=True)
        deadline = time.time() + 600 + 10 * size
        until(lambda: is_over() or time.time() > deadline, timeout=7200, every=5)
    finally:
        for instance in instances:
            instance.stop()
    counts = runs()
    complaints = [f"task {index} ran {counts[str(index)]} times" for index in range(size) if counts[str(index)] != 2]
    return {
        "minutes": round((time.time() - began) / 60, 1),
        "tasks": size,
        "faults": dict(faults.caused),
        "commands": {instance.name: dict(instance.outcomes) for instance in instances},
        "complaints": complaints + [crash for instance in instances for crash in instance.crashes],
    }


if __name__ == "__main__":
    main(soak, __doc__)
