import asyncio
from contextlib import asynccontextmanager

import pytest

from svigil.backend.actions.intents import Extend
from svigil.backend.config import Config, Profile
from svigil.backend.config.profiles import RecoverySettings
from svigil.backend.history.journal import read_journal
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.watch.upkeep import optional_upkeep
from tests.actions.scenes import await_runs, done, ended, field, flag, runs, script, time_out, unflag
from tests.waiting import until


@asynccontextmanager
async def instance(lab, config=None, **settings):
    cluster = lab.cluster(config, Profile(recover=RecoverySettings(**settings)))
    try:
        yield cluster
    finally:
        await cluster.close()


async def considered(cluster, *jobs, forced=True):
    snapshot = await Monitor(cluster, Scope.only([JobRef(job) for job in jobs])).poll(0)
    return [said for duty in optional_upkeep(cluster, forced) for said in await duty.after_poll(snapshot)]


async def test_exit_77_moves_to_another_node_once_for_two_instances_and_stops_at_the_cap(lab):
    flag(lab, "bad")
    job = lab.submit(script(lab, trace="$SLURMD_NODENAME", code=77))
    crash = lab.submit("--wrap=exit 1")
    ended(lab, job)
    ended(lab, crash)
    async with instance(lab, Config(read_only=True)) as viewer:
        assert await considered(viewer, job) == []
    async with instance(lab, max_reruns=1) as one, instance(lab, max_reruns=1) as two:
        assert await considered(one, job, forced=False) == []

        said = await asyncio.gather(considered(one, job, crash), considered(two, job, crash))
        first, second = await_runs(lab, 2)
        lab.wait_for(job, "FAILED")
        [left] = await considered(one, job)

        assert sorted(map(len, said)) == [0, 1] and first != second
        assert "is not rerun: it has had 1 rerun" in left
        assert (field(lab, job, "RestartCnt"), field(lab, crash, "RestartCnt")) == ("1", "0")
        assert [(e.by, e.ok) for e in await read_journal(one.store)] == [("recovery", False), ("recovery", True)]


async def test_a_preempted_job_is_rerun_unless_slurm_requeues_it_itself(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "slow")
    ours = lab.submit("-p", "scavenger", "--gpus=2", "--no-requeue", script(lab, trace="$1"), "ours")
    slurms = lab.submit("-p", "scavenger", "--gpus=2", "job.sh", "slurms")
    await_runs(lab, 2)
    urgent = lab.submit("-p", "urgent", "--gpus=4", "--wrap=true")
    lab.wait_for(urgent, "COMPLETED")
    lab.wait_for(ours, "PREEMPTED")
    unflag(lab, "slow")

    [said] = await considered(cluster, ours, slurms)

    assert said.startswith(f"{ours} was preempted")
    assert await_runs(lab, 3).count("- ours") == 2
    assert await considered(cluster, ours, slurms) == []
    assert field(lab, slurms, "RestartCnt") == "1"


async def test_a_job_whose_node_goes_down_is_rerun_elsewhere(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "slow")
    job = lab.submit("--no-requeue", script(lab, trace="$SLURMD_NODENAME"))
    [node] = [line.split()[1] for line in await_runs(lab, 1)]
    lab.control("admin", "scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    try:
        lab.wait_for(job, "NODE_FAIL")
    finally:
        lab.control("admin", "scontrol", "update", f"NodeName={node}", "State=RESUME", check=False)  # or it is back
        until(lambda: lab.run("sinfo", "-h", "-p", "workq", "-n", node, "-o", "%T") == "idle")

    [said] = await considered(cluster, job)

    await_runs(lab, 2)
    assert "lost its node" in said and runs(lab).count(f"- {node}") == 1
    assert lab.run("squeue", "--me", "-h", "-o", "%x") == node


async def test_a_timeout_is_continued_only_on_request_and_not_beside_a_follow_on(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "slow")
    alone, followed = (lab.submit(script(lab, trace="$1"), name) for name in ("alone", "followed"))
    await_runs(lab, 2)
    await done(cluster, Extend(by=600, how="follow-on"), followed)
    time_out(lab, alone, followed)

    assert await considered(cluster, alone, followed) == []
    async with instance(lab, timeout=True) as willing:
        [said] = await considered(willing, alone, followed)

    assert said.startswith(f"{alone} timed out")
    assert await_runs(lab, 4) == ["- alone", "- alone", "- followed", "- followed"]
    assert field(lab, followed, "RestartCnt") == "0"


# It gets on by ten steps in each run, from where the last one stopped if `resumes` exists.
STEPS = """#!/bin/bash
#SBATCH --output=logs/%j.out
echo ran >> runs
first=$([ -e resumes ] && echo $((10 * SLURM_RESTART_COUNT)) || echo 0)
[ -e quiet ] || for step in $(seq $((first + 1)) $((first + 10))); do echo "step $step/1000 loss 0.$step"; done
echo "$(date +%s.%N) giving up"; exit 77
"""


@pytest.mark.parametrize(("flags", "expected"), [(["resumes"], 4), ([], 2), (["quiet"], 2)])
async def test_a_failure_that_recurs_with_no_progress_ends_recovery(lab, flags, expected):
    flag(lab, *flags)
    job = lab.submit(lab.write("steps.sh", STEPS))
    async with instance(lab, max_reruns=3) as cluster:
        for count in range(1, expected + 1):
            await_runs(lab, count)
            ended(lab, job)
            [said] = await considered(cluster, job)

    assert ("has had 3 reruns" if expected == 4 else "has made no progress since") in said
    assert field(lab, job, "RestartCnt") == str(expected - 1)


async def test_a_faulty_gpu_moves_a_job_and_an_error_in_its_code_stops_its_reruns(lab):
    says = '#!/bin/bash\n[ -n "$SLURM_RESTART_COUNT" ] && exit\necho "$1"; exit $2\n'
    lab.write("says.sh", says)
    faulty = lab.submit("says.sh", "RuntimeError: CUDA error: uncorrectable ECC error encountered", "3")
    wrong = lab.submit("says.sh", "SyntaxError: invalid syntax", "1")
    ended(lab, faulty)
    ended(lab, wrong)
    node = field(lab, faulty, "NodeList")
    async with instance(lab, exit_codes=(1,)) as cluster:
        said = " ".join(await considered(cluster, faulty, wrong))

    assert "met a faulty GPU" in said and "is not rerun: its log shows an error in its code" in said
    lab.wait_for(faulty, "COMPLETED")
    assert field(lab, faulty, "NodeList") != node and field(lab, wrong, "RestartCnt") == "0"
