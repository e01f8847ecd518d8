"""Real deadlocks and their healthy look-alikes, which `make test-mpi` runs: are the rank and its line named?"""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mpi.jobs import assert_runs_on, line_of, path_without, started
from tests.waiting import until

pytestmark = pytest.mark.skipif(not os.environ.get("TEST_MPI"), reason="`make test-mpi` installs what these need")
MPIS = ["mpich", "openmpi"]
CALLS = {"receive": "MPI_Recv", "collective": "MPI_Barrier", "sends": "MPI_Ssend"}
DEADLOCKS = list(itertools.product(MPIS, ["C", "Fortran"], CALLS, ["srun", "mpirun"]))


def native_look(lab, job, path):
    return json.loads(lab.run("env", path, lab.program, "inspect", job, "--native", "--json"))


@pytest.mark.parametrize(("mpi", "language", "shape", "launcher"), DEADLOCKS)
def test_a_deadlock_is_traced_to_its_rank_and_line(lab, mpi, language, shape, launcher):
    number = DEADLOCKS.index((mpi, language, shape, launcher))
    odd = number % 4
    nodes = 1 if (mpi, launcher) == ("openmpi", "srun") else 2  # Slurm's PMIx cannot run twice on one machine.
    path = path_without(lab, *(["eu-stack"] if number % 5 < 2 else []))
    options = {"mpi": mpi, "language": language, "launcher": launcher, "nodes": nodes}
    job = started(lab, shape, odd, ranks=4, setup=path, **options)

    found = native_look(lab, job, path)

    assert found["suspects"] == sorted({odd, (odd + 1) % 4 if shape == "sends" else odd}), found
    assert [group["call"] for group in found["groups"]] == [CALLS[shape], "MPI_Allreduce"]
    assert sorted(rank for group in found["groups"] for rank in group["ranks"]) == [0, 1, 2, 3]
    assert line_of(shape, language) in found["groups"][0]["stack"][1]
    assert_runs_on(lab, job, found)


@pytest.mark.parametrize("mpi", MPIS)
@pytest.mark.parametrize("shape", ["leaves", "sleeps"])
def test_a_rank_that_never_comes_to_the_collective_is_named(lab, mpi, shape):
    job = started(lab, shape, mpi=mpi)

    found = lab.json("inspect", job, "--native")

    assert found["suspects"] == [1], found
    assert line_of(shape) in str(found["groups"][0]["stack"])


@pytest.mark.parametrize("mpi", MPIS)
@pytest.mark.parametrize("shape", ["even", "uneven", "long-step", "relay", "chatter"])
def test_no_rank_of_a_healthy_job_is_suspected(lab, mpi, shape):
    job = started(lab, shape, mpi=mpi, ranks=4)

    looks = [lab.json("inspect", job, *flags) for flags in ([], ["--native"], ["--native"])]

    assert [look["suspects"] for look in looks] == [[]] * 3, looks
    assert_runs_on(lab, job, looks[-1])


def test_a_stripped_program_still_gives_the_rank_and_the_call(lab):
    job = started(lab, "receive", flags="-O2 -s")

    said = lab.svigil("inspect", job, "--native").stdout

    assert "rank 1 on node1 waits in MPI_Recv at ranks+0x" in said and "Build it with -g" in said


@pytest.mark.parametrize("hidden", [[], ["eu-stack", "gdb"]], ids=["eu-stack", "py-spy"])
@pytest.mark.parametrize("shape", ["receive", "uneven"])
def test_a_python_rank_has_its_call_above_its_own_line(lab, shape, hidden):
    path = path_without(lab, *hidden)
    shutil.copy(Path(sys.executable).with_name("py-spy"), lab.work / "path")
    job = started(lab, shape, mpi="openmpi", language="Python", setup=path)

    found = native_look(lab, job, path)

    assert found["suspects"] == ([1] if shape == "receive" else []), found
    if shape == "receive":
        assert found["groups"][0]["call"] == "MPI_Recv"
        assert line_of(shape, "Python") in found["groups"][0]["stack"][-1]


@pytest.mark.parametrize("victim", ["svigil", "link", "step", "tool"])
def test_the_job_runs_on_whatever_dies_during_the_look(lab, victim):
    tool = f"#!/bin/sh\necho $PPID $$ >{lab.work}/new; mv {lab.work}/new {lab.work}/pids; exec sleep 5\n"
    lab.write("bin/eu-stack", tool)
    job = started(lab, "even", setup="PATH=$PWD/bin:$PATH")
    words = ("inspect", job, "--native")
    argv = lab.as_client(*lab.remote, *words) if victim == "link" else lab.as_user(lab.program, *words)
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as svigil:
        until((lab.work / "pids").exists)
        step, unwinder = map(int, (lab.work / "pids").read_text().split())

        if victim == "link":
            lab.control("cut")
        else:
            os.kill({"svigil": svigil.pid, "step": step, "tool": unwinder}[victim], signal.SIGKILL)

    found = lab.json("inspect", job)
    assert_runs_on(lab, job, found)
    assert [process["cpu"] > 0 for process in found["processes"] if process["rank"] is not None] == [True] * 3


def test_without_a_tool_it_says_what_to_install(lab):
    path = path_without(lab, "eu-stack", "gdb")
    job = started(lab, "receive", setup=path)

    found = native_look(lab, job, path)

    assert found["notes"] == ["Native stacks are missing: neither eu-stack nor gdb is installed."]
    assert [group["state"] for group in found["groups"]] == ["busy, which may be waiting"]
