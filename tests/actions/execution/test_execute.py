import asyncio
import subprocess
from unittest.mock import AsyncMock

import pytest

from svigil.backend.actions.execution.execute import carry_out, settle
from svigil.backend.actions.intents import Cancel, Requeue
from svigil.backend.errors import InputError, LinkError, SlurmError
from svigil.backend.history.journal import read_journal
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.slurm.control import Change
from svigil.backend.watch.attempt_archive import AttemptArchive
from tests.actions.scenes import (
    await_runs,
    done,
    ended,
    field,
    flag,
    new_job,
    planned,
    runs,
    script,
    stored_text,
    unflag,
)
from tests.waiting import eventually, until

# It ignores the first signal, so that a requeue spends some seconds with the job held.
STUBBORN = "--wrap=trap '' TERM; echo ran >> runs; sleep 600"


async def test_a_requeue_is_finished_and_journalled_though_svigil_is_killed_halfway(lab, cluster):
    job = lab.submit("--time=10", STUBBORN)
    await_runs(lab, 1)
    command = lab.as_client(*lab.remote, "requeue", job, "--time=20", "--yes")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL) as svigil:
        until(lambda: field(lab, job, "RestartCnt") == "1", every=0.05)
        svigil.kill()

    await_runs(lab, 2)

    assert (field(lab, job, "TimeLimit"), field(lab, job, "RestartCnt")) == ("20:00", "1")
    await settle(cluster)
    [entry] = await read_journal(cluster.store)
    assert entry.ok and entry.title == f"Requeue {job} (wrap)"


async def test_the_next_monitor_reports_a_task_that_an_unchecked_action_left_held(lab, cluster, monkeypatch):
    flag(lab, "bad")
    job = lab.submit(script(lab))
    ended(lab, job)
    context, plan = await planned(cluster, Requeue(), job)
    del plan.steps[1:]  # as if the login host had gone down

    with monkeypatch.context() as patch:
        patch.setattr(
            "svigil.backend.actions.execution.execute.verify", AsyncMock(side_effect=LinkError("The link is down"))
        )
        with pytest.raises(SlurmError, match="could not be checked"):
            await carry_out(cluster, context, plan, "command")

    snapshot = await Monitor(cluster, Scope.recent(60)).poll()

    [said] = await AttemptArchive(cluster).after_poll(snapshot)
    assert f"{job}: left held" in said
    assert await AttemptArchive(cluster).after_poll(snapshot) == []


async def test_two_instances_with_the_same_plan_submit_one_job_and_store_no_secret(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "bad")
    job = lab.submit("--no-requeue", script(lab, trace="$1"), "--token=hunter2")
    ended(lab, job)
    unflag(lab, "bad")
    other = lab.cluster()
    try:
        plans = [(each, *await planned(each, Requeue(), job)) for each in (cluster, other)]
        outcomes = await asyncio.gather(*(carry_out(*plan, "command") for plan in plans), return_exceptions=True)
    finally:
        await other.close()

    assert sorted(isinstance(outcome, InputError) for outcome in outcomes) == [False, True]
    await eventually(lambda: not lab.run("squeue", "--me", "-h"))
    assert runs(lab) == ["- --token=hunter2"] * 2
    assert "--token=" in stored_text(lab) and "hunter2" not in stored_text(lab)


async def test_a_script_that_holds_a_key_is_rerun_whole_each_time_and_the_key_is_never_stored(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "bad")
    job = lab.submit("--no-requeue", script(lab, trace="WANDB_API_KEY=0123456789abcdef"))
    for _ in range(2):
        ended(lab, job)
        _, plan = await planned(cluster, Requeue(), job)
        assert not plan.documents
        job = new_job(await done(cluster, Requeue(), job))

    assert await_runs(lab, 3) == ["- WANDB_API_KEY=0123456789abcdef"] * 3
    stored = [path for path in lab.state.rglob("*") if path.is_file()]
    assert stored and not [path for path in stored if b"0123456789abcdef" in path.read_bytes()]


async def test_a_running_job_stays_when_its_replacement_is_refused(lab, cluster):
    flag(lab, "slow")
    job = lab.submit(script(lab))
    await_runs(lab, 1)
    script(lab, "--partition=nowhere")

    entry = await carry_out(cluster, *await planned(cluster, Requeue(edited=True), job), "command")

    assert not entry.ok and "partition" in entry.summary
    assert field(lab, job, "State") == "RUNNING"


async def test_a_home_that_takes_no_file_does_not_stand_in_the_way(lab, cluster):
    flag(lab, "bad")
    failed, waiting = lab.submit("--partition=short", script(lab)), lab.submit("--hold", "--wrap=true")
    ended(lab, failed)
    lab.run("install", "-d", "-m", "500", lab.state)

    await done(cluster, Cancel(), waiting)
    await done(cluster, Requeue(change=Change(partition="workq", time_limit=7200)), failed)

    assert field(lab, waiting, "State") == "CANCELLED" and field(lab, failed, "TimeLimit") == "2:00:00"
    with pytest.raises(InputError, match="You have no job 999999"):
        await planned(cluster, Cancel(), "999999")
