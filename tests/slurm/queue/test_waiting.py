"""Jobs that wait again after a run: the entries of scrontab, and held ones."""

import pytest
from msgspec.structs import replace

from svigil.backend.model.reading import UNREAD
from svigil.backend.model.verdict import BY_RECORD
from svigil.backend.slurm.queue import squeue
from svigil.backend.slurm.reasons import why_waiting
from svigil.tui.view.looks import PAUSED, look_of, state_words
from tests.slurm.queue.simulated import squeue_row
from tests.slurm.queue.test_ledger import ledger_for, polled
from tests.waiting import until


@pytest.mark.parametrize(
    ("state", "reason", "held"),
    [
        ("SPECIAL_EXIT", "None", True),
        ("REQUEUE_HOLD", "BeginTime", True),
        ("RESV_DEL_HOLD", "None", True),
        ("PENDING", "JobHeldUser", True),
        ("PENDING", "launch failed requeued held", True),
        ("REQUEUED", "BeginTime", False),
        ("PENDING", "Priority", False),
        ("CANCELLED", "JobHeldUser", False),
    ],
)
def test_every_kind_of_hold_is_shown_as_one(state, reason, held):
    [task] = squeue.parse(squeue_row(JobArrayID=7, JobID=7, State=state, Reason=reason), 0)

    assert (look_of(task, UNREAD, BY_RECORD[task.phase]) == PAUSED, state_words(task) == "held") == (held, held)


@pytest.mark.parametrize("reason", ["None", "NonZeroExitCode", "RaisedSignal:9(Killed)", "TimeLimit", "OutOfMemory"])
def test_the_reason_of_the_last_run_is_not_why_a_requeued_job_waits(reason):
    [task] = squeue.parse(squeue_row(JobArrayID=7, JobID=7, State="PENDING", Reason=reason), 0)

    assert why_waiting(replace(task, cron=False)) == "not yet seen by the scheduler"
    assert why_waiting(replace(task, cron=True)) == "scheduled by scrontab"


async def test_a_special_exit_is_a_hold(lab, cluster):
    job = lab.submit("--wrap", "sleep 600")
    lab.wait_for(job, "RUNNING")
    lab.run("scontrol", "requeuehold", "State=SpecialExit", job)

    [task] = (await polled(ledger_for(cluster, job), lambda job: job.state == "SPECIAL_EXIT")).tasks

    assert (task.held, task.cron) == (True, False)


async def test_an_entry_of_scrontab_waits_for_its_next_run_and_has_no_attempts(strict_lab, strict_cluster):
    lab = strict_lab
    lab.needs("scrontab")
    lab.run("scrontab", lab.write("table", f"#SCRON -J often -D {lab.work}\n* * * * * exit 3\n"))
    entry = lab.admin("squeue", "-h", "-n", "often", "-o", "%i")
    delayed = lab.submit("--begin=now+1hour", "--wrap", "true")
    until(lambda: "REQUEUED" in lab.run("sacct", "--duplicates", "-j", entry), timeout=120, every=2)

    job = await polled(ledger_for(strict_cluster, entry), lambda job: job.state == "PENDING")
    look_alike = await polled(ledger_for(strict_cluster, delayed), bool)

    assert (job.tasks[0].cron, job.attempts) == (True, ())
    assert not look_alike.tasks[0].cron
    listing = lab.svigil("jobs", "--fresh", entry).stdout
    assert "next run" in listing
    assert "scheduled by scrontab" in listing
