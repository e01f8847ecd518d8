"""A store that MLflow has written, as `record.py` makes it. The tests add to it with SQLite, as MLflow does."""

import asyncio
import lzma
import math
import sqlite3
import threading
import time
import uuid
from contextlib import closing

import pytest

from svigil.backend.link import Link, LocalTransport
from svigil.backend.model.setup import Setup
from svigil.backend.probe.trackers import sqlite_rows
from svigil.backend.trackers.files.curves import RunFiles, follow
from svigil.backend.trackers.files.finder import Finder
from tests.monitor.queues import task
from tests.probe.runtime.test_server import oldest_python
from tests.trackers.files.test_finder import RECORDED
from tests.trackers.files.test_formats import curve, read

JOURNALS = ["delete", "truncate", "persist", "wal"]


def unpacked(path):
    path.write_bytes(lzma.decompress((RECORDED / "mlflow.db.xz").read_bytes()))
    return path


@pytest.fixture
def store(tmp_path):
    return unpacked(tmp_path / "mlflow.db")


@pytest.fixture
def database(store):
    """With no timeout, any lock of a reader's would fail the next commit."""
    with closing(sqlite3.connect(store, timeout=0, isolation_level=None, check_same_thread=False)) as database:
        database.execute("PRAGMA synchronous = OFF")
        yield database


def start_run(database, name="bright-owl-7", tags=(), **parameters):
    run = uuid.uuid4().hex
    now = int(time.time() * 1000)
    database.execute(
        "INSERT INTO runs (run_uuid, name, start_time, lifecycle_stage) VALUES (?, ?, ?, 'active')", (run, name, now)
    )
    database.execute("INSERT INTO latest_metrics VALUES ('loss', 1, ?, 0, 0, ?)", (now, run))
    database.executemany("INSERT INTO params VALUES (?, ?, ?)", [(*pair, run) for pair in parameters.items()])
    database.executemany("INSERT INTO tags VALUES (?, ?, ?)", [(*pair, run) for pair in dict(tags).items()])
    return run


def log(database, run, steps, value=lambda step: 1 / (step + 1)):
    rows = [(value(step), int(time.time() * 1000), run, step) for step in steps]
    database.executemany("INSERT INTO metrics VALUES ('loss', ?, ?, ?, ?, 0)", rows)


def sweep(folder, settings, started=None, **setup):
    return [
        task(
            f"12_{index}",
            raw_id=str(13 + index),
            work_dir=str(folder),
            started=started or time.time() - 2,
            setup=Setup(parameters=tuple(own.items()), **setup),
        )
        for index, own in enumerate(settings)
    ]


async def runs_of(link, tasks):
    runs = {}
    for task_id, tie in (await Finder(link, 1000).find(tasks, {})).items():
        runs[task_id] = RunFiles()
        runs[task_id].set_tie(tie)
    await follow(link, [file for run in runs.values() for file in run.files], None, math.inf)
    return runs


def forget_the_recorded_runs(database):
    database.execute("UPDATE runs SET lifecycle_stage = 'deleted'")


async def test_each_task_gets_the_run_with_its_parameters(link, store):
    runs = await runs_of(link, sweep(store.parent, [{"lr": 0.01}, {"lr": 0.1}, {"lr": 1}], started=1))

    assert {task_id: run.parameters for task_id, run in runs.items()} == {
        "12_0": {"lr": 0.01, "opt/name": "adam"},
        "12_1": {"lr": 0.1, "opt/name": "adam"},
    }
    assert str(curve(runs["12_0"], "val/loss")) == "[(0.0, 1.0), (1.0, 0.01), (2.0, inf), (3.0, nan)]"


async def test_the_oldest_python_reads_it(store):
    link = Link(LocalTransport([oldest_python() or pytest.skip("no Python 3.6 here")]))
    try:
        runs = await runs_of(link, sweep(store.parent, [{"lr": 0.01}, {"lr": 0.1}], started=1))
    finally:
        await link.close()

    assert curve(runs["12_1"], "val/loss")[:2] == [(0, 1), (1, 0.1)]


@pytest.mark.parametrize(
    "named",
    [
        lambda index: {"name": f"vit-12_{index}"},
        lambda index: {"tags": {"slurm_job_id": str(13 + index)}},
        lambda index: {"SLURM_ARRAY_JOB_ID": "12", "SLURM_ARRAY_TASK_ID": str(index)},
        lambda index: {"name": f"seed{index + 5}", "tags": {"slurm.job_id": "12"}},
    ],
)
async def test_a_run_is_tied_by_its_name_or_by_an_id_that_it_noted(link, store, database, named):
    forget_the_recorded_runs(database)
    for index in (1, 0):
        log(database, start_run(database, **named(index)), [index])
    log(database, start_run(database, tags={"slurm_job_id": "99"}, seed="5"), [7])

    runs = await runs_of(link, sweep(store.parent, [{"seed": 5}, {"seed": 6}]))

    assert {task_id: curve(run, "loss") for task_id, run in runs.items()} == {"12_0": [(0, 1)], "12_1": [(1, 0.5)]}


async def test_a_store_elsewhere_is_found_where_the_script_names_it(link, tmp_path):
    store = unpacked(tmp_path / "all.sqlite")

    runs = await runs_of(link, sweep(tmp_path / "work", [{"lr": 0.01}, {"lr": 0.1}], 1, mlflow_store=str(store)))

    assert len(runs) == 2


