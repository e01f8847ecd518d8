"""The ledger against a simulated Slurm: long gaps, a lagging database, reused ids and size."""

from functools import partial
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase
from svigil.backend.model.scope import Scope
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue import join, row_cache, sacct, squeue
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.values import SEPARATOR
from tests.slurm.queue.simulated import SimulatedSlurm, churn, finish

WEEK = 7 * 86400


@pytest.fixture
def slurm():
    return SimulatedSlurm()


def ledger_of(slurm, *names):
    return Ledger(Slurm(slurm), Scope.only(map(JobRef.parse, names)) if names else Scope.recent(WEEK))


async def states(ledger):
    return {task.id: task.state for job in (await ledger.poll(0)).jobs for task in job.tasks}


@pytest.mark.parametrize("seed", range(120))
async def test_whatever_happens_no_end_is_invented_and_the_truth_arrives(slurm, seed):
    random, ledger = Random(seed), ledger_of(slurm, *["7"] * (seed % 2))
    slurm.submit("7", 8)
    for _ in range(80):
        churn(slurm, random, "7", 8)
        if random.random() < 0.3:
            for job in (await ledger.poll(random.choice([0, 15]))).jobs:
                indices = [index for task in job.tasks for index in task.indices]
                assert len(indices) == len(set(indices)) == job.size
                for task in job.tasks:
                    if task.ended and task.started:
                        assert (task.id, task.submitted, task.state) in slurm.ends
                    elif task.ended:
                        assert all(f"7_{i}" not in slurm.runs and i not in slurm.waiting["7"][1] for i in task.indices)
    finish(slurm, "7")

    for _ in range(8):
        seen = await states(ledger)
        slurm.wait(60)

    assert {task: seen[task] for task in slurm.runs} == {task: run.state for task, run in slurm.runs.items()}
    assert len(ledger.queue.jobs[0].attempts) == sum(run.restarts for run in slurm.runs.values())


async def test_a_task_that_began_in_the_second_of_the_poll_has_its_steps(slurm):
    slurm.submit("7", 2)
    slurm.start("7_0", pause=0)
    slurm.start_step("7_0.0")
    slurm.wait(0)  # a newer Slurm's accounting does not lag

    [job] = (await ledger_of(slurm, "7").poll(0)).jobs

    assert [step.id for step in job.steps] == ["7_0.0"]


@pytest.mark.parametrize("watching", [True, False], ids=["while watching", "before the start"])
@pytest.mark.parametrize("forgotten", [True, False], ids=["forgotten", "queued"])
async def test_a_reused_id_shows_nothing_of_the_older_job(slurm, watching, forgotten):
    ledger = ledger_of(slurm, "7")
    slurm.submit("7", 3)
    for index in range(3):
        slurm.start(f"7_{index}")
        slurm.end(f"7_{index}", "FAILED")
    if watching:
        assert set((await states(ledger)).values()) == {"FAILED"}
    slurm.wait(5000)
    born = slurm.time
    slurm.submit("7")
    slurm.start("7")
    slurm.end("7", "COMPLETED", pause=1000 if forgotten else 1)

    assert await states(ledger) == {"7": "COMPLETED"}
    assert (ledger.queue.jobs[0].attempts, ledger.queue.jobs[0].submitted) == ((), born)


async def test_a_requeue_after_a_long_run_is_no_reused_id(slurm):
    slurm.submit("7")
    slurm.start("7", pause=90_000)
    slurm.requeue("7")
    slurm.start("7")
    slurm.end("7", "COMPLETED", pause=1000)

    [job] = (await ledger_of(slurm, "7").poll(0)).jobs

    assert (job.state, [attempt.state for attempt in job.attempts]) == ("COMPLETED", ["REQUEUED"])


async def test_accounting_that_lags_does_not_bring_an_ended_job_back(slurm):
    ledger = ledger_of(slurm)
    slurm.submit("7")
    slurm.start("7")
    slurm.lagging = True
    slurm.end("7", "FAILED")
    assert await states(ledger) == {"7": "FAILED"}
    slurm.wait(400)

    assert await states(ledger) == {"7": "FAILED"}
    assert not ledger.queue.is_settled(ledger.queue.jobs[0])
    slurm.lagging = False
    slurm.wait(1)
    await ledger.poll(0)
    assert ledger.queue.is_settled(ledger.queue.jobs[0])


