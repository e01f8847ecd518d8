import time

import pytest

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.errors import InputError, SlurmError
from svigil.backend.link import Link, LocalTransport
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase
from svigil.backend.model.scope import Scope
from svigil.backend.slurm.queue.ledger import Ledger
from tests.waiting import eventually, until


def ledger_for(cluster, job):
    return Ledger(cluster.slurm, Scope.only([JobRef.parse(job)]))


async def polled(ledger, condition):
    """The ledger's first job, once it meets the condition."""

    async def poll():
        return next((job for job in (await ledger.poll(0)).jobs if condition(job)), None)

    return await eventually(poll, every=0.5)


def states(tasks):
    return {task.id.partition("_")[2] or task.id: task.state for task in tasks}


async def test_a_forgotten_job_is_found_in_accounting_with_its_log(lab, cluster):
    script = lab.write("a.sh", "#!/bin/bash\n#SBATCH -o logs/%x-%A_%3a.out\necho hello\n")
    job = lab.submit("--array=0-2", "-J", "old", script)
    lab.wait_for(job, "COMPLETED")
    until(lambda: set(lab.accounted(job).values()) == {"COMPLETED"})
    lab.forget(job)

    [(_, [task])] = await cluster.find([JobRef.parse(f"{job}_1")])

    log = f"{lab.work}/logs/old-{job}_001.out" if lab.has("submit_line") else None  # never a guess
    assert (task.state, task.queued, task.stdout) == ("COMPLETED", False, log)
    assert lab.json("jobs", job)["jobs"][0]["tasks"][1]["log"] == task.stdout


async def test_a_step_is_found_as_soon_as_accounting_has_it_and_anothers_job_never(lab, cluster):
    others = lab.control("admin", "sbatch", "--parsable", "-o", "/dev/null", "-D", "/tmp", "--wrap", "srun true")
    until(lambda: lab.accounted(others).get(others) == "COMPLETED")
    job = lab.submit("--wrap", "until [ -e go ]; do sleep 0.1; done; srun sleep 600")
    await polled(ledger_for(cluster, job), lambda job: job.state == "RUNNING")
    cluster.slurm.poll_floor = 600
    lab.write("go", "")
    until(lambda: f"{job}.0" in lab.accounted(job), every=0.05)

    ledger = Ledger(cluster.slurm, Scope.only(refs := [JobRef.parse(f"{job}.0"), JobRef.parse(others)]))
    await ledger.poll(600)

    assert [step.id for _, steps in ledger.queue.resolve(refs[:1]) for step in steps] == [f"{job}.0"]
    assert [each.id for each in ledger.queue.jobs] == [job]


async def test_with_the_controller_down_the_last_data_stays_even_for_a_new_instance(lab, cluster):
    job = lab.submit("--wrap", "sleep 600")
    ledger, newcomer = ledger_for(cluster, job), lab.cluster()
    await polled(ledger, lambda job: job.state == "RUNNING")
    polled_at = ledger.queue.polled_at
    lab.control("stop", "slurmctld")
    try:
        queues = [await ledger.poll(0), await ledger_for(newcomer, job).poll(600)]
    finally:
        lab.control("start", "slurmctld")
        await newcomer.close()

    for queue in queues:
        assert ([job.state for job in queue.jobs], queue.polled_at) == (["RUNNING"], polled_at)
        assert "controller is down" in str(queue.outage)
    assert (await ledger.poll(0)).outage is None


async def test_a_step_that_fails_while_accounting_is_down_shows_afterwards(lab, cluster):
    job = lab.submit("--wrap", "until [ -e go ]; do sleep 0.2; done; srun false; true")
    ledger = ledger_for(cluster, job)
    await polled(ledger, lambda job: job.state == "RUNNING")
    lab.control("stop", "slurmdbd")
    try:
        lab.write("go", "")
        ended = await polled(ledger, lambda job: job.state == "COMPLETED")
        assert "accounting is down" in str(ledger.queue.accounting_outage) and not ledger.queue.is_settled(ended)
        with pytest.raises(SlurmError, match="not in the queue"):
            ledger.queue.resolve([JobRef.parse("999999")])
    finally:
        lab.control("start", "slurmdbd")

    settled = await polled(ledger, lambda job: ledger.queue.is_settled(job))

    assert [step.state for step in settled.steps] == ["FAILED"]
    with pytest.raises(InputError, match="no job 999999"):
        ledger.queue.resolve([JobRef.parse("999999")])


async def test_a_preempted_job_is_followed_into_its_next_attempt_without_the_old_steps(lab, cluster):
    script = '[ -n "$SLURM_RESTART_COUNT" ] || srun true; srun sleep 600'
    job = lab.submit("-p", "scavenger", "--exclusive", "--wrap", script)
    ledger = ledger_for(cluster, job)
    await polled(ledger, lambda job: len(job.steps) == 2)
    lab.wait_for(lab.submit("-p", "urgent", "--exclusive", "--wrap", "sleep 2"), "COMPLETED")
    waiting = await polled(ledger, lambda job: job.state == "PENDING" and job.attempts[0].state == "PREEMPTED")
    assert waiting.steps == ()
    lab.run("scontrol", "update", f"JobId={job}", "StartTime=now+3")

    for each in (ledger, ledger_for(cluster, job)):
        again = await polled(each, lambda job: job.state == "RUNNING" and job.steps)
        assert [step.state for step in again.steps] == ["RUNNING"]
        assert [attempt.state for attempt in again.attempts] == ["PREEMPTED"]
        assert (again.tasks[0].restarts, again.submitted) == (1, waiting.submitted)


