import pytest
from click.testing import CliRunner

from svigil.backend.config import config_dir
from svigil.backend.errors import LinkError
from svigil.backend.local_store import local_state_dir
from svigil.backend.watch import status
from svigil.tui.cli import main
from tests.watch.builders import array, snapshot, task

JOB = array(task(0), task(1), task(2, "FAILED"))


def shown(host=None):
    return CliRunner().invoke(main, [*(["--host", host] if host else []), "status"]).output.strip()


def test_the_line_has_the_age_of_the_poll_and_tells_of_an_outage():
    status.store(snapshot(JOB, at=5000, polled_at=1400, outage=LinkError("away")), "big#[red]\x1b")

    assert shown() == r"big##[red]\x1b: 2 running, 1 failed (1h ago, no answer since)"


def test_without_a_host_it_is_about_the_cluster_that_was_polled_last():
    status.store(snapshot(at=5000, polled_at=4400), "new")
    status.store(snapshot(JOB, at=5000, polled_at=1400), "old")

    assert (shown(), shown("old")) == ("new: no jobs (10m ago)", "old: 2 running, 1 failed (1h ago)")


def test_a_cluster_is_found_as_the_default_and_by_its_alias_as_for_any_command():
    config_dir().mkdir(parents=True)
    (config_dir() / "config.toml").write_text('default_cluster = "uni"\n[clusters.uni]\nhost = "hpc"\n')
    status.store(snapshot(JOB, at=5000, polled_at=1400), "uni")
    status.store(snapshot(), "other")

    assert shown() == shown("hpc") == "uni: 2 running, 1 failed (1h ago)"
    assert shown("unseen") == "svigil: no snapshot yet"


def test_jobs_that_have_all_ended_quietly_are_not_called_none():
    summary = status.summary_of(snapshot(array(task(0, "CANCELLED"))))

    assert status.words(summary | {"needs_you": 1}) == "1 cancelled, 1 needs you"


def test_a_watchers_line_replaces_the_monitors_only_once_that_is_old():
    for age, expected in ((0, None), (600, "7")):
        status.store(snapshot(JOB, at=5000, polled_at=5000 - age), None)
        status.store(snapshot(JOB), None, only_job="7")
        assert status.load()[0]["job"] == expected


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format": 1}', b'{"format": 2}'])
def test_a_corrupt_file_counts_as_none(damage):
    status.store(snapshot(JOB), None)
    [path] = (local_state_dir() / "status").iterdir()
    path.write_bytes(damage)

    assert shown() == "svigil: no snapshot yet"
