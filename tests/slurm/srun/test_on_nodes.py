from contextlib import aclosing

import pytest

from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Task
from svigil.backend.probe.host import node_step
from svigil.backend.slurm.client import Site
from svigil.backend.slurm.srun.on_nodes import command, commands
from tests.waiting import eventually, until


@pytest.mark.parametrize(
    ("switch", "version", "passed"),
    [
        ("switch/hpe_slingshot", "24.11.5", True),
        ("switch/hpe_slingshot", "22.05.8", False),
        ("(null)", "24.11.5", False),
    ],
)
def test_a_step_leaves_slingshots_resources_to_the_job(switch, version, passed):
    site = Site({"SwitchType": switch, "SLURM_VERSION": version})

    argv = command(Task(id="7", job_id="7", raw_id="7"), site, gpus_per_node=0)

    assert ("--network=no_vni" in argv) == passed


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ("--nodes=2 --ntasks-per-node=3 --gpus-per-task=1", [3, 3]),
        ("--nodes=2 --ntasks-per-node=2 --gpus-per-task=gh200:1", [2, 2]),
        ("--nodes=2 --ntasks=5 --gpus-per-task=1", [4, 1]),
        ("--nodes=2 --gpus=8", [4, 4]),
        ("--nodes=2 --gres=gpu:gh200:2", [2, 2]),
        ("--nodes=2 --gres=gpu:2 --exclusive", [4, 4]),
        ("--gpus=1 : --ntasks=3 --gpus-per-task=1", [3]),
    ],
)
async def test_a_step_sees_the_gpus_of_its_job_beside_one_that_uses_them(lab, cluster, options, seen):
    lab.needs("full_overlap")
    job = lab.submit(*options.split(), "--wrap", "srun sh -c 'touch started; sleep 600'")
    until((lab.work / "started").exists)
    *_, (_, [task]) = await cluster.find([JobRef.parse(job)])
    lines = []
    for argv in await commands(cluster.slurm, task):
        lines += lab.run(*argv[: argv.index("/bin/sh")], "printenv", "CUDA_VISIBLE_DEVICES").splitlines()

    assert [len(line.split(",")) for line in lines] == seen


async def test_a_step_that_still_prints_when_its_reader_has_left_ends_well(lab, cluster):
    lab.needs("full_overlap")
    job = lab.submit("--wrap", "sleep 600")
    lab.wait_for(job, "RUNNING")
    [(_, [task])] = await cluster.find([JobRef.parse(job)])
    argv = command(task, await cluster.slurm.site(), gpus_per_node=0)
    late = ["sh", "-c", "echo first; cat; for n in 1 2 3; do sleep 0.5; seq 30000; done"]

    async with aclosing(cluster.link.stream(node_step.step)([*argv[: argv.index("/bin/sh")], *late], "", {})) as output:
        assert await anext(output) == "first"

    await eventually(lambda: lab.accounted(job).get(f"{job}.0", "RUNNING") != "RUNNING")
    assert lab.accounted(job)[f"{job}.0"] == "COMPLETED"
