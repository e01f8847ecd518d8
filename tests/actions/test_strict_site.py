"""On the site that tests/cluster/strict describes, no job is harmed, lost or doubled."""

import json

import pytest
from msgspec.structs import replace

from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.intents import Extend, Requeue, Update
from svigil.backend.actions.rerun.suggestions import suggest
from svigil.backend.config import Profile
from svigil.backend.config.profiles import RecoverySettings
from svigil.backend.errors import InputError
from svigil.backend.slurm.control import Change
from tests.actions.scenes import (
    acted,
    await_runs,
    done,
    field,
    flag,
    new_job,
    planned,
    runs,
    script,
    time_out,
    unflag,
)
from tests.waiting import until
from tests.watch.test_recovery import considered

HOUR = 3600
WHERE = "$SLURM_JOB_PARTITION $SLURM_JOB_QOS $SLURM_JOB_ACCOUNT"


def untouched(lab, job):
    return (field(lab, job, "State"), field(lab, job, "RestartCnt")) == ("RUNNING", "0")


def forgotten(lab, job):
    until(lambda: lab.accounted(job).get(job, "RUNNING") not in ("PENDING", "RUNNING") and not lab.states(job))


@pytest.mark.parametrize(
    ("options", "change", "words"),
    [
        ("-p workq", Change(time_limit=3 * HOUR), "more than QOS normal allows: 2h.*QOS beyond or long or open would"),
        ("-p workq -q open", Change(time_limit=19 * HOUR), "more than account project allows: 18h"),
        ("-p workq -q open -A course", Change(time_limit=HOUR), "more than account course allows: 30m"),
        ("-p debug -q long", Change(time_limit=HOUR), "more than QOS debug allows: 15m"),
        ("-p workq -q long", Change(memory=65 << 30), "QOS long allows a job only 64G of memory"),
        ("-p workq", Change(partition="reserved"), "reserved takes only QOS long"),
        ("-p workq", Change(partition="owned"), "owned takes only account owners"),
        ("-p workq -A course", Change(partition="research"), "research does not take account course"),
        ("-p workq", Change(qos="debug"), "may use only QOS"),
        ("-p workq", Change(memory=1 << 30), "site would not let \\d+ be changed.*--new"),
        ("", Change(time_limit=3 * HOUR), "more than QOS normal allows: 2h"),
    ],
)
async def test_a_job_that_could_not_start_again_is_not_stopped(strict_lab, strict_cluster, options, change, words):
    flag(strict_lab, "slow")
    job = strict_lab.submit(*options.split(), script(strict_lab))
    await_runs(strict_lab, 1)

    with pytest.raises(InputError, match=words):
        await acted(strict_cluster, Requeue(change=change), job)

    assert untouched(strict_lab, job)


@pytest.mark.parametrize(
    ("options", "change", "ran"),
    [
        ("-p workq", Change(time_limit=2 * HOUR), "workq normal project"),
        ("-p workq -q long -A course", Change(time_limit=12 * HOUR), "workq long course"),
        ("-p workq", Change(time_limit=3 * HOUR, qos="long", partition="reserved"), "reserved long project"),
        ("-p interactive -q beyond", Change(time_limit=9 * HOUR), "interactive beyond project"),
        ("", Change(time_limit=1.5 * HOUR), "medium normal project"),
    ],
)
async def test_a_job_that_is_just_within_its_limits_starts_again(strict_lab, strict_cluster, options, change, ran):
    if ran.startswith(("interactive", "medium")):  # it takes a new job
        strict_lab.needs("submit_line")
    flag(strict_lab, "slow")
    job = strict_lab.submit(*options.split(), script(strict_lab, trace=WHERE))
    [first] = await_runs(strict_lab, 1)

    await done(strict_cluster, Requeue(change=change), job)

    assert await_runs(strict_lab, 2) == sorted([first, f"- {ran}"])
    until(lambda: strict_lab.admin("squeue", "--all", "-h", "-o", "%T") == "RUNNING")


