"""A site that lets jobs run past their time limit."""

import math

import pytest
from msgspec import structs

from svigil.backend.forecast.forecast import assess
from svigil.backend.model.progress import Outlook
from svigil.backend.slurm.client import Site
from svigil.backend.slurm.queue import squeue
from tests.forecast.synthetic import START, trace
from tests.slurm.queue.simulated import squeue_row
from tests.slurm.queue.test_ledger import ledger_for, polled


@pytest.mark.parametrize(
    ("setting", "outlook"),
    [
        ("0 min", Outlook.WILL_TIME_OUT),
        ("2 min", Outlook.WILL_TIME_OUT),
        ("10 min", Outlook.ON_TRACK),
        ("UNLIMITED", Outlook.ON_TRACK),
    ],
)
def test_a_job_past_its_limit_times_out_only_if_the_grace_is_too_short(setting, outlook):
    now = START + 660
    row = squeue_row(
        JobArrayID=7, State="RUNNING", NodeList="node1", StartTime=int(START), TimeUsed="11:00", TimeLimit="10:00"
    )
    task = structs.replace(squeue.parse(row, now)[0], grace=Site({"OverTimeLimit": setting}).over_time)
    progress = trace([(step, step) for step in range(1, 661)], 900, rate=1.0)

    assert assess(task, progress, None, now=now, moved_at=now, longest_pause=0)[1] is outlook


async def test_a_running_job_has_the_grace_of_its_partition_or_else_of_its_site(lab, cluster):
    with lab.setting("OverTimeLimit", 10):  # which, when it is set back, also restores the partitions
        for partition, minutes in (("short", "0"), ("scavenger", "UNLIMITED")):
            lab.admin("scontrol", "update", f"PartitionName={partition}", f"OverTimeLimit={minutes}")
        graces = {}
        for partition in ("workq", "short", "scavenger"):
            job = lab.submit("-p", partition, "-t5", "--wrap", "sleep 600")
            running = await polled(ledger_for(cluster, job), lambda job: job.state == "RUNNING")
            graces[partition] = running.tasks[0].grace

    assert graces == {"workq": 600, "short": 0, "scavenger": math.inf}
