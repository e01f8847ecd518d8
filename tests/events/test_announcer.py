import pytest

from svigil.backend.errors import SlurmError
from svigil.backend.events.announcer import Announcer
from svigil.backend.model.findings import Concern
from tests.watch.builders import array, errors, snapshot, task


@pytest.fixture
def announcer():
    return Announcer(300)


def heard(announcer, job, times, **fields):
    events = [event for at in times for event in announcer.consider(snapshot(job, at=at, **fields))]
    return [(event.kind, event.subject) for event in events]


def sweep(failed, size=41):
    return array(*(task(index, "FAILED" if index < failed else "RUNNING") for index in range(size)))


def test_forty_tasks_failing_alike_make_one_announcement(announcer):
    assert heard(announcer, sweep(0), [1050]) + heard(announcer, sweep(10), [1101]) == []

    assert heard(announcer, sweep(40), range(1102, 1500)) == [("failed", "sweep 7_[0-39]")]


def test_stragglers_are_told_as_one_after_the_quiet_time(announcer):
    heard(announcer, sweep(0), [1050])
    assert heard(announcer, sweep(1), range(1101, 1110)) == [("failed", "sweep 7_0")]

    assert heard(announcer, sweep(5), range(1110, 1200)) + heard(announcer, sweep(9), range(1200, 1400)) == []
    assert heard(announcer, sweep(9), range(1400, 1500)) == [("failed", "sweep 7_[1-8]")]


def test_what_happened_before_the_start_is_not_announced_but_what_follows_is(announcer):
    stalled = Concern(key="", kind="stalled", title="Silent", subject="", note="", task_ids=("7_40",))
    old = {"readings": {"7_40": errors(40, "old")}, "concerns": (stalled,)}

    assert heard(announcer, sweep(40), range(1200, 1205)) + heard(announcer, sweep(40), range(1205, 1260), **old) == []
    assert heard(announcer, sweep(40), range(1260, 1270), readings={"7_40": errors(40, "old", "new")}) == [
        ("errors", "sweep 7_40")
    ]


def test_an_error_line_waits_for_the_poll_that_may_show_its_task_dead(announcer):
    heard(announcer, sweep(0), [1000])
    dying = {"readings": {"7_0": errors(0, "boom")}}

    assert heard(announcer, sweep(0), range(1100, 1115), polled_at=1099, **dying) == []
    assert heard(announcer, sweep(1), range(1115, 1130), **dying) == [("failed", "sweep 7_0")]


def test_a_stall_is_announced_once(announcer):
    heard(announcer, sweep(0), [1050])
    stalled = Concern(key="", kind="stalled", title="Silent", subject="", note="", task_ids=("7_3", "7_4"))

    assert heard(announcer, sweep(0), range(1100, 1500), concerns=(stalled,)) == [("warning", "sweep 7_[3,4]")]


def test_finished_waits_for_the_end_of_an_outage_and_for_accounting():
    announcer, done = Announcer(300), array(task(0, "COMPLETED"))
    heard(announcer, sweep(0, 1), [1050])

    assert heard(announcer, done, range(1100, 1110), settled=False) == []
    assert heard(announcer, done, range(1110, 1120), outage=SlurmError("down")) == []
    assert heard(announcer, done, range(1120, 2500)) == [("finished", "sweep 7")]


def test_a_failure_during_a_laptops_sleep_is_announced_on_waking(announcer):
    heard(announcer, sweep(0), [1050, 90_000])

    assert heard(announcer, sweep(1), range(90_001, 90_010)) == [("failed", "sweep 7_0")]
