"""A job that another cluster of a federation runs. The rows are as fed_mgr_job_revoke and pack_job leave them."""

import pytest

from svigil.backend.diagnosis.judge import Evidence, judge
from svigil.backend.events.detect import take_events
from svigil.backend.evidence.reading import reading_of
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.tui.view.jobs import Widths, job_row
from tests.slurm.queue.simulated import SimulatedSlurm, sacct_row, squeue_row

SUBMITTED = 1_700_000_000 - 100
STARTED = SUBMITTED + 10


class Origin(SimulatedSlurm):
    def __init__(self):
        super().__init__()
        self.live = {}
        self.accounted = []

    def revoke(self, **fields):
        self.live = {"State": "REVOKED", "SiblingsActive": "north", "StartTime": "N/A", "EndTime": "N/A"} | fields

    def _squeue(self):
        if self.live:
            yield squeue_row(JobArrayID=7, JobID=7, SubmitTime=SUBMITTED, **self.live)

    def _sacct(self, words):
        for fields in self.accounted:
            user = {"User": "user"} if ",User" in words else {}
            yield sacct_row(**{"JobID": 7, "JobIDRaw": 7, "Submit": SUBMITTED, "Start": STARTED} | fields | user)


@pytest.fixture
def origin():
    return Origin()


@pytest.fixture
def ledger(origin):
    return Ledger(Slurm(origin), Scope.only([JobRef.parse("7")]))


async def calm_row(origin, ledger):
    """The words of the job's row, given that nothing about it raises an alarm."""
    origin.wait(60)
    queue = await ledger.poll(0)
    [job] = queue.jobs
    [task] = job.tasks
    reading = reading_of(job, task, [], now=origin.time, stall_after=1)
    snapshot = Snapshot(cluster="south", taken_at=origin.time, queue=queue, readings={task.id: reading})
    assert task.elsewhere
    assert queue.is_settled(job)
    assert (task.logs, job.attempts, queue.gpus_in_use) == ((), (), 0)
    assert not judge(task, Evidence(reading)).trouble
    assert take_events(snapshot, job, {}) == []
    return task.phase, "".join(text for text, _ in job_row(job, snapshot, Widths(1, 5), 80)).split("sweep")[1].strip()


async def test_a_job_is_followed_from_the_queue_of_a_sibling_to_its_end_there(origin, ledger):
    origin.revoke(SiblingsActive="north,east")
    assert await calm_row(origin, ledger) == (Phase.PENDING, "waiting on another cluster (north,east)")

    origin.revoke(StartTime=origin.time + 60, EndTime=origin.time + 3660)
    origin.accounted = [{"State": "REVOKED", "End": STARTED, "ExitCode": "0:0"}]
    assert await calm_row(origin, ledger) == (Phase.RUNNING, "running on another cluster (north)")

    origin.revoke(StartTime=STARTED, EndTime=STARTED, exit_code="3:0")
    assert await calm_row(origin, ledger) == (Phase.UNKNOWN, "last seen on another cluster (north) · exit 3")

    origin.live = {}
    assert await calm_row(origin, ledger) == (Phase.UNKNOWN, "last seen on another cluster (north) · exit 3")


async def test_a_copy_that_a_sibling_took_from_this_queue_is_not_cancelled(origin, ledger):
    origin.live = {"State": "PENDING", "SiblingsActive": "north,south", "AllocSID": "-2"}
    [waiting] = (await ledger.poll(0)).jobs[0].tasks
    assert (waiting.elsewhere, waiting.cron) == (False, False)

    origin.live = {}
    origin.accounted = [{"State": "REVOKED", "End": STARTED, "ExitCode": "0:0"}]
    assert await calm_row(origin, ledger) == (Phase.UNKNOWN, "last seen on another cluster")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("delay", [0, 2])
async def test_a_real_end_counts_and_the_revoked_copies_beside_it_do_not(origin, ledger, order, delay):
    ran = {"State": "CANCELLED by 1000", "End": STARTED + 50, "NodeList": "node1"}
    origin.accounted = [ran, {"State": "REVOKED", "End": STARTED, "Submit": SUBMITTED + delay}][::order]

    [job] = (await ledger.poll(0)).jobs

    assert (job.state, job.tasks[0].elsewhere, job.attempts) == ("CANCELLED", False, ())
