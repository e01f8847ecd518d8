"""What one Reader sees of a running task, another knows. The probe, the files and the store are real."""

import os
import time

import pytest
from msgspec import structs

from svigil.backend.monitor.reader import Reader
from tests.logs.samples import lines, notice
from tests.monitor.queues import append, cluster_on, queue, task, write

STEP = "step {}/5000 loss 0.5"


@pytest.fixture
async def look(link):
    """Read a task's logs with the Reader of that name."""
    readers = {}

    async def look(name, *tasks):
        reader = readers.setdefault(name, Reader(cluster_on(link)))
        jobs = queue(*tasks, outage="no Slurm", accounting_outage="no Slurm")
        reader.set_whole_jobs(jobs.jobs, located=None)
        await reader.read_all(jobs)
        return reader.readings[tasks[-1].id]

    yield look
    for reader in readers.values():
        await reader.close()


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("judge", ["monitor", "command"])
async def test_the_last_line_before_slurms_notice_keeps_its_time(look, tmp_path, judge):
    log = write(tmp_path / "job.out", lines(STEP, range(1, 124)), age=7000)
    running = task("7", log=log, started=time.time() - 7200, time_limit=7200)
    for _ in range(2):
        await look("monitor", running)
    append(log, notice("DUE TO TIME LIMIT"))
    await look("monitor", running)  # The queue lags behind the log.
    ended = task("7", "TIMEOUT", log, started=running.started, ended=time.time(), time_limit=7200)
    hang = (await look(judge, ended)).diagnosis.hang
    assert (hang.place, hang.is_exact, round(hang.seconds, -2)) == ("step 123 of 5,000", True, 7000)


async def test_what_was_seen_of_one_attempt_says_nothing_of_the_next(look, tmp_path):
    log = write(tmp_path / "job.out", lines(STEP, range(1, 124)), age=7000)
    await look("monitor", task("7", log=log, started=time.time() - 7200))
    append(log, notice("DUE TO TIME LIMIT"))
    again = task("7", "TIMEOUT", log, started=time.time() - 3600, ended=time.time())
    assert (await look("command", again)).diagnosis.kind == "out_of_time"


async def test_a_pause_that_the_monitor_saw_excuses_a_siblings_silence_for_a_command_too(look, tmp_path):
    log = write(tmp_path / "0.out", lines(STEP, range(1, 124)), age=500)
    first = task("7_0", log=log, started=time.time() - 1000)
    quiet = write(tmp_path / "1.out", lines(STEP, range(1, 124)), age=900)
    second = structs.replace(task("7_1", log=quiet), started=first.started)
    assert (await look("early command", first, second)).outlook == "stalled"
    for _ in range(2):
        await look("monitor", first)
    append(log, lines(STEP, [124]))
    await look("monitor", first)
    assert (await look("command", first, second)).silence is None


async def test_the_silence_of_a_second_log_is_no_pause_of_the_loop(look, tmp_path):
    out = write(tmp_path / "job.out", lines(STEP, range(1, 124)))
    err = write(tmp_path / "job.err", "a warning\n", age=900)
    running = task("7", log=out, stderr=str(err), started=time.time() - 1000)
    for _ in range(2):
        await look("monitor", running)
    append(err, "another warning\n")
    await look("monitor", running)
    for path in (out, err):
        age(path, 950)
    assert (await look("command", running)).outlook == "stalled"
