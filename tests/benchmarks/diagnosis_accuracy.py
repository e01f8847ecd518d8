"""Replays labelled logs as jobs, and scores the verdicts: `python -m tests.benchmarks.diagnosis_accuracy DIR`.

Each line of the folder's `labels.jsonl` has a job's "file", its "stderr" file or null, the "state" and "exit_code" that
Slurm gave it, its "cause" or null if it was healthy, and as "evidence" some words of which the root line holds one.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from tests.cluster.harness import Lab
from tests.waiting import until

# The lab has no cgroups, so a job that ran out of memory ends as the kernel would end it.
ENDINGS = {"TIMEOUT": "sleep 600", "CANCELLED": "scancel $SLURM_JOB_ID; sleep 600", "OUT_OF_MEMORY": "exit 137"}


def replay(lab, folder, label):
    """Submit a job that prints the logs, and ends as the real one did."""
    lines = ["#!/bin/bash"]
    for name, stream in ((label["file"], 1), (label["stderr"], 2)):
        if name:
            text = (folder / name).read_bytes()
            if label["state"] in ("TIMEOUT", "CANCELLED"):  # the lab's Slurm writes a notice of its own
                text = re.sub(rb"(?m)^.*\*\*\* JOB \d+ .*CANCELLED AT.*\n?", b"", text)
            lines.append(f"cat {lab.write(f'given/{name}', text)} >&{stream}")
    failure = 0 if label["state"] == "COMPLETED" else label["exit_code"] or 1
    lines.append(ENDINGS.get(label["state"], f"exit {failure}"))
    script = lab.write(f"scripts/{label['file']}.sh", "\n".join(lines) + "\n")
    return lab.submit("-t1", "-o", "logs/%j.out", "-e", "logs/%j.err", script)


def checks(label, task):
    if label["cause"]:
        yield "not called a success", task["outcome"] != "succeeded"
        yield "causes", task["cause"] == label["cause"]
        yield "root lines", any(words in (task["evidence"] or "") for words in label["evidence"])
        yield "with a kind", task["kind"]
    else:
        yield "healthy, not accused", task["outcome"] == "succeeded"


def main(folder):
    labels = [*map(json.loads, (folder / "labels.jsonl").read_text().splitlines())]
    lab = Lab()
    try:
        lab.reset()
        jobs = {
            replay(lab, folder, label): label for label in sorted(labels, key=lambda each: each["state"] != "TIMEOUT")
        }
        until(lambda: not lab.admin("squeue", "-h"), timeout=900, every=2)
        tasks = {job["id"]: job["tasks"][0] for job in lab.json("jobs", *jobs)["jobs"]}
    finally:
        lab.down()
    tally = defaultdict(list)
    for job, label in jobs.items():
        task = tasks[job]
        for name, right in checks(label, task):
            tally[name].append(bool(right))
            if not right:
                print(
                    f"{label['file']}: missed among {name}: {task['outcome']}, {task['cause']}, {task['evidence']}"[
                        :250
                    ]
                )
    print("; ".join(f"{name}: {sum(marks)} of {len(marks)}" for name, marks in tally.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
