from pathlib import Path

from svigil.backend.history.attempts import history
from svigil.backend.model.findings import Cause
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.probe.logs import archive
from svigil.backend.watch.attempt_archive import AttemptArchive
from tests.actions.scenes import ended, flag, unflag


async def test_plain_scontrol_loses_neither_the_log_nor_the_cause(lab, cluster):
    flag(lab, "bad")
    job = lab.submit("--wrap=[ ! -e bad ] && echo fine || python3 -c 'import nonesuch'")
    ended(lab, job)
    monitor, attempts = Monitor(cluster, Scope.only([JobRef(job)])), AttemptArchive(cluster)
    await attempts.after_poll(await monitor.poll(0))
    unflag(lab, "bad")

    lab.run("scontrol", "requeue", job)
    assert await attempts.after_poll(await monitor.poll(0)) == []
    lab.run("scontrol", "update", f"JobId={job}", "StartTime=now+2")
    ended(lab, job)

    [(found, [task])] = await cluster.find([JobRef(job)])
    (first, then, _), (second, now, _) = await history(cluster, found, task)
    assert (first.state, first.cause, second.state) == ("FAILED", Cause.MISSING_MODULE, "COMPLETED")
    assert "nonesuch" in Path(then.stdout).read_text() and Path(now.stdout).read_text() == "fine\n"


def places(folder, text):
    (folder / "a.out").write_text(text)
    return [str(folder / name) for name in ("a.out", "a.out.attempt1", "state/a.out")]


def test_a_log_that_the_next_attempt_has_written_to_is_not_taken_for_the_old_one(tmp_path):
    log = places(tmp_path, "new")

    assert archive.keep_unchanged([log], since=Path(log[0]).stat().st_mtime - 1) == []

    assert archive.first_present([log[1:]]) == [None]


def test_a_different_file_in_the_way_is_set_aside_and_an_earlier_copy_is_replaced(tmp_path):
    archive.keep([places(tmp_path, "one")], [])
    archive.keep([places(tmp_path, "one two")], [])
    archive.keep([places(tmp_path, "other")], [])

    assert sorted(path.read_text() for path in tmp_path.glob("a.out.*")) == ["one two", "other"]


def test_a_large_log_is_moved_only_if_nothing_else_writes_to_it(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "LARGE", 2)
    log = places(tmp_path, "large")

    archive.keep([log], [])
    assert Path(log[0]).exists()
    archive.keep([log], log[:1])

    assert not Path(log[0]).exists() and Path(log[1]).read_text() == "large"


def test_a_log_whose_folder_takes_no_copy_is_kept_in_the_state_folder(tmp_path):
    path, _, elsewhere = places(tmp_path, "text")

    assert archive.keep([(path, "/nonexistent/a.out", elsewhere)], [path]) == []

    assert Path(elsewhere).read_text() == Path(path).read_text() == "text"
