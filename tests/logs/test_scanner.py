"""Log and Scanner, with the real probe."""

import os
import random
import sys

import pytest

from svigil.backend.config.logs import LogSettings
from svigil.backend.link import Link, LocalTransport
from svigil.backend.logs import scanner as scanning
from svigil.backend.logs.log import Log, sought
from svigil.backend.logs.scanner import HUNG, Scanner, Visit
from svigil.backend.probe.logs import words
from tests.logs.samples import OOM, bar, bars, lines, traceback
from tests.monitor.queues import append, write
from tests.probe.runtime.test_server import oldest_python

STEP = "step 1200/50000 | loss 2.3141 | lr 3.0e-04 | grad_norm 0.87 | tokens/s 41200\n"


class Follower:
    def __init__(self, link, *paths, **settings):
        self.scanner = Scanner(link, LogSettings(**settings))
        self.logs = [Log(str(path), LogSettings(**settings)) for path in paths]
        self.log = self.logs[0]

    async def errors(self, *, search=True):
        await self.scanner.read([Visit(log, 24 << 10, False) for log in self.logs])
        while search and self.log.backlog:
            await self.scanner.search(self.log)
        return [finding.line for finding in self.log.marks.findings]

    @property
    def done(self):
        return self.log.progress.trace.latest.done


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.out"


async def test_a_growing_log_gives_each_error_once(link, path):
    follower = Follower(link, write(path, "ERROR: one\nERR"))
    assert await follower.errors() == ["ERROR: one"]
    append(path, "OR: tw")
    await follower.errors()
    append(path, "o\n")
    assert await follower.errors() == ["ERROR: one", "ERROR: two"]
    assert await follower.errors() == ["ERROR: one", "ERROR: two"]
    assert follower.log.marks.count == 2


async def test_a_traceback_that_arrives_in_two_pieces_is_one_finding(link, path):
    follower = Follower(link, write(path, traceback(OOM).removesuffix(OOM + "\n")))
    await follower.errors()
    append(path, OOM + "\n")
    assert await follower.errors() == [OOM]


async def test_a_bar_counts_before_its_line_ends_but_a_torn_number_does_not(link, tmp_path):
    drawn, torn = write(tmp_path / "a", bar(5, 9)), write(tmp_path / "b", "step 120 loss 1\nstep 130 loss 1\nstep 1")
    follower = Follower(link, drawn, torn)
    await follower.errors()
    assert [log.progress.trace.latest.done for log in follower.logs] == [5, 130]


@pytest.mark.parametrize("steps", [2, 90], ids=["shorter", "longer"])
async def test_a_log_that_is_written_anew_is_read_anew(link, path, steps):
    follower = Follower(link, write(path, "first run\n" + bars(0, 20, 99) + traceback(OOM)))
    await follower.errors()
    write(path, "second run\n" + bars(0, steps, 99))
    assert await follower.errors() == []
    assert follower.done == steps


async def test_the_end_of_a_large_log_is_known_first_and_its_middle_later(link, path):
    text = STEP * 40_000 + "KeyError: 'middle'\n" + STEP * 40_000 + traceback(OOM)
    follower = Follower(link, write(path, text))
    assert await follower.errors(search=False) == [OOM]
    assert follower.done == 1200
    assert await follower.errors() == ["KeyError: 'middle'", OOM]
    assert follower.log.marks.findings[0].offset == text.index("KeyError")


async def test_an_error_that_straddles_two_slices_is_found_once(link, path, monkeypatch):
    monkeypatch.setattr("svigil.backend.logs.log.SLICE", 1 << 20)
    after = (1 << 20) + (1 << 17) - 4
    follower = Follower(
        link, write(path, STEP * 9000 + "Segmentation fault"[:-1] + ("t\n" + STEP * 20_000)[: after - 5])
    )
    assert await follower.errors() == ["Segmentation fault"]


async def test_a_flood_of_errors_is_bounded_and_hides_no_other(link, path):
    flood = lines("ERROR: sample {} is corrupt", range(60_000))
    follower = Follower(link, write(path, flood + "OSError: [Errno 28] No space left on device\n" + flood))
    errors = await follower.errors()
    assert len(errors) < 250 < follower.log.marks.count
    assert (errors[0], errors[-1]) == ("ERROR: sample 0 is corrupt", "ERROR: sample 59999 is corrupt")
    assert "OSError: [Errno 28] No space left on device" in errors


async def test_little_of_a_large_log_crosses_the_link(link, path):
    write(path, STEP * 400_000)
    request = Log(str(path), LogSettings()).request(256 << 10)
    reports = await link.call("logs.scan.read", requests=[request], sought=sought(LogSettings()), pause=60)
    assert 100_000 < len(str(reports)) < 400_000


