"""Live usage on clusters that the lab cannot be."""

from contextlib import asynccontextmanager

import pytest

from svigil.backend.errors import SlurmError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.samples import Metric
from svigil.backend.usage.live import LiveUsage
from tests.usage.accounts import START, Accounts

TASK = Task(id="7", job_id="7", raw_id="7", state="RUNNING", phase=Phase.RUNNING, started=START, cpus=4, gpus=2)


@asynccontextmanager
async def closing(cluster):
    try:
        yield cluster
    finally:
        await cluster.close()


async def test_with_accounting_off_sstat_still_gives_rates_of_the_users_steps(tmp_path):
    def report(cpu):
        steps = f"7.0|2|cpu={cpu},mem=3G,gres/gpuutil=150||\n7.1|1|cpu={cpu},mem=1G||\n"
        (tmp_path / "steps").write_text(steps)

    accounts = Accounts(tmp_path, storage="accounting_storage/none", sstat=f"cat {tmp_path}/steps")
    async with closing(accounts.cluster()) as cluster:
        live = LiveUsage(cluster, TASK)
        for cpu in ("00:10:00", "00:10:30"):
            report(cpu)
            await live.poll(TASK, 1e-6)
    last = live.view.polled.nodes["job"].samples[-1]
    assert (live.view.problem, last.values[Metric.MEMORY], last.values[Metric.GPU]) == ("", 3 << 30, 0.75)
    assert last.values[Metric.CPU] * last.seconds == pytest.approx(30)


async def test_a_running_step_that_sstat_drops_is_named_and_not_plotted_as_idle(tmp_path):
    accounts = Accounts(tmp_path, storage="accounting_storage/none", sstat=f"cat {tmp_path}/steps")
    async with closing(accounts.cluster()) as cluster:
        live = LiveUsage(cluster, TASK)
        for step in ("7.0", "7.batch"):
            (tmp_path / "steps").write_text(f"{step}|2|cpu=00:10:00,mem=3G||\n")
            await live.poll(TASK, 1e-6)
    assert "no figures for step 7.0" in live.view.problem and len(live.view.polled.nodes["job"].samples) == 1


@pytest.mark.parametrize(
    ("version", "why"), [("21.08.8", "could hold up the job's own steps"), ("24.05.4", "Unable to create step")]
)
async def test_a_sampler_that_cannot_run_says_why(tmp_path, version, why):
    async with closing(Accounts(tmp_path, version=version).cluster()) as cluster:
        with pytest.raises(SlurmError, match=why):
            await LiveUsage(cluster, TASK).sample(1)