async def test_a_task_that_vanished_unseen_is_not_waited_for_once_accounting_has_a_later_end(slurm):
    ledger = ledger_of(slurm)
    slurm.submit("7", 3)
    slurm.start("7_0")
    await ledger.poll(0)
    slurm.cancel_waiting("7", 1)
    slurm.cancel_waiting("7", 2)
    slurm.wait(400)
    assert await states(ledger) == {"7_0": "RUNNING", "7_[1,2]": "UNKNOWN"}
    assert not ledger.queue.is_settled(ledger.queue.jobs[0])
    slurm.wait(1)
    slurm.end("7_0", "COMPLETED")

    queue = await ledger.poll(0)
    assert queue.is_settled(queue.jobs[0])


async def test_accounting_that_is_ahead_of_the_shared_poll_invents_no_attempt(slurm):
    ledger = ledger_of(slurm)
    slurm.submit("7", 3)
    await ledger.poll(60)
    slurm.wait(1)
    slurm.start("7_0")
    slurm.end("7_0", "FAILED")

    [job] = (await ledger.poll_accounting(0)).jobs

    assert (job.tally, job.attempts) == ({Phase.PENDING: 3}, ())
    assert await states(ledger) == {"7_0": "FAILED", "7_[1,2]": "PENDING"}


async def test_without_accounting_what_left_the_queue_unseen_is_unknown():
    slurm = SimulatedSlurm(accounting=False)
    ledger = ledger_of(slurm)
    slurm.submit("7", 5)
    slurm.start("7_0")
    await ledger.poll(0)
    slurm.end("7_0", "COMPLETED")
    slurm.start("7_1")
    slurm.end("7_1", "COMPLETED", pause=400)

    assert await states(ledger) == {"7_0": "UNKNOWN", "7_1": "UNKNOWN", "7_[2-4]": "PENDING"}
    assert "Accounting is off" in str(ledger.queue.accounting_outage)
    assert "sacct" not in slurm.asked


async def test_a_queue_that_only_waits_costs_accounting_nothing(slurm):
    ledger = ledger_of(slurm)
    slurm.submit("7", 5)
    for _ in range(5):
        await ledger.poll(60)
        slurm.wait(61)
    slurm.asked.clear()

    await ledger.poll(60)

    assert slurm.asked == ["squeue"]


async def test_a_poll_of_a_large_array_redoes_only_what_changed(slurm, monkeypatch):
    ledger = ledger_of(slurm)
    slurm.submit("6")
    slurm.submit("7", 3000)
    for index in range(2900):
        slurm.start(f"7_{index}", pause=0)
        slurm.end(f"7_{index}", "COMPLETED", pause=0)
    slurm.wait(100)
    for _ in range(2):
        before = (await ledger.poll(0)).jobs
        slurm.wait(1)
    assert ledger.queue.jobs is (await ledger.poll(0)).jobs
    work = []

    def counted(function, *arguments, **named):
        work.append(function)
        return function(*arguments, **named)

    for module, name in ((join, "with_logs"), (squeue, "parse"), (sacct, "parse")):
        monkeypatch.setattr(module, name, partial(counted, getattr(module, name)))
    slurm.start("7_2900")

    after = (await ledger.poll(0)).jobs

    assert after[0] is before[0]
    assert all(old is new for old, new in zip(before[1].tasks[:2900], after[1].tasks, strict=False))
    assert after[1].tally == {Phase.COMPLETED: 2900, Phase.RUNNING: 1, Phase.PENDING: 99}
    assert len(work) < 10


async def test_more_tasks_than_the_limit_are_refused(slurm):
    slurm.submit("7", row_cache.MOST_TASKS + 1)

    queue = await ledger_of(slurm).poll(0)

    assert queue.jobs == () and "200,001 tasks (the limit is 200,000)" in str(queue.outage)


async def test_a_history_over_the_limit_is_refused_and_not_asked_for_again(slurm, monkeypatch):
    monkeypatch.setattr(row_cache, "MOST_ROWS", 2)
    ledger = ledger_of(slurm)
    for job in "123":
        slurm.submit(job)
        slurm.start(job)
        slurm.end(job, "COMPLETED", pause=400)

    assert "--since" in str((await ledger.poll(0)).accounting_outage)
    slurm.asked.clear()
    assert (await ledger.poll(0)).accounting_outage and slurm.asked == ["squeue"]


@given(st.lists(st.lists(st.text("a|\n\x1f"), min_size=2, max_size=2)))
def test_records_are_split_whole_whatever_their_fields_hold(records):
    lines = [SEPARATOR.join([str(number), *fields, "\n"]) for number, fields in enumerate(records)]
    seen = []

    row_cache.RowCache().parse("".join(lines), 3, lambda line: seen.append(line) or [])

    assert seen == lines
