"""With the real store, in this test's own state folder."""

import time

import pytest

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.forecast.estimates import Estimates
from svigil.backend.forecast.expectations import Expectation
from svigil.backend.model.progress import Estimate, Forecast, Pauses, Prior
from svigil.backend.model.reading import Reading
from svigil.backend.slurm.batch.submissions import SUBMISSIONS, Submission
from svigil.backend.store import Store
from tests.forecast.synthetic import START, job, task, trace
from tests.waiting import until


@pytest.fixture
def here(link):
    async def name():
        return "here"

    cluster = Cluster(link, Config(), Profile())
    cluster.store = Store(link, name)
    return cluster


def going_at(rate, unit="step", settled=True):
    return Reading(trace=trace([(1, 1)], unit=unit), forecast=Forecast(rate=rate, settled=settled))


def sweep(id="7", state="RUNNING", **fields):
    return job(*(task(f"{id}_{index}", state, **fields) for index in range(3)))


def rates(of, *each):
    return {member.id: going_at(rate) for member, rate in zip(of.tasks, each, strict=True)}


async def estimate(cluster, of, readings):
    """What a newly started svigil expects of the job's first task."""
    estimates = Estimates(cluster)
    await estimates.refresh([of], readings)
    return estimates.for_task(of, of.tasks[0])


async def test_each_source_gives_way_to_a_better_one(here):
    now, seen = sweep(), []

    async def look(of=now):
        found = await estimate(here, of, rates(now, 1, 2, 9))
        seen.append((found.rate, found.source))

    await look()
    earlier = sweep("3", "COMPLETED", submitted=START - 999)
    await estimate(here, earlier, rates(earlier, 3, 3, 4))
    await look()
    submission = Submission(script="", name="train", directory="/", estimate=Estimate(rate=4, source="measured"))
    await SUBMISSIONS.write(here.store, [(now, submission)])
    await look()
    await look(commented := sweep(comment="svigil rate=5"))
    await Estimates(here).expect(now, now.id, Expectation(rate=6))
    await look(commented)
    assert seen == [
        (2, "siblings' median"),
        (3, "earlier run 3"),
        (4, "measured"),
        (5, "the job's comment"),
        (6, "your estimate"),
    ]


async def test_a_total_alone_leaves_the_rate_to_the_next_source(here):
    now = sweep(comment="svigil total=50k")
    assert await estimate(here, now, rates(now, 1, 2, 9)) == Estimate(
        rate=2, total=50_000, source="siblings' median", firm=True
    )


async def test_the_prior_is_a_finished_siblings_or_else_an_earlier_runs(here):
    def paused(overhead):
        return Reading(trace=trace([(1, 1)]), forecast=Forecast(rate=2, settled=True, pauses=Pauses(overhead, 500)))

    await estimate(here, job(task("3", "COMPLETED", submitted=START - 999)), {"3": paused(0.2)})
    now = job(task("7_0"), task("7_1", "COMPLETED"))
    alone = await estimate(here, now, {"7_0": going_at(1)})
    assert alone.prior == Prior(2, Pauses(0.2, 500), "earlier run 3")
    beside = await estimate(here, now, {"7_0": going_at(1), "7_1": paused(0.5)})
    assert beside.prior == Prior(2, Pauses(0.5, 500), "1 finished sibling")


async def test_siblings_that_are_still_starting_set_no_standard(here):
    now = sweep()
    assert await estimate(here, now, rates(now, 1, 2, 9) | {"7_2": going_at(0.01, settled=False)}) is None


@pytest.mark.parametrize(
    ("then", "now"),
    [({"name": "other"}, {}), ({"gpus": 8}, {}), ({"state": "FAILED"}, {}), ({"name": "wrap"}, {"name": "wrap"})],
)
async def test_only_a_comparable_run_counts_as_an_earlier_one(here, then, now):
    earlier = job(task("3", **{"state": "COMPLETED", "submitted": START - 999, **then}))
    await estimate(here, earlier, rates(earlier, 3))
    assert await estimate(here, job(task(**now)), {"7": going_at(1)}) is None


async def test_a_finished_run_is_not_its_own_estimate(here):
    done = job(task("3", "COMPLETED"))
    assert [await estimate(here, done, rates(done, 3)) for _ in range(2)] == [None, None]


async def test_one_task_can_be_given_its_own_estimate_and_lose_it_again(here):
    now, estimates = sweep(), Estimates(here)
    await estimates.expect(now, "7", Expectation(rate=1))
    await estimates.expect(now, "7_1", Expectation(rate=2))
    assert [estimates.for_task(now, each).rate for each in now.tasks] == [1, 2, 1]
    await estimates.expect(now, "7_1", None)
    assert [estimates.for_task(now, each).rate for each in now.tasks] == [1, 1, 1]


async def test_a_job_that_reuses_an_id_inherits_nothing(here):
    await Estimates(here).expect(sweep(), "7", Expectation(rate=1))
    assert await estimate(here, sweep(submitted=time.time()), {}) is None


async def test_a_comment_that_cannot_be_read_is_pointed_out(here):
    estimates = Estimates(here)
    await estimates.refresh([sweep(comment="svigil rate=1,4")], {})
    assert estimates.notices == (
        "The comment of job 7 gives no estimate: '1,4' is not a rate. Write it like 1.4, 84/min or 2.5s/step.",
    )


async def test_a_state_folder_that_cannot_be_used_costs_only_what_lies_in_it(here, link):
    with open((await link.host()).state_home, "w"):
        now = sweep()
    assert (await estimate(here, now, rates(now, 1, 2, 9))).rate == 2


async def test_nothing_is_asked_of_the_host_while_nothing_changes(here, link, monkeypatch):
    jobs, estimates = [sweep("3", "COMPLETED"), sweep()], Estimates(here)
    readings = rates(jobs[0], 1, 1, 1) | rates(jobs[1], 1, 2, 3)
    monkeypatch.setattr("svigil.backend.forecast.estimates.REREAD", 1e6)
    await estimates.refresh(jobs, readings)
    monkeypatch.setattr(link, "call", lambda function, *_, **__: pytest.fail(f"called {function}"))
    await estimates.refresh(list(jobs), readings)
    assert estimates.for_task(jobs[1], jobs[1].tasks[0]).source == "earlier run 3"


def test_a_job_from_plain_sbatch_is_held_against_the_measurement_of_its_command(lab):
    lab.write("train.sh", "#!/bin/sh\necho '30/400 [00:30<06:10,  1.00it/s]'\nsleep 600\n")
    rows = 'commit_id,settings,hardware,throughput\nunversioned,./train.sh --small,"workq, 1 CPU",1.4 steps/s\n'
    lab.configure(f'[estimate]\ncache = "{lab.write("cache.csv", rows)}"\n')
    ids = [lab.submit("--wrap", f"./train.sh {size}") for size in ("--small", "--large")]

    def forecasts():
        found = [each["tasks"][0]["forecast"] for each in lab.json("jobs", *ids)["jobs"]]
        return all(found) and found

    for id in ids:
        lab.wait_for(id, "RUNNING")
    assert [each["estimate"] for each in until(forecasts, every=1)] == [
        {"rate": 1.4, "source": "measured earlier"},
        None,
    ]
