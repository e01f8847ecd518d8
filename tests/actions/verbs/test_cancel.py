import re

import pytest

from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.execution.preflight import ChangedError
from svigil.backend.actions.intents import Cancel, Hold, Release, Update
from svigil.backend.errors import InputError
from tests.actions.scenes import await_runs, done, field, flag, planned, runs, script, unflag
from tests.waiting import until


def kill_requests(lab):
    return sum(map(int, re.findall(r"REQUEST_KILL_JOBS? .*? count:(\d+)", lab.admin("sdiag"))))


def in_queue(lab, job):
    return sorted(map(int, lab.run("squeue", "-hr", "-j", job, "-o", "%K").split()))


async def test_cancelling_the_task_whose_raw_id_is_the_arrays_spares_the_others(lab, cluster):
    flag(lab, "slow")
    job = lab.submit("--array=0-2", script(lab))
    await_runs(lab, 3)
    assert field(lab, f"{job}_2", "JobID") == job

    await done(cluster, Cancel(), f"{job}_2")

    lab.wait_for(f"{job}_2", "CANCELLED")
    assert lab.states(job) == {f"{job}_0": "RUNNING", f"{job}_1": "RUNNING", f"{job}_2": "CANCELLED"}
    with pytest.raises(InputError, match="already over"):
        await planned(cluster, Cancel(), f"{job}_2")


async def test_seventy_thousand_pending_tasks_go_in_two_commands_and_the_running_one_stays(lab, cluster):
    flag(lab, "slow")
    job = lab.submit("--array=0-70000%1", script(lab))
    await_runs(lab, 1)
    before = kill_requests(lab)

    entry = await done(cluster, Cancel(pending_only=True), job)

    assert 1 <= kill_requests(lab) - before <= 2
    assert len(entry.commands) == 2 and entry.summary == f"{job}_[1-70000]: cancelled"
    assert lab.run("squeue", "-hr", "-j", job, "-o", "%i") == f"{job}_0"


@pytest.mark.parametrize("held", [[], [2], [1, 2, 3, 4, 5]], ids=["one range", "one apart", "all apart"])
async def test_cancelling_some_pending_tasks_spares_the_other_pending_ones(lab, cluster, held):
    flag(lab, "slow")
    job = lab.submit("--array=0-5%1", script(lab))
    await_runs(lab, 1)
    for index in held:
        lab.run("scontrol", "hold", f"{job}_{index}")

    for chosen, left in (("3", [0, 1, 2, 4, 5]), ("[0-1,4]", [0, 2, 5]), ("5", [0, 2]), ("2", [0])):
        await done(cluster, Cancel(pending_only=True), f"{job}_{chosen}")
        assert in_queue(lab, job) == left


@pytest.mark.parametrize(("chosen", "left"), [("[1-2]", {1, 3, 4}), ("[1-4]", {1})], ids=["some", "all"])
async def test_a_pending_task_that_starts_after_the_plan_is_left_to_run(lab, cluster, chosen, left):
    flag(lab, "slow-0", "slow-1")
    job = lab.submit("--array=0-4%1", script(lab))
    await_runs(lab, 1)
    context, plan = await planned(cluster, Cancel(pending_only=True), f"{job}_{chosen}")
    unflag(lab, "slow-0")
    await_runs(lab, 2)

    try:
        await carry_out(cluster, context, plan, "command")
    except ChangedError:  # with an older Slurm; the command and the monitor then plan again
        await done(cluster, Cancel(pending_only=True), f"{job}_{chosen}")

    assert field(lab, f"{job}_1", "State") == "RUNNING"
    assert set(in_queue(lab, job)) - {0} == left


async def test_pending_jobs_of_every_shape_are_cancelled_together(lab, cluster):
    plain, spared = (lab.submit("--hold", "--wrap=true") for _ in range(2))
    array = lab.submit("--hold", "--array=0-3", "--wrap=true")
    het = lab.submit("--hold", lab.write("het.sh", "#!/bin/bash\n#SBATCH -n1\n#SBATCH hetjob\n#SBATCH -n1\ntrue\n"))

    await done(cluster, Cancel(pending_only=True), plain, array, het)

    assert lab.run("squeue", "-h", "-o", "%i") == spared


