"""A site whose accounting refuses a long period."""

import re

import pytest

from svigil.backend.link import Output
from svigil.backend.model.scope import Scope
from svigil.backend.model.units import DAY, HOUR
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.ledger import Ledger
from tests.slurm.queue.simulated import SimulatedSlurm
from tests.usage.test_known_jobs import ended


class Limited(SimulatedSlurm):
    def __init__(self, limit, config):
        super().__init__()
        self.limit = limit
        self.config = config
        self.refusals = 0

    async def run(self, argv, **options):
        if argv[0] == "sacctmgr":
            return self.config
        if (window := re.search(r"now-(\d+)", " ".join(argv))) and int(window[1]) >= self.limit:
            self.refusals += 1
            return Output(1, "", "sacct: error: Too wide of a date range in query")
        return await super().run(argv, **options)


def run_job(slurm, job):
    slurm.submit(job)
    slurm.start(job)
    slurm.end(job, "COMPLETED")


@pytest.mark.parametrize(
    ("config", "refusals", "reach"),
    [
        (Output(0, "MaxQueryTimeRange      = 2-00:00:00\n", ""), 1, 2 * DAY - 60),
        (Output(126, "", "sacctmgr: Permission denied"), 2, 1.75 * DAY),
    ],
)
async def test_a_refused_period_is_cut_down_and_never_asked_for_again(config, refusals, reach):
    slurm = Limited(2 * DAY, config)
    run_job(slurm, "7")
    slurm.wait(3 * DAY)
    run_job(slurm, "8")
    ledger = Ledger(Slurm(slurm), Scope.recent(7 * DAY))

    for _ in range(3):
        slurm.wait(HOUR)
        ledger.reread_history()
        queue = await ledger.poll(0)

    assert ([job.id for job in queue.jobs], queue.accounting_outage) == (["8"], None)
    assert (slurm.refusals, queue.history_reach) == (refusals, reach)


async def test_a_gap_between_polls_that_is_too_long_for_the_site_is_closed():
    slurm = Limited(6 * HOUR, Output(0, "MaxQueryTimeRange = 06:00:00\n", ""))
    ledger = Ledger(Slurm(slurm), Scope.recent(5.5 * HOUR))
    slurm.submit("7")
    slurm.start("7")
    await ledger.poll(0)
    slurm.wait(5 * HOUR)
    slurm.end("7", "FAILED")
    slurm.wait(600)

    for _ in range(3):
        slurm.wait(60)
        queue = await ledger.poll(0)

    assert (queue.jobs[0].state, queue.accounting_outage, queue.notices, slurm.refusals) == ("FAILED", None, (), 1)


def test_the_list_says_how_far_it_reaches_and_a_report_asks_in_parts(strict_lab):
    lab = strict_lab
    job = lab.submit("-J", "in-parts", "--wrap", "sleep 1")
    ended(lab, job)

    week = lab.svigil("jobs", "--fresh", "--since", "7d")
    names = lab.json("report", "--since", "7d")["period"]["names"]
    year = lab.svigil("report", "--since", "365d")

    assert "in-parts" in week.stdout
    assert "MaxQueryTimeRange" in week.stderr
    assert lab.svigil("jobs", "--since", "1d").stderr == ""
    assert [row["runs"] for row in names if row["name"] == "in-parts"] == [1]
    assert year.returncode == 1
    assert "Ask for a shorter time with --since." in year.stderr