async def test_held_requeued_and_cancelled_tasks_of_a_range_are_each_counted_once(lab, cluster):
    job = lab.submit("--array=0-9%1", "--wrap", '[ "$SLURM_ARRAY_TASK_ID" = 0 ] && exit 137; sleep 600')
    ledger = ledger_for(cluster, job)
    await polled(ledger, lambda job: job.tally == {Phase.FAILED: 1, Phase.RUNNING: 1, Phase.PENDING: 8})
    lab.run("scancel", f"{job}_[4-5]")
    lab.run("scontrol", "hold", f"{job}_7")
    lab.run("scontrol", "requeue", f"{job}_0")

    folded = await polled(ledger, lambda job: job.attempts)

    assert states(folded.tasks) == {"[0,2,3,6-9]": "PENDING", "1": "RUNNING", "[4,5]": "CANCELLED"}
    assert [(task.index, task.state, task.exit_code) for task in folded.attempts] == [(0, "FAILED", 137)]
    assert folded.throttle == 1
    lab.run("scancel", job)
    assert (await polled(ledger, lambda job: not job.active)).tally == {Phase.CANCELLED: 10}


@pytest.mark.parametrize("which", ["", "_[0-9]"], ids=["by its id", "by its indices"])
async def test_an_array_that_is_cancelled_while_it_waits_shows_as_cancelled(lab, cluster, which):
    job = lab.submit("--array=0-9", "--hold", "--wrap", "true")
    ledger = ledger_for(cluster, job)
    await polled(ledger, lambda job: job.tally == {Phase.PENDING: 10})

    lab.run("scancel", job + which)

    assert (await polled(ledger, lambda job: not job.active)).tally == {Phase.CANCELLED: 10}
    assert (await polled(ledger_for(cluster, job), lambda job: not job.active)).phase is Phase.CANCELLED


async def test_each_component_of_a_het_job_is_a_job_with_its_own_steps(lab, cluster):
    job = lab.submit("-n1", ":", "-n1", "--wrap", "srun --het-group=1 false; true")
    ledger = ledger_for(cluster, job)

    await polled(ledger, lambda job: job.steps and not job.active and ledger.queue.is_settled(job))

    assert {job.id: [step.state for step in job.steps] for job in ledger.queue.jobs} == {
        f"{job}+0": [],
        f"{job}+1": ["FAILED"],
    }


async def test_a_waiting_het_job_is_not_also_shown_as_plain_jobs(lab, cluster):
    job = lab.submit("--begin=now+1hour", "-n1", ":", "-n1", "--wrap", "true")
    until(lambda: lab.accounted(job))
    submitted = time.time()
    until(lambda: time.time() > submitted + 1)  # or accounting's rows would wait for another poll

    queue = await Ledger(cluster.slurm, Scope.recent(600)).poll(0)

    assert [each.id for each in queue.jobs if int(each.leader_id) >= int(job)] == [f"{job}+0", f"{job}+1"]


async def test_times_are_right_whatever_the_zones_and_the_users_slurm_variables(lab):
    job = lab.submit("--wrap", "srun true")
    until(lambda: lab.accounted(job).get(job) == "COMPLETED")
    truth = lab.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-t", "all", "-j", job, "-o", "%S|%e").split("|")
    odd = ["TZ=Pacific/Kiritimati", "SLURM_TIME_FORMAT=relative", "SQUEUE_STATES=PD", "SACCT_FORMAT=JobName"]
    cluster = Cluster(Link(LocalTransport(lab.as_user("env", *odd, "/usr/bin/python3"))), Config(), Profile())
    try:
        found = await polled(Ledger(cluster.slurm, Scope.recent(600)), lambda found: found.id == job and found.steps)
    finally:
        await cluster.close()

    assert [found.tasks[0].started, found.tasks[0].ended] == [int(time) for time in truth]
    assert found.tasks[0].queued and found.steps[0].started >= found.tasks[0].started


async def test_each_task_of_a_renamed_array_is_found_under_the_name_that_slurm_gave_its_log(lab, cluster):
    job = lab.submit("--array=0-1%1", "-J", "first", "-o", "%x-%a.out", "--wrap", "sleep 600")
    ledger = ledger_for(cluster, job)
    first = await polled(ledger, lambda job: job.state == "RUNNING")
    until(lambda: time.time() > first.tasks[0].started + 1)  # Slurm's times tell no closer starts apart
    lab.run("scontrol", "update", f"JobId={job}", "JobName=second", "ArrayTaskThrottle=2")

    renamed = await polled(ledger, lambda job: job.tally == {Phase.RUNNING: 2})

    later = "second-1.out" if lab.has("name_at_start") else "first-1.out"
    assert [task.stdout for task in renamed.tasks] == [f"{lab.work}/first-0.out", f"{lab.work}/{later}"]
    until((lab.work / later).exists)
    afresh = await polled(ledger_for(cluster, job), lambda job: job.tally == {Phase.RUNNING: 2})
    assert [task.stdout for task in afresh.tasks] == [task.stdout for task in renamed.tasks]
