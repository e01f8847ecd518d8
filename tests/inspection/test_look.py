"""Real jobs without a framework: ranks that meet at a barrier, of which one goes astray."""

import shutil
import sys
from pathlib import Path

import pytest

from svigil.backend.config import Config
from svigil.backend.config.table import Duration
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.watch.upkeep import full_upkeep
from tests.cluster.terminal import Terminal
from tests.jobs import log_names, python, submit, tasks_of
from tests.waiting import eventually, until

RANKS = """
import os, signal, sys, time
rank, size, fault = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"]), sys.argv[1]

def load():
    if fault == "sleeps":
        time.sleep(900)
    while fault == "spins":
        pass
    if fault == "reads":
        open("pipe").read()
    os.kill(os.getpid(), signal.SIGSTOP if fault == "stops" else signal.SIGKILL)

def meet():
    while not os.path.exists("never"):
        time.sleep(0.05)

log = open(f"private-{rank}.log", "w")
print("step 1/9", file=log, flush=True)
open(f"ready/{rank}", "w").close()
while fault == "none":
    sum(range(20000 * (1 + rank)))
    time.sleep(0.2)
load() if rank == int(sys.argv[2]) else meet()
"""


@pytest.fixture
def lab(lab):
    lab.needs("full_overlap")
    return lab


def started(lab, fault, odd=2, ranks=4, nodes=2, *, stacks=False, rest=""):
    python(lab, "ranks.py", RANKS)
    lab.run("mkdir", "ready", "bin")
    lab.run("mkfifo", "pipe")
    if stacks:  # in the job's own environment
        shutil.copy(Path(sys.executable).with_name("py-spy"), lab.work / "bin")
    body = f'PATH=$PWD/bin:$PATH\nsrun -K0 bash -c "python3 ranks.py {fault} {odd} {rest}; true"'
    job = submit(lab, body, f"-N{nodes}", f"-n{ranks}", "--overcommit")
    until(lambda: len(list(lab.work.glob("ready/*"))) == ranks)
    return job


@pytest.mark.parametrize("stacks", [False, True])
@pytest.mark.parametrize(
    ("fault", "state"),
    [
        ("sleeps", "sleeping"),
        ("spins", "computing"),
        ("stops", "stopped"),
        ("reads", "blocked on a pipe"),
        ("dies", "gone"),
    ],
)
def test_the_odd_rank_is_named_first(lab, fault, state, stacks):
    job = started(lab, fault, stacks=stacks)

    found = lab.json("inspect", job)

    assert found["suspects"] == [2]
    assert [(group["ranks"], group["state"]) for group in found["groups"]] == [([2], state), ([0, 1, 3], "polling")]
    assert bool(found["notes"]) != stacks
    if stacks and fault != "dies":
        assert found["groups"][0]["stack"][0].startswith("load (")


@pytest.mark.parametrize("stacks", [False, True])
def test_ranks_that_get_on_at_their_own_pace_are_not_suspected(lab, stacks):
    job = started(lab, "none", stacks=stacks)

    assert [lab.json("inspect", job)["suspects"] for _ in range(3)] == [[]] * 3


def test_it_leaves_no_mark_keeps_secrets_and_finds_the_logs_that_are_open(lab):
    job = started(lab, "sleeps", ranks=2, odd=1, rest="--token hunter2")

    result = lab.svigil(*lab.remote, "inspect", job)

    assert "rank 1 on node2 differs from the other" in result.stdout and "hunter2" not in result.stdout
    assert "hunter2" not in str(lab.json("inspect", job))
    tasks = tasks_of(lab, job)
    assert {"private-0.log", "private-1.log"} <= set(log_names(lab, tasks[job]))
    assert "svigil" not in str(lab.json("jobs", job)["jobs"][0].get("steps"))
    assert lab.states(job) == {job: "RUNNING"}


def test_independent_steps_are_not_held_against_each_other(lab):
    body = "srun --exact -n1 sleep 900 &\n" * 2 + "srun --exact -n1 sh -c 'touch up; while :; do :; done'"
    job = submit(lab, body, "-n3", "--mem-per-cpu=50")
    until(lambda: (lab.work / "up").exists() and len(lab.accounted(job)) >= 5)

    found = lab.json("inspect", job)

    assert found["suspects"] == [] and sorted(g["state"] for g in found["groups"]) == [
        "computing",
        "sleeping",
        "sleeping",
    ]


def test_what_cannot_be_looked_into_is_refused_with_the_reason(lab):
    waiting = submit(lab, "true", "--hold")
    array = submit(lab, "sleep 900", "--array=0-1")
    lab.wait_for(array, "RUNNING")

    assert "is not running" in lab.svigil("inspect", waiting).stderr
    assert f"Name one, as in {array}_0" in lab.svigil("inspect", array).stderr
    assert "it is sleeping" in lab.svigil("inspect", f"{array}_1").stdout
    assert "read-only" in lab.svigil("--read-only", "inspect", f"{array}_1").stderr
    lab.configure('look_inside = "never"')
    assert "look_inside" in lab.svigil("inspect", f"{array}_1").stderr


async def test_a_stall_is_looked_into_once_by_two_instances(lab):
    job = started(lab, "sleeps")
    clusters = [lab.cluster(Config(look_inside="when-silent", stall_after=Duration(2))) for _ in range(2)]
    monitors = [Monitor(each, Scope.only([JobRef(job)]), full_upkeep(each, False)) for each in clusters]
    said = []

    async def poll():
        for monitor in monitors:
            said.extend((await monitor.poll(0)).messages)
        return said

    try:
        await eventually(poll, every=0.5)
        for _ in range(3):
            await poll()
    finally:
        for monitor, cluster in zip(monitors, clusters, strict=True):
            await monitor.aclose()
            await cluster.close()

    [message] = said
    assert "rank 2 on node2 differs from the other 3: sleeping" in message


def test_the_key_shows_the_odd_rank_and_its_line(lab):
    job = started(lab, "sleeps", stacks=True)
    with Terminal((80, 24)) as terminal:
        terminal.start(lab.as_user(lab.program, job))
        terminal.sees("job.sh")

        terminal.press("I")

        terminal.sees("rank 2 on node2 differs from the other 3", "load (ranks.py:7)", "ranks 0,1,3")
        terminal.press("c")
        terminal.sees(f"Cancel {job}")