async def test_a_line_of_100_mb_is_searched(link, path):
    with path.open("wb") as file:
        file.writelines(b"x" * 10**6 + b" RuntimeError: CUDA out of memory. " * (index == 50) for index in range(100))
    follower = Follower(link, path, errors=("y+z",), progress=(r"(?P<done>\d+) shots",))
    [error] = await follower.errors()
    assert "CUDA out of memory" in error and len(error) <= 1000
    path.unlink()


async def test_a_binary_file_gives_nothing(link, path):
    path.write_bytes(random.Random(1).randbytes(3 << 20))
    follower = Follower(link, path)
    assert await follower.errors() == []
    assert follower.log.progress.trace is None


async def test_a_finding_holds_nothing_that_a_terminal_would_act_on(link, path):
    path.write_bytes(b"\x1b[31mValueError: \x1b]0;title\x07bad \xe2\x96 \x9b\x07value\x1b[0m\n")
    [error] = await Follower(link, path).errors()
    assert error.startswith("ValueError: bad") and error.isprintable()


@pytest.mark.parametrize("kind", ["errors", "ignore", "progress"])
async def test_a_runaway_pattern_is_dropped_and_named(link, path, kind):
    runaway = r"(?P<done>(a+)+)$"
    follower = Follower(link, write(path, "KeyError: " + "a" * 60 + "!\n"), **{kind: (runaway,)})
    assert len(await follower.errors()) == 1
    [notice] = follower.scanner.notices
    assert runaway in notice


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: None], ids=["pipe", "folder", "missing"])
async def test_a_log_that_cannot_be_read_costs_the_others_nothing(link, tmp_path, make):
    make(tmp_path / "odd")
    follower = Follower(link, write(tmp_path / "good", "ERROR: x\n"), tmp_path / "odd")
    assert await follower.errors() == ["ERROR: x"]
    assert [bool(log.problem) for log in follower.logs] == [False, True]


async def test_a_host_without_grep_is_searched_all_the_same(path):
    link = Link(LocalTransport(["env", "PATH=/nowhere", sys.executable]))
    try:
        assert await Follower(link, write(path, "KeyError: 'x'\n" + STEP * 40_000)).errors() == ["KeyError: 'x'"]
    finally:
        await link.close()


async def test_the_search_runs_on_python_3_6(path):
    link = Link(LocalTransport([oldest_python() or pytest.skip("no Python 3.6 here")]))
    text = "a" * 60 + "!\n" + traceback(OOM) + STEP * 40_000 + "mesh is bad\n"
    try:
        assert await Follower(link, write(path, text), errors=("(a+)+$", "bad$")).errors() == [OOM, "mesh is bad"]
    finally:
        await link.close()


async def test_a_file_that_hangs_is_found_out_and_left_alone(tmp_path, monkeypatch):
    """No filesystem here can hang, so this probe's `stat` does, for one name."""
    (tmp_path / "python").write_text(
        "import os, sys, time\n"
        "stat = os.stat\n"
        'os.stat = lambda p, **k: time.sleep(600) if str(p).endswith("/stuck\'") else stat(p, **k)\n'
        "exec(sys.argv[-1])\n"
    )
    link = Link(LocalTransport([sys.executable, str(tmp_path / "python")]))
    monkeypatch.setattr(scanning, "PATIENCE", 3)
    follower = Follower(link, *(write(tmp_path / name, "ERROR: x\n") for name in ("before", "stuck", "after")))
    try:
        for _ in range(3):
            await follower.errors()
    finally:
        await link.close()
    assert [(log.problem, log.marks.count) for log in follower.logs] == [("", 1), (HUNG, 0), ("", 1)]
    assert str(tmp_path) in follower.scanner.notices[0]


def test_no_word_is_sought_from_a_letter_that_would_slow_grep_down():
    assert [word for word in sought(LogSettings())["words"] if words._stem(word)[:1] in b" aeotslcdp"] == []


async def test_a_log_that_grows_faster_than_it_is_fetched_keeps_its_epoch(link, path):
    def steps(first, last):
        return lines("\r{}/9000 [====>.........................] - ETA: 3s - loss: 0.5", range(first, last + 1))

    follower = Follower(link, write(path, "Epoch 3/10\n" + steps(0, 10)))
    await follower.errors()
    append(path, steps(11, 4500))
    await follower.errors()
    assert follower.log.progress.trace.latest.fraction == 0.25


async def test_the_latest_lines_with_each_hint_word_are_kept_and_can_still_be_errors(link, path):
    missing = "FileNotFoundError: [Errno 2] No such file or directory: 'Results.csv'"
    saved = [f"Checkpoint {letter}" for letter in "abcdefghij"]
    write(path, "\n".join([missing, *saved, ""]))
    log = Log(str(path), LogSettings())
    await Scanner(link, LogSettings(), ("Results.csv", "Checkpoint")).read([Visit(log, 24 << 10, False)])
    assert list(log.hints) == [missing, *saved[-8:]]
    assert [finding.line for finding in log.marks.findings] == [missing]
