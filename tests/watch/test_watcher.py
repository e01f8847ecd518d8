"""The watcher in this process, on the real cluster, through faults that take a hand inside it or on the site."""

import asyncio
import re

from svigil.backend.actions.intents import Requeue
from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.link import Link, LocalTransport
from svigil.backend.logs import scanner
from svigil.backend.model.ids import JobRef
from svigil.backend.watch import status
from svigil.backend.watch.report import Exit
from svigil.backend.watch.watcher import Request, Watcher
from tests.actions.scenes import done, ended, flag, script
from tests.waiting import eventually

OOM = "torch.OutOfMemoryError: CUDA out of memory."
# No filesystem here can hang, so this probe's `stat` of a log does, for as long as the file `hung` exists.
HANGING_PROBE = """
import os, sys, time
stat = os.stat
def hanging(path, **options):
    while ".out" in str(path) and os.access("hung", os.F_OK):
        time.sleep(0.1)
    return stat(path, **options)
os.stat = hanging
exec(sys.argv[-1])
"""


async def watch(cluster, job, say=print):
    watcher = Watcher(cluster, Request(refs=(JobRef.parse(job),), label=job, interval=1, check_in=0), say)
    report = await asyncio.wait_for(watcher.wait(), 120)
    watcher.commit()
    return report


def lines(report):
    return [line for event in report.events for task in event.tasks for line in task.lines]


def ended_job(lab, script):
    job = lab.submit("--wrap", script)
    lab.wait_for(job, "COMPLETED", "FAILED")
    return job


def restart_controller_without_its_jobs(lab, configuration):
    lab.control("stop", "slurmctld")
    (lab.dir / "etc/slurm.conf").write_text(configuration)
    for path in lab.dir.glob("state/job_state*"):
        path.unlink()
    lab.control("up")


def with_first_id(lab, configuration, job):
    return re.sub(r"FirstJobId=\d+", lab.first_job_id(job), configuration)


async def test_while_a_log_hangs_its_failure_is_told_and_the_end_waits_for_its_lines(lab, monkeypatch):
    monkeypatch.setattr(scanner, "PATIENCE", 1)
    monkeypatch.setattr(scanner, "SHUN_FOR", 1)
    job, hung, said = ended_job(lab, f"echo {OOM}; exit 1"), lab.write("hung", ""), []
    probe = lab.as_user("/usr/bin/python3", lab.write("probe.py", HANGING_PROBE))
    cluster = Cluster(Link(LocalTransport(probe)), Config(), Profile())
    try:
        failure = await watch(cluster, job)
        watching = asyncio.create_task(watch(cluster, job, said.append))
        await eventually(lambda: any(scanner.HUNG in notice for notice in said))
        hung.unlink()
        errors = await watching
    finally:
        await cluster.close()

    assert (failure.exit_code, lines(failure)) == (Exit.FAILED, [])
    assert (errors.exit_code, lines(errors)) == (Exit.ERRORS, [OOM])


async def test_the_failure_of_a_job_with_a_reused_id_is_news(lab, cluster):
    job = ended_job(lab, f"echo {OOM}; exit 1")
    older = await watch(cluster, job)
    restart_controller_without_its_jobs(lab, with_first_id(lab, (lab.dir / "etc/slurm.conf").read_text(), job))
    assert lab.submit("--wrap", "exit 3") == job
    lab.wait_for(job, "FAILED")

    newer = await watch(cluster, job)

    assert lines(older) == [OOM] and lines(newer) == []
    assert [(task.exit_code, task.requeued) for event in newer.events for task in event.tasks] == [(3, False)]


async def test_without_accounting_a_job_is_followed_to_its_end(lab, cluster):
    usual = (lab.dir / "etc/slurm.conf").read_text()
    lab.run("scancel", last := lab.submit("--hold", "--wrap", "true"))
    job = int(last) + 1
    restart_controller_without_its_jobs(lab, re.sub(r"(?m)^Accounting.*\n", "", with_first_id(lab, usual, job)))
    try:
        assert lab.submit("--wrap", f"echo {OOM}; exit 1") == str(job)
        lab.wait_for(job, "FAILED")
        failure, end = await watch(cluster, str(job)), await watch(cluster, str(job))
    finally:
        restart_controller_without_its_jobs(lab, with_first_id(lab, usual, job + 1))

    assert (failure.exit_code, lines(failure)) == (Exit.FAILED, [OOM])
    assert (end.exit_code, end.summary.failed) == (Exit.FINISHED, 1) and "Accounting is off" in end.notices[0]


async def test_the_stored_count_of_what_needs_you_leaves_out_a_task_that_was_rerun(lab, cluster):
    flag(lab, "bad")
    job = lab.submit("--no-requeue", script(lab))
    ended(lab, job)
    assert (await watch(cluster, job)).exit_code is Exit.FAILED
    assert status.load()[0]["needs_you"] == 1

    await done(cluster, Requeue(line="job.sh"), job)
    await watch(cluster, job)

    assert status.load()[0]["needs_you"] == 0
