"""Real torchrun jobs, which `make test-frameworks` runs: is the rank that went wrong the one that is named?"""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.actions.scenes import ended
from tests.jobs import submit
from tests.waiting import until

FRAMEWORKS = Path(os.environ.get("FRAMEWORKS", "/nonexistent"))
pytestmark = pytest.mark.skipif(not FRAMEWORKS.exists(), reason="`make test-frameworks` installs PyTorch")
# Nodes, ranks on each, the one that goes wrong, and whether py-spy is there.
LAYOUTS = [(1, 2, 1, True), (1, 3, 0, False), (2, 1, 0, False), (2, 2, 2, True)]


def torchrun(lab, fault, nodes, each, odd, stacks, srun="srun", options=""):
    lab.needs("full_overlap")
    lab.write("train.py", Path(__file__).with_name("train.py").read_text())
    lab.run("mkdir", "bin")
    if stacks:
        shutil.copy(Path(sys.executable).with_name("py-spy"), lab.work / "bin")
    place = f"--nnodes {nodes} --node-rank $SLURM_NODEID --master-addr 127.0.0.1 --master-port {lab.port + 9}"
    body = f"""
        export PATH=$PWD/bin:{FRAMEWORKS}/bin:$PATH OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo
        {srun} sh -c 'torchrun {options} {place} --nproc-per-node {each} train.py {fault} {odd}'
    """
    job = submit(lab, body, f"-N{nodes}", f"-n{nodes}", "--mem=8G")
    until((lab.work / "wrong").exists, timeout=180)
    return job


@pytest.mark.parametrize(("nodes", "each", "odd", "stacks"), LAYOUTS)
@pytest.mark.parametrize("fault", ["sleeps", "spins", "is-stopped"])
def test_inspect_names_the_rank_that_hangs(lab, fault, nodes, each, odd, stacks):
    job = torchrun(lab, fault, nodes, each, odd, stacks)

    found = lab.json("inspect", job)

    assert found["suspects"] == [odd], found
    if stacks:
        assert found["groups"][0]["stack"][0].startswith("load_batch (")
        assert found["groups"][1]["state"] == "waiting in a collective"


@pytest.mark.parametrize(("nodes", "each", "odd", "stacks"), LAYOUTS)
@pytest.mark.parametrize("fault", ["raises", "is-killed"])
def test_diagnose_names_the_rank_that_died(lab, fault, nodes, each, odd, stacks):
    job = torchrun(lab, fault, nodes, each, odd, stacks)
    ended(lab, job)

    found = lab.json("diagnose", job)

    assert found["culprit"]["rank"] == odd, found


@pytest.mark.parametrize("options", ["", "--tee 3", "--tee 3 --role rank"])
def test_sruns_label_tells_the_node_and_not_the_rank(lab, options):
    job = torchrun(lab, "raises", nodes=2, each=2, odd=2, stacks=False, srun="srun --label", options=options)
    ended(lab, job)

    assert lab.json("diagnose", job)["culprit"] == {"rank": 2, "node": "node2"}


@pytest.mark.parametrize(("nodes", "each", "odd", "stacks"), LAYOUTS)
def test_no_rank_of_a_healthy_job_is_suspected(lab, nodes, each, odd, stacks):
    job = torchrun(lab, "none", nodes, each, odd, stacks)

    looks = [lab.json("inspect", job) for _ in range(5)]

    assert [look["suspects"] for look in looks] == [[]] * 5, looks
    assert sorted(rank for group in looks[0]["groups"] for rank in group["ranks"]) == list(range(nodes * each))
