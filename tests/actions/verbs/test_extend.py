import pytest

from svigil.backend.actions.intents import Cancel, Extend, Requeue
from svigil.backend.errors import InputError
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from tests.actions.scenes import await_runs, done, field, flag, new_job, planned, runs, script, time_out, unflag
from tests.waiting import eventually

FOLLOW_ON = Extend(by=300, how="follow-on")
TOO_SLOW = """#!/bin/sh
for i in $(seq 599); do
  sleep 1; printf '\\r0%%|#  | %d/9000 [%02d:%02d<2:29:00,  1.00it/s]' $i $((i / 60)) $((i % 60))
done
"""


def test_a_running_job_is_denied_and_left_untouched_while_a_pending_one_is_raised(lab):
    flag(lab, "slow")
    job = lab.submit("--array=0-2%1", script(lab))
    await_runs(lab, 1)

    result = lab.svigil(*lab.remote, "extend", job, "--by", "30m", "--yes")

    assert result.returncode == 1
    assert "permission denied" in result.stdout
    for way in ("--follow-on", "--restart", "--request"):
        assert f"svigil {' '.join(lab.remote)} extend {job}_0 --by 30m {way}" in result.stdout
    limits = lab.run("squeue", "-hr", "-j", job, "-o", "%K %T %l").splitlines()
    assert sorted(limits) == ["0 RUNNING 10:00", "1 PENDING 40:00", "2 PENDING 40:00"]


async def test_an_operator_raises_a_running_job_in_place(lab, cluster):
    flag(lab, "slow")
    job = lab.submit(script(lab))
    await_runs(lab, 1)
    level = ("admin", "sacctmgr", "-i", "modify", "user", "labuser", "set")
    lab.control(*level, "AdminLevel=Operator")
    try:
        await done(cluster, Extend(to=3600), job)
    finally:
        lab.control(*level, "AdminLevel=None")

    assert (field(lab, job, "TimeLimit"), field(lab, job, "RestartCnt")) == ("1:00:00", "0")


async def test_a_restart_runs_the_same_job_with_the_longer_limit(lab, cluster):
    flag(lab, "slow")
    job = lab.submit(script(lab))
    await_runs(lab, 1)

    await done(cluster, Extend(by=1200, how="restart"), job)

    await_runs(lab, 2)
    assert field(lab, job, "TimeLimit") == "30:00"


async def test_a_follow_on_runs_after_a_timeout_and_after_nothing_else(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "slow-0", "slow-1", "slow-2", "slow-3", "bad-2")
    job = lab.submit("--array=0-3", script(lab, trace="$SLURM_ARRAY_TASK_COUNT $1"), "x")
    after = lab.submit(f"--dependency=afterok:{job}_0", "--wrap=true")
    await_runs(lab, 4)
    new = new_job(await done(cluster, FOLLOW_ON, job))
    await done(cluster, Extend(by=600), f"{new}_0")
    with pytest.raises(InputError, match=f"already has the follow-on {new}_0"):
        await planned(cluster, FOLLOW_ON, f"{job}_0")
    await cluster.close()

    lab.run("scancel", f"{job}_1")
    unflag(lab, "slow-2", "slow-3")
    time_out(lab, f"{job}_0")
    unflag(lab, "slow-0")

    lab.wait_for(new, "COMPLETED", "CANCELLED")
    assert runs(lab) == ["0 4 x", "0 4 x", "1 4 x", "2 4 x", "3 4 x"]
    assert field(lab, f"{new}_0", "TimeLimit") == "15:00"
    assert "did not time out (CANCELLED)" in (lab.work / f"logs/job.sh-{new}_1.out").read_text()
    assert "did not time out (FAILED)" in (lab.work / f"logs/job.sh-{new}_2.out").read_text()
    lab.wait_for(after, "COMPLETED")


async def test_a_follow_on_moves_to_the_job_that_replaces_its_own_and_is_cancelled_with_that(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "slow")
    job = lab.submit("--output=fixed.out", script(lab, trace="old"))
    await_runs(lab, 1)
    entry = await done(cluster, FOLLOW_ON, job)
    follow_on = new_job(entry)
    assert "--open-mode=append" in entry.commands[0]
    script(lab, trace="new")

    new = new_job(await done(cluster, Requeue(edited=True), job))
    await_runs(lab, 2)
    assert field(lab, follow_on, "Dependency") == f"afternotok:{new}(unfulfilled)"
    await done(cluster, Cancel(), new)

    assert {field(lab, each, "State") for each in (job, new, follow_on)} == {"CANCELLED"}
    assert field(lab, follow_on, "NodeList") == ""


@pytest.mark.parametrize("options", [(), ("--array=3-4",)])
async def test_a_coming_timeout_needs_nobody_while_a_follow_on_stands(lab, cluster, options):
    lab.needs("submit_line")

    async def concerns():
        return [(concern.kind, len(concern.task_ids)) for concern in (await monitor.poll(0)).concerns]

    async def all_are_late():
        return await concerns() == [("will_time_out", len(lab.states(job)))]

    job = lab.submit("--time=10", *options, lab.write("slow.sh", TOO_SLOW))
    monitor = Monitor(cluster, Scope.live(), interval=1)
    await eventually(all_are_late, every=1)

    follow_on = new_job(await done(cluster, FOLLOW_ON, job))
    assert await concerns() == []

    lab.run("scancel", follow_on)
    assert await all_are_late()
