"""The monitor on the real cluster."""

import re

from svigil.backend.config import Config, Profile
from svigil.tui.session import Session
from tests.tui.driver import demo, monitor
from tests.waiting import eventually, until

NASTY = "[/bold]a|b\n\x1b[31m日本"


async def test_odd_names_het_jobs_and_hidden_partitions_are_shown_as_they_are(lab):
    lab.control("admin", "scontrol", "update", "PartitionName=short", "Hidden=YES")
    try:
        lab.submit("-J", NASTY, "-o", "logs/%j.out", "--gpus=2", "--wrap", "echo '[rank0]: [/x] hello'; sleep 600")
        lab.submit("-J", "hidden", "-p", "short", "-t", "5", "--begin=now+1hour", "--wrap", "true")
        het = lab.submit("-J", "het", "--hold", "--wrap", "true", ":", "-n1")
        async with monitor(lambda: lab.cluster(profile=Profile(max_gpus=8))) as user:
            await user.type("fbold")
            await user.press("enter")
            await user.sees(r"[/bold]a|b\n\x1b[31m日本", "[rank0]: [/x] hello", "2/8")
            await user.press("escape")
            await user.sees("hidden", "starts ~", f"{het}+0", f"{het}+1", "held by you")
    finally:
        lab.control("admin", "scontrol", "update", "PartitionName=short", "Hidden=NO")


async def test_a_failed_step_shows_while_its_job_runs(lab):
    script = lab.write(
        "a.sh", "#!/bin/bash\nsrun -J broken -o logs/step.out sh -c 'echo KeyError: lr; exit 1'\nsleep 600\n"
    )
    job = lab.submit("--hold", script)
    async with monitor(lab.cluster, job) as user:
        await user.sees("held by you")
        await user.press("right")  # or the cursor may go to the step by itself
        lab.run("scontrol", "release", job)
        await user.sees("1 step failed", "✗ broken")
        await user.press("t")
        await user.sees("logs/step.out", "▌KeyError: lr")
        assert lab.states(job) == {job: "RUNNING"}


async def test_the_cursor_stays_on_its_job_as_rows_move(lab):
    first, second = (lab.submit("--hold", "--wrap", "sleep 600") for _ in range(2))
    async with monitor(lab.cluster, first) as user:
        await user.until(lambda: user.board.selection.job and user.board.selection.job.id == first)
        row = user.board.selection.row
        lab.run("scontrol", "release", second)
        lab.submit("--hold", "--wrap", "true")
        await user.until(lambda: user.board.selection.row > row)
        assert user.board.selection.job.id == first


async def test_a_log_is_paged_searched_wrapped_and_copied(lab):
    lines = [f"line {n}" for n in range(5000)]
    lines[100], lines[3000], lines[4999] = "ValueError: early", "KeyError: late", "wide " * 40 + "tail"
    lab.write("text", "\n".join(lines) + "\n")
    job = lab.submit("-o", "logs/o", "-e", "logs/e", "--wrap", "cat text; echo on stderr >&2; sleep 600")
    async with monitor(lab.cluster, job) as user:
        await user.sees("line 4998", "following", "2 errors")
        assert "tail" not in user.screen
        await user.press("w")
        await user.sees("tail")
        await user.press("w")
        await user.type("/tail")
        await user.press("enter")
        await user.sees("wide tail")
        room = user.board.log_view.room
        await user.pilot.resize_terminal(120, 24)  # a growing "Needs you" takes rows from the pane in the same way
        await user.until(lambda: user.board.log_view.room < room and "wide tail" in user.screen, timeout=20)
        room = user.board.log_view.room
        await user.pilot.resize_terminal(120, 35)
        await user.until(lambda: user.board.log_view.room > room)
        await user.press("escape", "enter", "G", "escape")
        for key, error in (("n", "ValueError: early"), ("n", "KeyError: late"), ("N", "ValueError: early")):
            await user.press(key)
            await user.sees(f"▌{error}")
        await user.press("y")
        assert user.app.clipboard == "ValueError: early"

        await user.type("/LINE 2222")
        await user.press("enter")
        await user.sees("Not in this log")
        await user.type("/line 2222")
        await user.press("enter")
        await user.sees("line 2221", "line 2223")

        await user.press("enter", *["up"] * 5, *["pageup"] * 15)
        await user.sees(f"line {2222 - 2 * (user.board.log_view.room - 1) // 3 - 5 - 15 * user.board.log_view.room}\n")
        await user.press("g")
        await user.sees("line 0\n")
        await user.press("G")
        await user.sees("line 4998", "following")
        await user.press("o")
        await user.sees("on stderr", "logs/e")


