"""Which launcher's number a process gets."""

import pytest

from svigil.backend.probe.node.ranks import Member, leads, ranks_of


def numbers(*trees, inherited=""):
    """Return the number and count of each rank. A tree is a command, the variables that it gains, and its children."""
    members = {}

    def add(parent, environment, command, gained, *children):
        pid = str(len(members) + 1)
        environment = environment | dict(word.split("=") for word in gained.split())
        members[pid] = Member(parent, command.split(), environment, 1.0, command.startswith("python"))
        for child in children:
            add(pid, environment, *child)

    for tree in trees:
        add("0", dict(word.split("=") for word in inherited.split()), *tree)
    ranks = ranks_of(members)
    return sorted((ranks[pid].number, ranks[pid].size) for pid in leads(members, ranks))


def task(number, count):
    return f"SLURM_STEP_ID=0 SLURM_PROCID={number} SLURM_STEP_NUM_TASKS={count}"


def workers(variables, *ranks):
    return [("python train.py", variables.format(rank=rank, local=local)) for local, rank in enumerate(ranks)]


TORCHRUN = "TORCHELASTIC_RUN_ID=none RANK={rank} LOCAL_RANK={local} WORLD_SIZE=4"
DEEPSPEED = "RANK={rank} LOCAL_RANK={local} WORLD_SIZE=4"
MPICH = "PMI_RANK={rank} PMI_SIZE=4"
OPEN_MPI = "OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE=4"
EXPORTS = pytest.mark.parametrize("exported", ["", "RANK=0", "RANK=0 WORLD_SIZE=4", "RANK=2 WORLD_SIZE=8"])


@EXPORTS
@pytest.mark.parametrize("launcher", [TORCHRUN, DEEPSPEED, MPICH, OPEN_MPI])
@pytest.mark.parametrize(("node", "ranks"), [(0, [0, 1]), (1, [2, 3])])
def test_the_innermost_launcher_numbers_the_ranks(exported, launcher, node, ranks):
    tree = ("python launch.py", task(node, 2), *workers(launcher, *ranks))

    assert numbers(tree, inherited=exported) == [(rank, 4) for rank in ranks]


@EXPORTS
def test_a_rank_that_the_script_exports_does_not_renumber_sruns_tasks(exported):
    tasks = [("python train.py", task(number, 4)) for number in (2, 3)]

    assert numbers(*tasks, inherited=exported) == [(2, 4), (3, 4)]


def test_torchrun_within_mpirun_within_srun():
    torchrun = ("python torchrun", MPICH.format(rank=1), *workers(TORCHRUN, 3))

    assert numbers(("hydra_pmi_proxy", task(0, 2), torchrun)) == [(3, 4)]


def test_one_program_with_an_exported_rank_lacks_no_others():
    assert numbers(("bash", "SLURM_PROCID=0", ("python train.py", "RANK=0 WORLD_SIZE=4"))) == [(0, None)]


def test_a_script_that_numbers_its_own_ranks_is_a_launcher():
    assert numbers(("bash", "SLURM_PROCID=0", *workers("RANK={rank} WORLD_SIZE=3", 0, 2))) == [(0, 3), (2, 3)]


def test_a_rank_that_sets_rank_for_its_helper_is_still_the_rank():
    assert numbers(("python train.py", task(1, 2), ("python wandb", "RANK=1 WORLD_SIZE=2"))) == [(1, 2)]


@pytest.mark.parametrize("exported", ["", "RANK=0"])
def test_lightnings_rank_0_starts_the_others(exported):
    tree = ("python train.py", task(0, 1), *workers("LOCAL_RANK={rank}", 1, 2))

    assert [number for number, _ in numbers(tree, inherited=exported)] == [0, 1, 2]
