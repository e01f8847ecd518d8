import time

import pytest

from svigil.backend.config import local_state_dir
from svigil.backend.errors import LinkError
from svigil.backend.watch import status
from tests.watch.builders import array, snapshot, task

JOB = array(task(0), task(1), task(2, "FAILED"))


def shown(label=None):
    return status.line(status.load(label), time.time())


def test_the_line_has_the_age_of_the_poll_and_tells_of_an_outage():
    status.store(snapshot(JOB, at=5000, polled_at=1400, outage=LinkError("away")), "big#[red]\x1b")

    assert shown() == r"big##[red]\x1b: 2 running, 1 failed (1h ago, no answer since)"


def test_without_a_host_it_is_about_the_cluster_that_was_polled_last():
    status.store(snapshot(at=5000, polled_at=4400), "new")
    status.store(snapshot(JOB, at=5000, polled_at=1400), "old")

    assert (shown(), shown("old")) == ("new: no jobs (10m ago)", "old: 2 running, 1 failed (1h ago)")


def test_a_watchers_line_replaces_the_monitors_only_once_that_is_old():
    for age, expected in ((0, None), (600, "7")):
        status.store(snapshot(JOB, at=5000, polled_at=5000 - age), None)
        status.store(snapshot(JOB), None, only_job="7")
        assert status.load(None)["job"] == expected


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format": 1}', b'{"format": 2}'])
def test_a_corrupt_file_counts_as_none(damage):
    status.store(snapshot(JOB), None)
    [path] = (local_state_dir() / "status").iterdir()
    path.write_bytes(damage)

    assert shown() == "svigil: no snapshot yet"
