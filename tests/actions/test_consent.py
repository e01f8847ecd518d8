"""Consent is for the plan that was shown."""

import os
import pty
import subprocess

import pytest

from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.execution.preflight import ChangedError
from svigil.backend.actions.intents import Cancel, Extend, Hold, Release, Update
from svigil.backend.actions.registry import plan_action
from tests.actions.scenes import await_runs, done, field, flag, planned, script, unflag
from tests.tui.driver import monitor
from tests.waiting import until


def held_job(lab, *options):
    flag(lab, "slow")
    return lab.submit("--hold", *options, script(lab))


def start(lab, job):
    lab.run("scontrol", "release", job)
    lab.wait_for(job, "RUNNING")


def untouched(lab, job):
    return [field(lab, job, name) for name in ("State", "TimeLimit", "Reason")] == ["RUNNING", "10:00", "None"]


async def test_no_verb_touches_a_job_that_started_while_its_plan_was_shown(lab, cluster):
    job = held_job(lab)
    intents = [Cancel(), Cancel(pending_only=True), Update(time_limit=60), Hold(), Release(), Extend(by=60)]
    plans = [await planned(cluster, intent, job) for intent in intents]
    start(lab, job)

    for context, plan in plans:
        with pytest.raises(ChangedError, match=f"{job} has changed"):
            await carry_out(cluster, context, plan, "command")

    assert untouched(lab, job)


@pytest.mark.parametrize("options", [[], ["--exclude=node[3-4]"], ["--array=5"]], ids=str)
async def test_slurm_itself_spares_a_job_that_starts_after_the_last_look(lab, cluster, monkeypatch, options):
    async def too_early(*_):
        pass

    monkeypatch.setattr("svigil.backend.actions.execution.execute.check_unchanged", too_early)
    job = held_job(lab, *options)
    await done(cluster, Update(time_limit=540), job)
    await done(cluster, Update(time_limit=600), job)
    plans = [await planned(cluster, intent, job) for intent in (Cancel(), Update(time_limit=60))]
    start(lab, job)

    for context, plan in plans:
        assert not (await carry_out(cluster, context, plan, "command")).ok

    assert untouched(lab, job)
    assert ("node" in lab.run("squeue", "-h", "-j", job, "-o", "%x")) is ("--exclude" in str(options))


@pytest.mark.parametrize("setting", ["TimeLimit=20", "Partition=short", "ExcNodeList=node1", "Dependency=singleton"])
async def test_an_update_does_not_undo_what_was_changed_meanwhile(lab, cluster, setting):
    job = held_job(lab)
    context, plan = await planned(cluster, Update(time_limit=300), job)
    lab.run("scontrol", "update", f"JobId={job}", setting)

    with pytest.raises(ChangedError):
        await carry_out(cluster, context, plan, "command")


async def test_an_array_that_keeps_starting_tasks_can_be_cancelled_by_a_plan_that_says_so(lab, cluster):
    flag(lab, "slow-0", "slow-1", "slow-2")
    job = lab.submit("--array=0-9%1", script(lab))
    await_runs(lab, 1)
    first = await planned(cluster, Cancel(), job)
    unflag(lab, "slow-0")
    await_runs(lab, 2)
    with pytest.raises(ChangedError, match=f"{job}_1 has changed"):
        await carry_out(cluster, *first, "command")

    context, _ = await planned(cluster, Cancel(), job)
    context.overtaken = True
    plan = await plan_action(cluster, context, Cancel())
    unflag(lab, "slow-1")
    await_runs(lab, 3)
    await carry_out(cluster, context, plan, "command")

    assert "One that has started by then is stopped too" in plan.warnings[0]
    until(lambda: not lab.run("squeue", "-h"))


def test_a_command_shows_the_new_plan_and_asks_again(lab):
    job = held_job(lab)
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(lab.as_user(lab.program, "cancel", job), stdin=terminal, stdout=subprocess.PIPE) as process:
        shown = b""
        while b"Go ahead?" not in shown:
            shown += os.read(process.stdout.fileno(), 4096) or pytest.fail(shown.decode())
        start(lab, job)
        os.write(keyboard, b"y\nn\n")
        rest = process.communicate(timeout=120)[0].decode()
    os.close(keyboard)
    os.close(terminal)

    assert b"out of the queue" in shown and f"Stop {job}" in rest and "Nothing was done" in rest
    assert untouched(lab, job)


async def test_a_dialog_follows_its_job_with_no_key_pressed(lab):
    job = held_job(lab)
    async with monitor(lab.cluster, job, size=(80, 24)) as user:
        await user.sees("held")
        await user.press("c")
        await user.sees(f"Take {job} (job.sh) out of the queue")
        start(lab, job)
        await user.sees("has changed", f"Stop {job} (job.sh)")
        assert untouched(lab, job)
        unflag(lab, "slow")
        await user.sees("already over")
