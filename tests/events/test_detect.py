from random import Random

import pytest

from svigil.backend.events.detect import take_events
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.ledger import Ledger
from tests.slurm.queue.simulated import SimulatedSlurm, churn, finish
from tests.watch.builders import array, errors, snapshot, step, task


@pytest.mark.parametrize("seed", range(100))
async def test_through_outages_and_restarts_each_failure_is_told_exactly_once(seed):
    random, slurm, marks, told = Random(seed), SimulatedSlurm(), {}, []
    slurm.submit("7", 8)
    ledger = None
    for turn in range(90):
        if turn < 80:
            churn(slurm, random, "7", 8)
        else:
            finish(slurm, "7")
            slurm.wait(60)
        if not ledger or random.random() < 0.1:
            ledger = Ledger(Slurm(slurm), Scope.only([JobRef.parse("7")]))
        if turn >= 80 or random.random() < 0.3:
            now = Snapshot(cluster="", taken_at=slurm.time, queue=await ledger.poll(15))
            told += [task for job in now.jobs for event in take_events(now, job, marks) for task in event.tasks]

    ran = [(task.id, task.state) for task in told if task.id in slurm.runs]
    assert sorted(ran) == sorted((task, state) for task, _, state in slurm.ends if state != "COMPLETED")
    others = [index for task in told if task.id not in slurm.runs for index in JobRef.parse(task.id).spans[0]]
    assert len(others) == len(set(others)) and not any(f"7_{index}" in slurm.runs for index in others)


def events(job, marks, **readings):
    found = take_events(snapshot(job, readings={f"7{key}": value for key, value in readings.items()}), job, marks)
    return [(event.kind, event.subject, [line for task in event.tasks for line in task.lines]) for event in found]


def test_a_failure_takes_its_error_lines_with_it_even_those_already_told():
    marks = {}

    assert events(array(task(0)), marks, _0=errors(0, "a")) == [("errors", "sweep 7_0", ["a"])]
    assert events(array(task(0, "FAILED")), marks, _0=errors(0, "a", "b")) == [("failed", "sweep 7_0", ["a", "b"])]
    assert events(array(task(0, "FAILED")), marks, _0=errors(0, "a", "b")) == []


def test_the_same_line_in_a_new_attempt_is_new():
    marks = {}
    events(array(task(0)), marks, _0=errors(0, "a"))

    assert events(array(task(0, submitted=2000)), marks, _0=errors(0, "a")) == [("errors", "sweep 7_0", ["a"])]


def test_a_step_that_goes_down_with_its_task_is_no_event_of_its_own():
    ended, going_on = task(0, "CANCELLED"), task(1)
    job = array(ended, going_on, steps=(step(ended, "CANCELLED"), step(going_on, "FAILED")))

    assert events(job, {}) == [("cancelled", "sweep 7_0", []), ("failed", "sweep 7_1.0 (run)", [])]


def test_sruns_word_of_a_failed_step_is_no_second_event():
    job, marks = array(task(0), steps=(step(task(0), "FAILED"),)), {}
    events(job, marks)

    assert events(job, marks, _0=errors(0, "srun: error: node1: task 0: Exited with exit code 1")) == []


def test_a_range_that_grows_tells_only_its_new_indices():
    marks, cancelled = {}, task(0, "CANCELLED", started=None)
    events(array(cancelled.narrowed([1, 2])), marks)

    assert events(array(cancelled.narrowed([1, 2, 3, 4])), marks) == [("cancelled", "sweep 7_[3,4]", [])]