@pytest.mark.parametrize("keep", [0, 100, 5000, 30_000])
async def test_a_damaged_store_is_told(link, store, keep):
    store.write_bytes(store.read_bytes()[:keep] + b"\x05" * 9000)
    finder = Finder(link, 1000)

    assert await finder.find(sweep(store.parent, [{}], started=1), {}) == {} and finder.unread == [str(store)]
    assert "damaged" in (await read(link, (f"{store}#a", "mlflow_db"))).problem(is_over=False)


@pytest.mark.parametrize("page_size", [512, 4096, 65536])
def test_the_rows_are_those_that_sqlite_reads(store, database, page_size):
    database.executescript(f"PRAGMA page_size = {page_size}; VACUUM")
    database.execute("BEGIN")
    run = start_run(database, **{f"p{length}": "é" * length for length in range(0, 4500, 37)})
    log(database, run, range(-300, 30_000), lambda step: [step, step / 7, 2**40 * step, 0, 1][step % 5])
    database.execute("COMMIT")
    tables = sqlite_rows.tables_of(str(store))

    for name in ("metrics", "params", "runs"):
        theirs = database.execute(f"SELECT * FROM {name} ORDER BY rowid")
        assert tables[name].columns == [column[0] for column in theirs.description]
        assert [*sqlite_rows.rows(tables[name], *tables[name].columns)] == [*map(list, theirs)]


async def test_only_new_rows_are_read_and_up_to_a_step(link, store, database):
    run = start_run(database)
    path = f"{store}#{run}", "mlflow_db"
    log(database, run, range(3))
    files, early = await read(link, path), await read(link, path, until=1)
    assert [step for step, _ in curve(early, "loss")] == [0, 1]
    database.execute("UPDATE metrics SET value = 9 WHERE step = 0")
    log(database, run, range(3, 5))

    await read(link, path, run=files)
    await read(link, path, run=early, until=3)

    assert curve(files, "loss") == [(step, 1 / (step + 1)) for step in range(5)]
    assert curve(early, "loss") == curve(files, "loss")[:4]


async def test_each_run_gets_its_own_rows_among_those_of_many(link, store, database):
    database.execute("BEGIN")
    runs = [start_run(database) for _ in range(150)]
    for first in (0, 30):
        for number, run in enumerate(runs):
            log(database, run, range(first, first + 30), lambda step, number=number: number)
    database.execute("COMMIT")

    for number in (0, 77, 149):
        files = await read(link, (f"{store}#{runs[number]}", "mlflow_db"))
        assert curve(files, "loss") == [(step, number) for step in range(60)]


async def test_rows_that_have_moved_are_read_from_the_start(link, store, database):
    run = start_run(database)
    log(database, run, range(3))
    files = await read(link, (f"{store}#{run}", "mlflow_db"))
    database.executescript("DELETE FROM metrics WHERE key != 'loss'; UPDATE metrics SET rowid = rowid - 8")
    log(database, run, range(3, 20))

    await read(link, (f"{store}#{run}", "mlflow_db"), run=files)

    assert [step for step, _ in curve(files, "loss")] == [*range(20)]


@pytest.mark.parametrize("journal", JOURNALS)
@pytest.mark.parametrize("synchronous", ["OFF", "FULL"])
async def test_an_open_transaction_neither_holds_the_reader_up_nor_shows(link, store, database, journal, synchronous):
    database.executescript(
        f"PRAGMA journal_mode = {journal}; PRAGMA cache_size = 2; PRAGMA synchronous = {synchronous}"
    )
    run = start_run(database)
    log(database, run, range(3))
    before = store.read_bytes()
    database.execute("BEGIN EXCLUSIVE")
    database.execute("UPDATE metrics SET value = value + 50 WHERE key = 'loss'")
    log(database, run, range(3, 3000))
    assert journal == "wal" or store.read_bytes() != before

    files = await read(link, (f"{store}#{run}", "mlflow_db"))
    assert curve(files, "loss") == [(0, 1), (1, 1 / 2), (2, 1 / 3)]

    database.execute("COMMIT")
    assert curve(await read(link, (f"{store}#{run}", "mlflow_db"), run=files), "loss")[-1] == (2999, 1 / 3000)


@pytest.mark.parametrize("journal", JOURNALS)
async def test_a_busy_writer_is_never_locked_out_and_only_whole_commits_are_read(link, store, database, journal):
    database.executescript(f"PRAGMA journal_mode = {journal}; PRAGMA wal_autocheckpoint = 50")
    run = start_run(database)
    enough = threading.Event()

    def write():
        steps = 0
        while not enough.wait(0.001):
            database.execute("BEGIN")
            log(database, run, range(steps, steps + 50))
            database.execute("COMMIT")
            steps += 50
        return steps

    writer = asyncio.create_task(asyncio.to_thread(write))
    files = RunFiles()
    ends = set()
    try:
        async with asyncio.timeout(60):
            while len(ends) < 100 and not writer.done():
                points = curve(await read(link, (f"{store}#{run}", "mlflow_db"), run=files), "loss")
                assert all(value == 1 / (step + 1) for step, value in points)
                if points and not files.problem(is_over=False):
                    ends.add(points[-1][0])
    finally:
        enough.set()
        steps = await writer

    assert {end % 50 for end in ends} == {49}
    assert curve(await read(link, (f"{store}#{run}", "mlflow_db"), run=files), "loss")[-1][0] == steps - 1
