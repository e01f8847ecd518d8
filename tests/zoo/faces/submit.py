"""`svigil submit --wait` keeps the job's exit code, and gives the verdict."""

import json
import re
import subprocess
from pathlib import Path

from tests.waiting import until
from tests.zoo.job import Job
from tests.zoo.zoo import Miss, Zoo

WORST_FIRST = ("failed", "doubtful", "succeeded")


def start(zoo: Zoo, job: Job, script: Path) -> None:
    """Submit the job, and leave the command waiting. With --force, it submits a script that the checklist faults."""
    argv = ["env", "-C", job.folder, zoo.lab.program, "submit", script.name, "--wait", "--force", "--json"]
    said = _said(zoo, job)
    with said.open("w") as stderr:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": stderr}
        zoo.waiters[job] = process = subprocess.Popen(zoo.lab.as_user(*argv), **pipes)
    until(lambda: "Submitted job" in said.read_text() or process.poll() is not None, timeout=180)
    found = re.search(r"Submitted job (\d+)", said.read_text())
    assert found, said.read_text()
    job.id = found[1]


def check(zoo: Zoo):
    for job, process in zoo.waiters.items():
        answer = json.loads(process.communicate(timeout=180)[0])
        task = zoo.listed[job.task]
        worst = next((each for each in WORST_FIRST if each in map(zoo.outcome, job.tasks)), None)
        if answer["outcome"] != worst:
            yield Miss(job, "submit --wait", f"says {answer['outcome']}")
        elif process.returncode != _exit_code(task):
            yield Miss(job, "submit --wait", f"exits with {process.returncode}")
        elif job.quote in (task["evidence"] or "") and job.quote not in " ".join(_said(zoo, job).read_text().split()):
            yield Miss(job, "submit --wait", f"does not print {job.quote!r}")


def _exit_code(task: dict) -> int:
    if task["state"] == "TIMEOUT":
        return 124
    return task["exit_code"] or (128 + task["signal"] if task["signal"] else 0)


def _said(zoo: Zoo, job: Job) -> Path:
    """This lies outside the job's folder, where svigil could take it for one of the job's logs."""
    return zoo.lab.dir / f"zoo-{job.folder.name}-stderr"