async def test_a_log_that_comes_late_and_is_truncated_is_followed(lab):
    job = lab.submit("-o", "logs/o", "--wrap", "rm logs/o; sleep 600")
    lab.wait_for(job, "RUNNING")
    async with monitor(lab.cluster, job) as user:
        await user.sees("Waiting for the file")
        log = lab.write("logs/o", b"first \xff run\n\r1%\r2%")
        await user.sees("first \ufffd run\n 2%")
        log.write_text("second\n")
        await user.sees("second")
        assert "first" not in user.screen


async def test_an_outage_keeps_the_last_data_and_says_why(lab):
    job = lab.submit("-J", "steady", "--wrap", "sleep 600")
    async with monitor(lab.cluster, job) as user:
        await user.sees("steady", "1 running")
        lab.control("stop", "slurmctld")
        try:
            await user.sees("stale:", "Unable to contact slurm controller", "steady", "1 running")
        finally:
            lab.control("start", "slurmctld")
        await user.until(lambda: "stale:" not in user.screen)


async def test_an_empty_queue_says_so(lab):
    until(lambda: not lab.run("squeue", "--me", "-h"))
    async with monitor(lambda: lab.cluster(Config(since=1))) as user:
        await user.sees("You have no jobs in the queue")
        await user.press("c", "t", "i", "n", "tab", "right", "space", "p")
        await user.sees("There is no job to show")


async def test_a_failure_that_has_been_rerun_as_a_new_job_no_longer_needs_you(lab):
    job = lab.submit(
        "--no-requeue", lab.write("once.sh", "#!/bin/bash\ntest -e ran && exec sleep 600\ntouch ran\nexit 3\n")
    )
    until(lambda: lab.accounted(job).get(job) == "FAILED")

    def is_listed():
        return any(job in concern.task_ids for concern in user.board.session.snapshot.concerns)

    async with monitor(lab.cluster, job) as user:
        await user.until(is_listed)
        assert lab.svigil("requeue", job, "--line", "once.sh", "--yes").returncode == 0
        await user.sees("rerun as")
        await user.until(lambda: not is_listed())


async def test_the_job_under_the_cursor_stays_when_it_no_longer_fits_the_filter(lab):
    job, _ = (lab.submit("--hold", "--wrap", "sleep 600") for _ in range(2))
    async with monitor(lab.cluster, job) as user:
        await user.sees(f"{job}  held")
        await user.type("fpending")
        await user.press("enter")
        lab.run("scontrol", "release", job)
        await user.sees(f"{job}  running", "filter: pending")


async def test_paging_through_wrapped_lines_skips_none(lab):
    lab.write("text", "".join(f"line{n}: {'wide ' * 60}\n" for n in range(40)))
    job = lab.submit("--wrap", "cat text; sleep 600")
    async with monitor(lab.cluster, job) as user:
        await user.sees("line39:")
        await user.press("w", "enter", "z")  # zoomed, or an earlier test's trouble could resize the pane
        await user.sees("line30:")

        def shown():
            return {int(number) for number in re.findall(r"line(\d+):", user.screen)}

        seen = shown()
        while 0 not in seen:
            await user.press("pageup")
            await user.until(lambda: shown() - seen)
            seen.update(shown())
        assert seen == set(range(40))


async def test_scrolling_passes_through_long_stretches_of_nested_bars(lab):
    bars = "\router 1/9\n" + "".join(f"\rinner {n}/30000\x1b[A\n" for n in range(20_000))
    lab.write("text", "the config\n" + bars + "\nan evaluation\n" + bars)
    job = lab.submit("--wrap", "cat text; sleep 600")
    async with monitor(lab.cluster, job) as user:
        await user.sees("inner 19999")
        await user.press("enter")
        for key, text in (("pageup", "the config"), ("pagedown", "following")):

            async def arrived(key=key, text=text):
                await user.press(key)
                return text in user.screen

            await eventually(arrived)


async def test_another_cluster_is_a_key_away(lab):
    lab.submit("-J", "faraway", "--hold", "--wrap", "true")
    others = {"lab": lambda: Session(lambda _: lab.cluster())}
    async with demo(others=others) as user:
        await user.sees("simulated")
        await user.press("C", "enter")
        await user.sees(f"lab{lab.port}", "faraway")
