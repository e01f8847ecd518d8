"""A command asks accounting only for what it needs, since each query takes long and loads the site's database."""

import pytest

from svigil.backend.actions.intents import Requeue
from svigil.backend.model.ids import JobRef
from svigil.backend.waiting.explanation import explain
from svigil.tui.cli.acting import act
from tests.actions.scenes import ended
from tests.waiting import until


@pytest.fixture
def histories(cluster, monkeypatch):
    """The queries for jobs' records that have been made so far."""
    asked, run = [], cluster.link.run

    def noting(argv, *rest, **options):
        asked.extend([argv] if argv[0] == "sacct" and "--parsable" in argv else [])
        return run(argv, *rest, **options)

    monkeypatch.setattr(cluster.link, "run", noting)
    return asked


async def test_a_waiting_job_is_explained_without_accounting(lab, cluster, histories):
    job = lab.submit("--hold", "--wrap", "true")

    assert (await explain(cluster, JobRef(job))).reason == "JobHeldUser"
    assert histories == []


async def test_a_plan_for_a_rerun_reads_the_jobs_record_once(lab, cluster, histories):
    lab.needs("submit_line")
    job = lab.submit("--wrap", "false")
    ended(lab, job)
    until(lambda: "--wrap" in lab.run("sacct", "-nXP", "-j", job, "-o", "SubmitLine"))
    report = {}

    assert await act(cluster, [JobRef(job)], Requeue(), dry_run=True, yes=False, report=report)

    assert report["plan"]["tasks"] == [job]
    assert sum(f"--jobs={job}" in argv for argv in histories) == 1
