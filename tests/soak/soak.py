"""Random faults and restarts during a sweep on the lab cluster: is every event told, none invented, memory flat?

    PYTHONPATH=.dev:. python -m tests.soak.soak [--seed N] [--faults N]

Two watchers are rerun as a script would, one on the login host and one over ssh. The monitor's backend runs over ssh
throughout. What they told is held against accounting and the logs. It needs root on Debian, like the lab.
"""

import argparse
import json
import sys
import time
from collections import Counter
from random import Random

from svigil.backend.diagnosis.exit_zero import ENDS_WITHIN
from tests.cluster.harness import Lab
from tests.soak.faults import Faults
from tests.soak.witnesses import Bystander, WatchLoop
from tests.waiting import until

NOISE = "RuntimeError: CUDA error: an illegal memory access was encountered"
NO_STEP = "srun: error: Unable to "
SCRIPT = f"""#!/bin/bash
#SBATCH -J soak -o logs/%x-%A_%a.out -t 60 -n 2
read -r fate seconds < <(sed -n "$((SLURM_ARRAY_TASK_ID + 1))p" fates)
name=${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID
[[ $fate == metrics ]] && mkdir -p "runs/$name" && echo step,loss > "runs/$name/metrics.csv"
for step in $(seq "$seconds"); do
  echo "step $step/$seconds"
  [[ $fate == metrics ]] && echo "$step,0.$((99 - step))" >> "runs/$name/metrics.csv"
  sleep 1
done
case $fate in
  oom) echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1 ;;
  noisy) echo "{NOISE}" ;;
  redirected) ./rank.sh 1 &> "logs/soak-$name.redirected.log" ;;
  ranks) srun -o logs/soak-%A_%a.rank%t.out ./rank.sh ;;
  step) srun false ;;
  last) until [ -e over ]; do sleep 1; done ;;
esac
true
"""
RANK = f"""#!/bin/bash
echo "step 1/1"
if [[ ${{1:-$SLURM_PROCID}} == 1 ]]; then echo "{NOISE}"; fi
"""
FATES = {"fine": 2, "oom": 2, "noisy": 1, "step": 1, "redirected": 1, "ranks": 1, "metrics": 1}
MOST_GROWTH = 0.1  # of the monitor's memory, from the second quarter of the run to the last


def truth(lab, job, cancelled):
    """How often each task or step really ended badly."""
    ends = Counter(cancelled)
    for row in lab.run("sacct", "-nPD", "-j", job, "-o", "JobID,State,ExitCode").splitlines():
        name, state, code = row.split("|")
        failed = state not in ("COMPLETED", "REQUEUED") or code != "0:0"
        if failed and not name.endswith((".batch", ".extern")) and name not in cancelled:
            ends[name] += 1
    # An srun that could not reach the controller leaves no step, and the script hides its exit code.
    ends.update(path.stem.partition("-")[2] for path in lab.work.glob("logs/*.out") if NO_STEP in path.read_text())
    return ends


def written(lab, task):
    """All that a task wrote, in any of its logs."""
    return "".join(path.read_text() for path in lab.work.glob(f"logs/soak-{task}.*"))


def has_a_late_end(lab, task):
    """Whether Slurm's record has the task going on after its last line, as when the controller was away at its end."""
    ended = lab.run("env", "SLURM_TIME_FORMAT=%s", "sacct", "-nXP", "-j", task, "-o", "End")
    paths = (path for path in lab.work.glob(f"logs/soak-{task}.*") if NOISE in path.read_text())
    return int(ended) > max(path.stat().st_mtime for path in paths) + ENDS_WITHIN


def judge(lab, witness, ends, noisy):
    """The witness's faults, in words."""
    told = witness.ends()
    repeated = witness.repeats()
    tasks = [task for event in witness.events() for task in event["tasks"]]
    lines = {(task["id"].partition(".")[0], line) for task in tasks for line in task["lines"]}
    # A task whose step has failed has failed too. It is told by its own id while accounting lacks the step.
    by_their_steps = Counter(name.partition(".")[0] for name in ends.elements() if "." in name)
    lost = {"end": [*(ends - told - repeated)], "error line": [task for task in noisy if (task, NOISE) not in lines]}
    invented = [*(told - ends - by_their_steps), *(task for task, line in lines if line not in written(lab, task))]
    for task in set(invented).union(*lost.values()):
        print(lab.run("sacct", "-D", "-j", task), lab.svigil("diagnose", task).stdout, sep="\n", file=sys.stderr)
    findings = {
        **{f"lost {what}": some for what, some in lost.items()},
        "invented or repeated": invented,
        "finished too soon": witness.too_soon,
    }
    return [f"{witness.name}: {what}: {tasks}" for what, tasks in findings.items() if tasks]