def test_a_restart_over_the_limit_of_the_qos_is_refused_and_a_follow_on_goes_on(strict_lab):
    strict_lab.needs("submit_line")
    lab = strict_lab
    flag(lab, "slow")
    job = lab.submit(script(lab, trace=WHERE))
    await_runs(lab, 1)

    refused = lab.svigil("extend", job, "--to", "3h", "--restart", "--yes")
    assert refused.returncode == 1 and "QOS normal allows: 2h" in refused.stderr and untouched(lab, job)
    followed = lab.svigil(*lab.remote, "extend", job, "--by", "2h", "--follow-on", "--yes")

    assert followed.returncode == 0, followed.stdout + followed.stderr
    time_out(lab, job)
    assert await_runs(lab, 2) == ["- medium normal project", "- short normal project"]


async def test_a_waiting_job_is_not_raised_or_moved_to_where_it_would_never_start(strict_lab, strict_cluster):
    job = strict_lab.submit("-p", "workq", "--begin=now+1hour", script(strict_lab))

    for intent in (Extend(to=3 * HOUR), Update(partition="workq,reserved"), Extend(by=3 * HOUR, how="follow-on")):
        with pytest.raises(InputError, match="could never start"):
            await planned(strict_cluster, intent, job)
    await done(strict_cluster, Extend(to=2 * HOUR), job)


async def test_a_limit_that_changes_after_the_plan_makes_a_failed_action_with_a_way_back(strict_lab, strict_cluster):
    lab = strict_lab
    flag(lab, "slow")
    job = lab.submit("-p", "workq", "-q", "long", script(lab))
    await_runs(lab, 1)
    context, plan = await planned(strict_cluster, Extend(to=5 * HOUR, how="restart"), job)
    lab.admin("sacctmgr", "-i", "modify", "qos", "long", "set", "MaxWall=1:00:00")
    try:
        entry = await carry_out(strict_cluster, context, plan, "command")

        assert not entry.ok and "can never start: it is over the time limit of its QOS" in entry.summary
        lab.run(*entry.summary.split("`")[1].split())
        await_runs(lab, 2)
    finally:
        lab.admin("sacctmgr", "-i", "modify", "qos", "long", "set", "MaxWall=12:00:00")


async def test_a_change_that_the_site_refuses_halfway_leaves_nothing_held(strict_lab, strict_cluster):
    lab = strict_lab
    flag(lab, "bad")
    with lab.setting("MinJobAge", 300):  # or it may be forgotten before the rate limit lets the requeue through
        job = lab.submit("-p", "workq", script(lab, trace="$SLURM_MEM_PER_NODE"))
        lab.wait_for(job, "FAILED")
        unflag(lab, "bad", "runs")

        entry = await acted(strict_cluster, Requeue(change=Change(memory=3 << 30)), job)

    assert not entry.ok and "still with 1G of memory" in entry.summary and "--new" in entry.summary
    assert field(lab, job, "State") == "PENDING" and field(lab, job, "PriorityLong") != "0"
    await done(strict_cluster, Requeue(change=Change(memory=3 << 30), new=True, line="-p workq job.sh"), job)
    assert await_runs(lab, 1) == ["- 3072"]
    assert lab.states(job).get(job) in ("CANCELLED", None)


async def test_a_forgotten_job_keeps_its_qos_and_account_but_not_the_partition_that_the_site_chose(
    strict_lab, strict_cluster
):
    lab = strict_lab
    lab.needs("submit_line")
    flag(lab, "bad")
    name = script(lab, trace=WHERE)
    routed = lab.run("env", "SBATCH_QOS=long", "SBATCH_ACCOUNT=course", "sbatch", "--parsable", "-t", "90", name)
    moved = lab.run("env", "SBATCH_PARTITION=research", "sbatch", "--parsable", name)
    forgotten(lab, routed)
    forgotten(lab, moved)
    unflag(lab, "bad")

    await done(strict_cluster, Requeue(), routed, moved)

    assert await_runs(lab, 4) == ["- medium long course"] * 2 + ["- research normal project"] * 2


