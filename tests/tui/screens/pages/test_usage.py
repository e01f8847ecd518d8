"""The usage, history and capacity screens, driven by their keys."""

import pytest

from svigil.backend.config import Config
from svigil.backend.config.table import Duration
from svigil.backend.config.usage import UsageSettings
from tests.tui.driver import demo, monitor
from tests.usage.accounts import Accounts, job, step

QUICK = Config(usage=UsageSettings(sample_every=Duration(1)))


async def test_the_sampler_starts_on_request_and_ends_with_the_screen(lab):
    lab.needs("full_overlap")
    id = lab.submit("-N2", "-J", "[/bold]x", "--wrap", "srun sleep 300")
    lab.wait_for(id, "RUNNING")
    async with monitor(lambda: lab.cluster(QUICK), id) as user:
        await user.until(lambda: f"{id}.0" in lab.accounted(id) and user.board.selection.task)
        await user.press("u")
        await user.sees("Usage of [/bold]x", "from sstat", "of 2 cores")
        assert f"{id}.1" not in lab.accounted(id)
        await user.press("plus")
        await user.sees("● sampling", "CPU, cores", "━━ node", "no InfiniBand device")
        await user.press("x")
        await user.sees("10th to 90th percentile")
        await user.press("escape")
        await user.until(lambda: lab.accounted(id).get(f"{id}.1") == "COMPLETED")
        assert "svigil-sampler" not in user.screen
    assert lab.states(id) == {id: "RUNNING"}


async def test_capacity_shows_what_is_free(lab):
    lab.wait_for(lab.submit("-p", "short", "--gpus=3", "--wrap", "sleep 300"), "RUNNING")
    async with monitor(lab.cluster, size=(80, 24)) as user:
        await user.press("P")
        await user.sees("13/16", "5/8", "preemptible")


async def test_history_groups_by_name_or_by_executable(tmp_path):
    accounts = Accounts(tmp_path, [job(JobName="[/bold]x", State="NODE_FAIL"), step(JobName="gromacs")])
    async with monitor(accounts.cluster) as user:
        await user.press("A")
        await user.sees("Last 7d", "[/bold]x", "Node failed")
        assert "gromacs" not in user.screen
        await user.press("B", "tab")
        await user.sees("Last 30d", "Top executables by cost", "gromacs")


async def test_history_says_when_accounting_is_off(tmp_path):
    async with monitor(Accounts(tmp_path, storage="accounting_storage/none").cluster) as user:
        await user.press("A")
        await user.sees("History", "Slurm keeps no record of what jobs used")


@pytest.mark.parametrize(("key", "text"), [("u", "Usage of"), ("A", "Last 7d"), ("P", "free GPUs")])
async def test_each_screen_opens_on_the_demo(key, text):
    async with demo() as user:
        await user.until(lambda: user.board.selection.task)
        await user.press(key)
        await user.sees(text)
        await user.until(lambda: "Asking Slurm" not in user.screen)


async def test_the_demo_shows_a_starved_gpu_its_cause_and_its_peers():
    async with demo(size=(80, 24)) as user:
        await user.sees("Will time out", "logs/sweep-812_2.out")
        await user.until(lambda: user.board.selection.move_to("812_12"))
        await user.press("u")
        await user.sees("Usage of sweep 812_12", "from sstat", "CPU 94%")
        assert "unknown" not in user.screen
        await user.press("plus")
        await user.sees("Memory-bound", "CPU, cores")
        for text in ("limit 700W", "Cycles an instruction", "python train.py --seed 12"):
            await user.press("tab")
            await user.sees(text)
        await user.press("escape", "A")
        await user.sees("Top job names")
        await user.press("v")
        await user.sees("runs of this name", "● 812_12", "764_12")
        for size in [(1, 1), (30, 8), (200, 50)]:
            await user.pilot.resize_terminal(*size)
            await user.press("down", "x", "right")
        await user.press("tab")
        await user.sees("student  3 runs of this name")
        await user.press("B")
        await user.sees("of this executable")