def soak(lab, random, count):
    size = count * 3 // 2
    fates = ["last", *random.choices(list(FATES), FATES.values(), k=size - 1)]
    lab.write("fates", "".join(f"{fate} {random.randint(4, 16)}\n" for fate in fates))
    lab.write("rank.sh", RANK)
    lab.run("mkdir", lab.work / "tmp")
    lab.control("set", "MinJobAge=20")
    job = lab.submit(f"--array=0-{size - 1}%6", lab.write("soak.sh", SCRIPT))
    words = ["watch", job, "--interval", "2", "--check-in", "2m", "--json"]
    watchers = [
        WatchLoop("watcher on the login host", lab.as_user("env", f"TMPDIR={lab.work}/tmp", lab.program, *words)),
        WatchLoop("watcher over ssh", lab.as_client(*lab.remote, *words)),
    ]
    monitor = Bystander(lab)
    witnesses = [*watchers, monitor]
    faults = Faults(lab, job, random, watchers, monitor)
    sizes = []
    began = time.time()
    try:
        for number in range(count):
            print(f"{number + 1:4} {time.time() - began:5.0f}s  {faults.cause_one()}", file=sys.stderr, flush=True)
            sizes.append(monitor.megabytes())
        until(lambda: lab.run("squeue", "-h", "-j", job, "-o", "%i") == f"{job}_0", timeout=1800, every=2)
        for witness in witnesses:
            witness.may_finish = True
        lab.write("over", "")
        until(lambda: all(witness.has_finished for witness in witnesses), timeout=900, every=1)
    finally:
        for witness in witnesses:
            witness.stop()
    ends = truth(lab, job, faults.cancelled)
    completed = {task: fate for index, fate in enumerate(fates) if (task := f"{job}_{index}") not in ends}
    noisy = [task for task in completed if NOISE in written(lab, task)]
    # By that record the program outlived its error line, so the task has succeeded and the line need not be told.
    ended_late = [task for task in noisy if has_a_late_end(lab, task)]
    noisy = [task for task in noisy if task not in ended_late]
    complaints = [complaint for watcher in watchers for complaint in judge(lab, watcher, ends, noisy)]
    if len(ended_late) > len(noisy) / 4:
        complaints.append(f"too many late ends to judge the error lines: {ended_late}")
    # The monitor does not ring for every error line, and a cancellation during a long outage leaves it no trace.
    unseen = Counter(faults.cancelled) - monitor.ends()
    complaints += judge(lab, monitor, ends - unseen, [])
    complaints += [f"{task} was given the run {path}" for task, path in monitor.runs if f"/{task}/" not in path]
    measured = {task for task, fate in completed.items() if fate == "metrics"}
    if unread := measured - {task for task, _ in monitor.runs}:
        complaints.append(f"metrics never read: {sorted(unread)}")
    early, late = (max(sizes[len(sizes) * quarter // 4 : len(sizes) * (quarter + 1) // 4]) for quarter in (1, 3))
    if late > early * (1 + MOST_GROWTH):
        complaints.append(f"memory grew from {early} to {late} MB")
    return {
        "minutes": round((time.time() - began) / 60, 1),
        "tasks": size,
        "faults": dict(faults.caused),
        "cancelled": faults.cancelled,
        "bad_ends": ends.total(),
        "sruns_without_a_controller": sum(NO_STEP in written(lab, f"{job}_{index}") for index in range(size)),
        "error_lines": Counter(completed[task] for task in noisy),
        "error_lines_with_a_late_end": len(ended_late),
        "metric_files": len(measured),
        "exits": {watcher.name: dict(watcher.exits) for watcher in watchers},
        "repeated_after_a_kill": {watcher.name: watcher.repeats().total() for watcher in watchers},
        "cancellations_unseen_by_the_monitor": unseen.total(),
        "monitor_megabytes": {"second quarter": early, "last quarter": late},
        "complaints": complaints,
    }


def main(soak, about):
    parser = argparse.ArgumentParser(description=about.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    options = parser.parse_args()
    lab = Lab()
    try:
        lab.up()
        lab.reset()
        result = soak(lab, Random(options.seed), options.faults)
    finally:
        lab.down()
    print(json.dumps({"seed": options.seed, **result}, indent=2))
    sys.exit(bool(result["complaints"]))


if __name__ == "__main__":
    main(soak, __doc__)