async def test_a_suggestion_stops_at_the_limit_of_the_qos(strict_lab, strict_cluster):
    flag(strict_lab, "slow")
    job = strict_lab.submit("-p", "debug", script(strict_lab))
    await_runs(strict_lab, 1)
    strict_lab.admin("scontrol", "update", f"JobId={job}", "TimeLimit=10", "EndTime=now+2")
    strict_lab.wait_for(job, "TIMEOUT", timeout=120)
    context, _ = await planned(strict_cluster, Requeue(), job)
    [task] = context.targets

    assert suggest(context, replace(task, time_limit=600), Change()).time_limit == 900


async def test_a_follow_on_of_a_large_array_gets_through_the_rate_limit(strict_lab, strict_cluster):
    strict_lab.needs("rate_limit")
    job = strict_lab.submit("--array=0-59", "--begin=now+1hour", script(strict_lab))

    new = new_job(await done(strict_cluster, Extend(by=600, how="follow-on"), job))

    waits = strict_lab.admin("squeue", "-hr", "-j", new, "-o", "%K %E").splitlines()
    assert sorted(waits) == sorted(f"{index} afternotok:{job}_{index}(unfulfilled)" for index in range(60))


async def test_what_svigil_submitted_is_recovered_once_after_slurm_has_forgotten_it(strict_lab):
    lab = strict_lab
    flag(lab, "bad")
    name = script(lab, trace=f"{WHERE} $MODE [$1]", code=77)
    job = lab.run("env", "MODE=fast", lab.program, "submit", name, "a b", "--", "-t", "90")
    forgotten(lab, job)
    (lab.work / name).unlink()
    unflag(lab, "bad")
    clusters = [lab.cluster(profile=Profile(recover=RecoverySettings())) for _ in range(2)]
    try:
        said = [await considered(cluster, job) for cluster in clusters]
    finally:
        for cluster in clusters:
            await cluster.close()

    assert list(map(len, said)) == [1, 0], said
    await_runs(lab, 2)
    until(lambda: not lab.admin("squeue", "--all", "-h"))
    assert runs(lab) == ["- medium normal project fast [a b]"] * 2


def test_check_knows_every_limit_and_submit_refuses_what_would_wait_for_ever(strict_lab):
    lab = strict_lab
    name = script(lab)

    def errors(*options):
        verdict = json.loads(lab.svigil("check", name, "--json", "--", *options).stdout)
        return " ".join(each["message"] for each in verdict["findings"] if each["severity"] == "error")

    assert "QOS normal's maximum of 2h" in errors("-t", "3:00:00")
    assert "allows a job only 4 GPUs, not 8" in errors("-N2", "--gpus=8")
    assert "takes only QOS long" in errors("-p", "reserved") or "refuses" in errors("-p", "reserved")
    assert not errors("-t", "90") and not errors("-t", "3:00:00", "-q", "long")
    assert not errors("-p", "interactive", "-q", "beyond", "-t", "9:00:00")
    assert lab.svigil("submit", name, "--", "-t", "3:00:00").returncode == 1
    assert not lab.admin("squeue", "--all", "-h")


async def test_an_entry_of_scrontab_is_only_ever_cancelled(strict_lab, strict_cluster):
    strict_lab.needs("scrontab")
    strict_lab.run("scrontab", "-", input="#SCRON -p workq -t 5\n0 0 1 1 * /bin/true\n")
    job = strict_lab.run("squeue", "--me", "-h", "-o", "%i")

    for intent in (Requeue(new=True), Extend(by=600), Update(partition="research")):
        with pytest.raises(InputError, match="entry of scrontab"):
            await planned(strict_cluster, intent, job)
    cancelled = strict_lab.svigil("cancel", job, "--yes")

    assert cancelled.returncode == 0 and "disables the scrontab entry" in cancelled.stdout
