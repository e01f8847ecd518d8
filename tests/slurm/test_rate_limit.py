"""A site that allows a user 30 requests, and then 2 a second."""

from tests.waiting import until


def test_a_list_of_many_tasks_spends_few_requests(strict_lab):
    lab = strict_lab
    lab.needs("rate_limit")
    log = lab.dir / "log/slurmctld.log"
    job = lab.submit("--array=1-40", "--wrap", "sleep 600")
    lab.wait_for(job, "RUNNING")
    until(lambda: len(list(lab.work.glob("*.out"))) == 40)
    for verb in ("stop", "start"):  # which forgets the requests that this test and earlier ones have made
        lab.control(verb, "slurmctld")
    before = log.read_text().count("rate limit exceeded")

    [listed] = lab.json("jobs", job, "--fresh")["jobs"]

    assert [task["state"] for task in listed["tasks"]] == ["RUNNING"] * 40
    assert log.read_text().count("rate limit exceeded") == before
