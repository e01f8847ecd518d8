"""The lab's administrator stands for a colleague."""

import pytest

from tests.tui.driver import monitor


@pytest.fixture
def colleague(worker_lab):
    jobs = []

    def submit(name, script, *options):
        log = f"{worker_lab.dir}/log/%u-%x.out"
        jobs.append(
            worker_lab.admin("sbatch", "--parsable", *options, "-J", name, "-D", "/tmp", "-o", log, "--wrap", script)
        )
        return jobs[-1]

    yield submit
    worker_lab.admin("scancel", *jobs)


async def test_their_queue_and_logs_are_shown_and_nothing_else_is_done(lab, colleague):
    script = 'chmod {} "$(readlink /proc/$$/fd/1)"; echo "CUDA out of memory, says the log"; {}'
    running = colleague("theirs", script.format(644, "sleep 600"))
    failed = colleague("private", script.format(600, "exit 1"))
    held = colleague("later", "true", "--hold")
    lab.wait_for(failed, "FAILED")
    lab.submit("-J", "mine", "--begin=now+1hour", "--wrap", "true")
    async with monitor(lab.cluster) as user:
        await user.sees("mine")
        await user.press("@", *"root", "enter", "f", *"theirs", "enter")
        await user.sees("with root", "root-theirs.out", "says the log")
        for key in ("c", "r", "space", "I", "u", "!"):
            await user.press(key)
            await user.sees("This job is root's")
        await user.press("i")
        await user.sees("does not read a colleague's script")
        await user.press("escape", "escape", "f", *"private", "enter")
        await user.sees("Permission denied")
        assert not [each for _, each in user.board.board.concerns if {running, failed} & {*each.task_ids}]
        await user.press("escape", "@", *"nobodyatall", "enter")
        await user.sees("has no user nobodyatall")

    listed = {job["id"]: job for job in lab.json("jobs", "--user", "root")["jobs"]}
    assert (listed[running]["user"], listed[failed]["state"]) == ("root", "FAILED")
    assert listed[held]["tasks"][0]["reason"] == "held by its owner"
    account = lab.admin("squeue", "-h", "-j", running, "-o", "%a")
    assert "theirs" in lab.svigil("jobs", "--account", account).stdout
    assert "You have no job" in lab.svigil("cancel", "--yes", running).stderr
    assert "only listed" in lab.svigil("--user", "root", "cancel", running).stderr
    stored = [
        path for path in lab.state.rglob("*.json") if path.stem in (running, failed) or "theirs" in path.read_text()
    ]
    assert stored == []
    assert lab.states(running) == {running: "RUNNING"}


def test_a_site_that_hides_them_says_so(strict_lab):
    result = strict_lab.svigil("jobs", "--user", "root")
    assert (result.returncode, "hides other people's jobs" in result.stderr) == (0, True)
