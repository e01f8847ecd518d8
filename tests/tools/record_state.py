"""Runs a released svigil on the real cluster, and keeps what it stores as tests/store/released/COMMIT.

python -m tests.tools.record_state COMMIT
"""

import shutil
import subprocess
import sys
from contextlib import suppress

from tests.actions.scenes import await_runs, ended, flag, script
from tests.cluster.harness import ROOT, Lab
from tests.cluster.terminal import Terminal
from tests.waiting import until

TRAIN = """#!/usr/bin/python3 -u
import os, sys, time
own = open("own.log", "w")
for step in range(1, 41):
    print(f"step {step}/{40 if sys.argv[1:] else 4000} loss {1 / step:.3f}")
    time.sleep(0.5)
time.sleep(0 if sys.argv[1:] else 600)
"""
# These exist only while a command runs.
PASSING = ("cluster-*/unfinished/*.json", "local/submitting/*.json")


def record(lab, commit):
    site = lab.dir / "bin/site/svigil"
    shutil.rmtree(site)
    site.mkdir()
    archive = subprocess.run(["git", "archive", commit, "backend", "tui", "themes"], cwd=ROOT, capture_output=True)
    subprocess.run(["tar", "-x", "-C", site], input=archive.stdout, check=True)
    state = lab.state / "svigil"
    passing = {}

    def svigil(*words, shell=()):
        command = lab.as_user("env", *shell, lab.program, *words)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL, text=True) as process:
            while process.poll() is None:
                for path in (path for pattern in PASSING for path in state.glob(pattern)):
                    with suppress(OSError, KeyError):
                        passing[path.parent] = (path, path.read_bytes() or passing[path.parent][1])
            return process.stdout.read().strip()

    def stored(*kinds):
        for kind in kinds:
            print("waiting for", kind)
            until(lambda kind=kind: any(state.glob(f"*/{kind}/*.json")), timeout=100)

    lab.configure('look_inside = "when-silent"\nstall_after = "10s"\n')
    lab.write("train.py", TRAIN)
    flag(lab, "bad")
    name = script(lab, trace="$LR $*", code=77)
    shell = ["LR=0.3", "TOKEN_BUDGET=50000", "SSHPASS=hunter22"]
    failed = svigil("submit", name, "--seed", "1", "--", "--array=0-1", "--export=ALL,BS=8", shell=shell)
    lab.submit(script(lab, name="other.sh"), "数据集")
    await_runs(lab, 3)
    ended(lab, failed)
    lab.submit("-J", "quick", "--wrap=./train.py quick")
    silent = lab.submit("-J", "silent", "--wrap=./train.py")
    svigil("requeue", f"{failed}_0", "--new", "--yes")
    with Terminal(owner=lab.as_user()) as terminal:
        terminal.start([lab.program, "--recover", silent])
        terminal.sees("step 9/")
        terminal.press("E")
        terminal.sees("Estimate for")
        terminal.press("2")
        terminal.sees("rate      2")
        terminal.press("Enter")
        until(lambda: "Estimate for" not in terminal.screen())
        terminal.press("T")
        svigil("report", silent, "--sample", "10s")
        stored("estimates", "recoveries", "looks", "open-files", "rates", "commands")
        terminal.press("1", "d")
        stored("dismissed")
    svigil("watch", failed)
    svigil("estimate", "--for", "10s", "--", "./train.py", "quick")

    for path, data in passing.values():
        path.write_bytes(data)
    target = ROOT / "tests/store/released" / commit
    [cluster] = state.glob("cluster-*")
    shutil.copytree(cluster, target / "cluster-lab", ignore=shutil.ignore_patterns("leases", "files"))
    shutil.copytree(state / "local", target / "local")


if __name__ == "__main__":
    lab = Lab()
    try:
        lab.reset()
        record(lab, sys.argv[1])
    finally:
        lab.down()
