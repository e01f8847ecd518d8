"""More ended tasks than are read at once, on the real cluster."""

import pytest

from svigil.backend.locators import search_schedule
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.monitor import monitor, reader
from svigil.backend.monitor.one_snapshot import one_snapshot
from tests.jobs import python, submit
from tests.waiting import until


@pytest.fixture
def sweep(lab, monkeypatch):
    """Nine tasks, of which the first to end crashes in a log that Slurm does not name. Two are read at a time."""
    monkeypatch.setattr(search_schedule, "MOST_ENDED", 2)
    monkeypatch.setattr(reader, "AT_ONCE", 2)
    python(lab, "work.py", "import os\nassert os.environ['SLURM_ARRAY_TASK_ID'] != '0'\n")
    body = "python3 work.py > run-$SLURM_JOB_ID.log 2>&1\n[ $SLURM_ARRAY_TASK_ID = 0 ] || sleep 3\necho done"
    job = submit(lab, body, "--array=0-8")
    until(lambda: list(lab.accounted(job).values()).count("COMPLETED") == 18)
    return job


async def test_every_task_of_a_named_array_is_read(sweep, cluster):
    snapshot = await one_snapshot(cluster, Scope.only([JobRef(sweep)]), 0)
    assert snapshot.tally(*snapshot.jobs) == {"succeeded": 8, "failed": 1}


async def test_the_tasks_that_a_command_leaves_unread_are_counted_as_unchecked(sweep, cluster, monkeypatch):
    monkeypatch.setattr(monitor, "MOST_PASSES", 1)
    snapshot = await one_snapshot(cluster, Scope.recent(3600), 0)
    tally = snapshot.tally(*(job for job in snapshot.jobs if job.id == sweep))
    assert tally["unchecked"] >= 7 and tally["succeeded"] <= 2
