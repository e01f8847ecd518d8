"""What the scenarios share: small jobs that leave a trace of each run, and an action taken in this process."""

import base64
import re
import subprocess
import zlib

from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.registry import VERBS, look, plan_action
from svigil.backend.model.ids import JobRef
from tests.waiting import until

# Each run adds a line to `runs`. It fails if `bad` or `bad-INDEX` exists, and lasts while `slow` or `slow-INDEX` does.
SCRIPT = """#!/bin/bash
#SBATCH --output=logs/%x-%A_%a.out
#SBATCH --time=10
{directives}
i=${{SLURM_ARRAY_TASK_ID:--}}
echo "$i {trace}" >> runs
echo "attempt $((SLURM_RESTART_COUNT + 1)) of $i"
while [ -e slow -o -e slow-$i ]; do sleep 0.3; done
[ ! -e bad -a ! -e bad-$i ] || exit {code}
"""


def script(lab, *directives, trace="ran", code=1, name="job.sh"):
    lines = "\n".join(f"#SBATCH {directive}" for directive in directives)
    return lab.write(name, SCRIPT.format(directives=lines, trace=trace, code=code)).name


def flag(lab, *names):
    for name in names:
        (lab.work / name).touch()


def unflag(lab, *names):
    for name in names:
        (lab.work / name).unlink()


def runs(lab):
    path = lab.work / "runs"
    return sorted(path.read_text().splitlines()) if path.exists() else []


def await_runs(lab, count):
    until(lambda: len(runs(lab)) >= count)
    return runs(lab)


def field(lab, job, name):
    return lab.run("squeue", "-h", "--states=all", "-j", job, "-O", f"{name}:0")


def ended(lab, job):
    """Until the job is over, for the controller and for accounting."""
    lab.wait_for(job, "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED")
    until(lambda: lab.states(job).items() <= lab.accounted(job).items())


def listed(lab, job):
    """Until accounting lists the job among those of a period, which takes up to 5 s from its submission."""
    until(
        lambda: (
            job in {row.partition("_")[0] for row in lab.run("sacct", "-nXP", "-S", "now-600", "-o", "JobID").split()}
        )
    )


def time_out(lab, *jobs):
    """Use up the jobs' time. The controller looks for such jobs every 30 s."""
    lab.control("admin", "scontrol", "update", f"JobId={','.join(jobs)}", "EndTime=now+2")
    lab.wait_for(",".join(jobs), "TIMEOUT", timeout=120)


def new_job(entry):
    [subject] = [result.subject for result in entry.results if result.words.startswith("submitted")][:1]
    return subject.partition("_")[0]


async def planned(cluster, intent, *names):
    context = await look(cluster, VERBS[intent.verb], [JobRef.parse(name) for name in names])
    return context, await plan_action(cluster, context, intent)


async def acted(cluster, intent, *names):
    context, plan = await planned(cluster, intent, *names)
    assert not plan.doubts
    return await carry_out(cluster, context, plan, "command")


async def done(cluster, intent, *names):
    entry = await acted(cluster, intent, *names)
    assert entry.ok, entry.summary
    return entry


def svigil(lab, variables, *words):
    """The finished process of `svigil WORDS...` in a shell that has these variables."""
    command = lab.as_user("env", *variables, lab.program, *words)
    return subprocess.run(command, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL)


def said(result):
    return " ".join((result.stdout + result.stderr).split())


def latest_job(lab):
    return max(lab.admin("squeue", "-h", "-t", "all", "-o", "%F").split(), key=int)


def stored_text(lab):
    """All that svigil has stored on the cluster, with the shared polls unpacked."""
    texts = [path.read_text(errors="replace") for path in lab.state.rglob("*") if path.is_file()]
    packed = re.findall(r'"deflated": "([^"]*)"', "".join(texts))
    return "".join([*texts, *(zlib.decompress(base64.b64decode(each)).decode(errors="replace") for each in packed)])
