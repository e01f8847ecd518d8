import threading

from svigil.backend.actions.registry import look
from tests.actions.scenes import await_runs, ended, field, flag, runs, script, unflag
from tests.tui.driver import monitor
from tests.waiting import eventually, until


async def test_r_reruns_the_tasks_that_had_failed_with_what_was_typed_and_both_attempts_can_be_seen(lab):
    flag(lab, "bad-1", "bad-2", "slow-2")
    job = lab.submit("--array=0-2", script(lab, trace="$SLURM_MEM_PER_NODE"))
    lab.wait_for(f"{job}_1", "FAILED")
    async with monitor(lab.cluster, job, size=(60, 15)) as user:
        await user.sees("1 run 1 failed")
        await user.press("r")
        await user.sees(f"Run {job}_1 again")
        unflag(lab, "bad-1", "slow-2")
        lab.wait_for(f"{job}_2", "FAILED")
        await user.press("m", "x")
        await user.sees("'x' is not a size")
        await user.press("backspace", "2", "G", "enter")
        await user.sees("with 2G of memory")
        await user.press("y")
        await user.sees(f"{job}_1: requeued")
        await user.press("escape", "J")
        await user.sees(f"Requeue {job}_1", "with 2G of memory")
    assert "1 2048" in await_runs(lab, 4) and field(lab, f"{job}_2", "RestartCnt") == "0"

    ended(lab, f"{job}_1")
    async with monitor(lab.cluster, f"{job}_1") as user:
        await user.sees("attempt 2 of 1")
        await user.press("a")
        await user.sees("1 ✗ failed", "2 ✓ completed")
        await user.press("enter")
        await user.sees("attempt 1 of 1")


async def test_a_denied_extension_offers_a_follow_on_which_c_and_y_cancel_with_its_job(lab):
    flag(lab, "slow")
    job = lab.submit(script(lab))
    await_runs(lab, 1)
    async with monitor(lab.cluster, job, size=(80, 24)) as user:
        await user.sees("attempt 1")
        await user.press("e")
        await user.sees("from 10m to 15m")
        await user.press("y", "y")
        await user.sees("Slurm refused", "○ follow-on")
        await user.press("y", "f")
        await user.sees("times out at 10m", "limit of 5m")
        assert lab.run("squeue", "--me", "-h", "-o", "%i") == job
        await user.press("y")
        await user.sees("submitted, pending")
        await user.press("escape", "c")
        await user.sees("Cancel the follow-on")
        await user.press("y")
        await user.until(lambda: not lab.run("squeue", "--me", "-h"))
    assert runs(lab) == ["- ran"]


async def test_y_agrees_only_to_a_plan_that_is_on_the_screen(lab, monkeypatch):
    async def slow_look(*arguments):
        await eventually(pressed.is_set)
        return await look(*arguments)

    pressed = threading.Event()
    monkeypatch.setattr("svigil.tui.screens.action.screen.look", slow_look)
    monkeypatch.setattr("svigil.tui.screens.action.screen.CHANGE_PAUSE", 3600)
    flag(lab, "slow")
    job = lab.submit(script(lab))
    await_runs(lab, 1)
    async with monitor(lab.cluster, job) as user:
        await user.sees("attempt 1")
        await user.press("r", "y")
        pressed.set()
        await user.sees(f"This stops {job}")
        lab.run("scontrol", "update", f"JobId={job}", "TimeLimit=9")
        await user.press("y")
        await user.sees("has changed")
        await user.press("y")
        assert "has changed" in user.screen
    assert field(lab, job, "RestartCnt") == "0"


async def test_a_steps_script_can_be_edited_before_it_is_submitted(lab, monkeypatch):
    monkeypatch.setenv("VISUAL", "sed -i '$a echo x >runs'")
    lab.needs("submit_line")
    job = lab.submit("--wrap=srun -o step.out false; sleep 600")
    until(lambda: {job: "RUNNING", f"{job}.0": "FAILED"}.items() <= lab.accounted(job).items())
    async with monitor(lab.cluster, f"{job}.0") as user:
        await user.sees("step.out")
        await user.press("r")
        await user.sees("review its script", "srun --output=step.out false")
        await user.press("e")
        await user.sees("echo x >runs", "y requeue")
        await user.press("y")
        await user.sees("submitted")
    assert await_runs(lab, 1) == ["x"]