async def test_a_signal_goes_to_whoever_is_ready_for_it(lab, cluster):
    loop = "trap 'echo {0} got it >> runs' USR1\necho {0} began >> runs\nwhile true; do sleep 0.2; done\n"
    lab.write("step.sh", "#!/bin/bash\n" + loop.format("step").replace("sleep 0.2", "sleep 0.2 || true"))
    trapping = lab.submit(lab.write("a.sh", "#!/bin/bash\n" + loop.format("script")))
    launching = lab.submit(lab.write("b.sh", "#!/bin/bash\nsrun ./step.sh\n"))
    await_runs(lab, 2)

    await done(cluster, Cancel(signal="USR1"), trapping, launching)

    await_runs(lab, 4)
    assert runs(lab) == ["script began", "script got it", "step began", "step got it"]
    assert {field(lab, job, "State") for job in (trapping, launching)} == {"RUNNING"}


async def test_a_step_is_cancelled_without_its_job(lab, cluster):
    job = lab.submit("--wrap=srun sleep 600; echo on >> runs; sleep 600")
    until(lambda: lab.accounted(job).get(f"{job}.0") == "RUNNING")

    await done(cluster, Cancel(), f"{job}.0")

    assert await_runs(lab, 1) == ["on"] and field(lab, job, "State") == "RUNNING"


async def test_cancelling_a_step_and_a_pending_task_at_once_spares_the_other_pending_ones(lab, cluster):
    array = lab.submit("--hold", "--array=0-3", "--wrap=true")
    job = lab.submit("--wrap=srun sleep 600; sleep 600")
    until(lambda: lab.accounted(job).get(f"{job}.0") == "RUNNING")

    await done(cluster, Cancel(), f"{array}_2", f"{job}.0")

    assert in_queue(lab, array) == [0, 1, 3]


async def test_hold_release_and_update_reach_just_the_named_tasks(lab, cluster):
    first = lab.submit("--hold", "--wrap=true")
    job = lab.submit("--array=0-3%1", f"--dependency=afterany:{first}", script(lab))
    other = lab.submit("--hold", "--wrap=true")

    def column(spec):
        return [line[2:] for line in sorted(lab.run("squeue", "-hr", "-j", job, "-o", f"%K {spec}").splitlines())]

    await done(cluster, Hold(), f"{job}_[1,2]")
    assert [reason == "JobHeldUser" for reason in column("%r")] == [False, True, True, False]
    await done(cluster, Update(throttle=3, partition="workq,short", dependency=other), f"{job}_3")
    assert column("%P") == ["workq", "workq", "workq", "workq,short"]
    assert column("%E")[2:] == [
        f"afterany:{first}(unfulfilled)",
        f"afterany:{first}(unfulfilled),afterok:{other}(unfulfilled)",
    ]
    assert "ArrayTaskThrottle=3" in lab.run("scontrol", "show", "job", job)
    with pytest.raises(InputError, match="no job 999999 in the queue"):
        await planned(cluster, Update(dependency="999999"), job)
    await done(cluster, Update(dependency="", replace=True), job)
    await done(cluster, Release(), job)

    assert await_runs(lab, 4) == ["0 ran", "1 ran", "2 ran", "3 ran"]


def test_nothing_happens_without_consent(lab):
    job = lab.submit("--hold", "--wrap=true")

    dry = lab.svigil("cancel", job, "--dry-run")
    refused = [
        lab.svigil(*words)
        for words in (["cancel", job], ["--read-only", "cancel", job, "-y"], ["release", job, "-y", "--read-only"])
    ]

    assert dry.returncode == 0 and f"--state=PENDING {job}" in dry.stdout
    assert [result.returncode for result in refused] == [1, 1, 1]
    assert "no terminal" in refused[0].stderr and all("read-only" in result.stderr for result in refused[1:])
    assert field(lab, job, "Reason") == "JobHeldUser" and field(lab, job, "State") == "PENDING"
