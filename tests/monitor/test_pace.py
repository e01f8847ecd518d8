import asyncio
import re

import pytest

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.monitor import monitor as module
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.monitor.upkeep import RerunSaving
from svigil.backend.slurm.batch.scripts import SCRIPTS
from svigil.backend.slurm.queue.ledger import Ledger
from tests.waiting import eventually


@pytest.mark.parametrize(("floor", "attended", "idle"), [(0, 15, 60), (60, 60, 60), (90, 90, 90)])
def test_polls_slow_down_when_nobody_is_at_the_keys(link, clock, floor, attended, idle):
    monitor = Monitor(Cluster(link, Config(), Profile(poll_floor=floor)), Scope.recent(60))
    assert monitor.interval == attended
    clock.advance(module.IDLE_AFTER)
    assert monitor.interval == idle


async def test_a_poll_outside_a_federation_does_not_ask_about_one(lab, cluster):
    def questions():
        return re.findall(r"REQUEST_FED_INFO.*?count:(\d+)", lab.admin("sdiag"))

    ledger = Ledger(cluster.slurm, Scope.recent(60))
    await cluster.slurm.learn_of_federation()
    before = questions()
    assert (await ledger.poll_queue(0)).outage is None
    assert before and questions() == before


async def test_between_polls_only_a_request_asks_slurm(lab, cluster):
    monitor, snapshots = Monitor(cluster, Scope.recent(60), interval=3600), []
    running = asyncio.create_task(monitor.run(snapshots.append))
    try:
        await eventually(lambda: snapshots and snapshots[-1].queue.has_history)
        job, seen = lab.submit("--hold", "--wrap", "true"), len(snapshots)
        await eventually(lambda: len(snapshots) > seen + 2)
        assert job not in {job.id for job in snapshots[-1].jobs}
        monitor.request_poll()
        await eventually(lambda: job in {job.id for job in snapshots[-1].jobs})
    finally:
        running.cancel()
        await asyncio.wait([running])


async def test_where_accounting_keeps_no_scripts_those_of_running_jobs_are_saved(lab, cluster):
    (await cluster.slurm.site()).settings["AccountingStoreFlags"] = "job_comment"
    job = lab.submit("--wrap", "sleep 601")
    monitor = Monitor(cluster, Scope.only([JobRef(job)]), [RerunSaving(cluster)], interval=1)
    snapshots = []
    running = asyncio.create_task(monitor.run(snapshots.append))
    try:
        await eventually(lambda: snapshots)
        saved = await eventually(lambda: SCRIPTS.read(cluster.store, snapshots[-1].jobs))
        assert saved[job].endswith("sleep 601\n")
    finally:
        running.cancel()
        await asyncio.wait([running])
