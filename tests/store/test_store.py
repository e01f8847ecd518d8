import asyncio
import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from svigil.backend.errors import HostTimeoutError
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.probe.host import records
from svigil.backend.store import JobShelf, Store
from svigil.backend.store import store as module
from tests.waiting import until


@pytest.fixture
def store(link):
    async def name():
        return "a/cluster"

    return Store(link, name)


def job(submitted):
    tasks = (Task(id="7", job_id="7"),)
    return Job(id="7", name="", state="", phase=Phase.PENDING, submitted=submitted, tasks=tasks, tally={})


async def test_records_come_back_as_written_and_are_private(store):
    written = {"../up": "a\udcffb", "43+1": "", ".hidden": "x"}
    await store.write("kind", written | {"gone": "soon"})
    await store.write("kind", {"gone": None})

    assert await store.read("kind", str) == written
    assert await store.read("kind", str, ["43+1", "absent"]) == {"43+1": ""}
    modes = {stat.S_IMODE(path.stat().st_mode) for path in Path(os.environ["XDG_STATE_HOME"]).rglob("*")}
    assert modes == {0o700, 0o600}


@pytest.mark.parametrize(
    "content",
    [b"", b"\0\0\0", b"[1]", b"[" * 100_000, b'{"format": 1, "data": "text"}', b'{"format": 2, "data": 1}'],
    ids=["empty", "zeros", "no envelope", "nested", "wrong shape", "later release"],
)
async def test_a_record_that_cannot_be_used_is_reported_and_never_overwritten(store, content):
    await store.write("kind", {"bad": 1, "good": 2})
    path = Path(await store.folder("kind"), "bad.json")
    path.write_bytes(content)

    assert await store.read("kind", int) == {"good": 2}
    await store.write("kind", {"bad": 3, "good": 4})

    why = "was written by a later svigil" if b'"format": 2' in content else "is corrupt"
    assert [str(each) for each in store.unreadable.values()] == [f"{path} {why}"]
    assert path.read_bytes() == content
    path.unlink()
    assert await store.read("kind", int) == {"good": 4} and not store.unreadable


async def test_a_jobs_record_of_the_wrong_shape_is_unreadable_too(store):
    await JobShelf("kind", str).write(store, [(job(1000), "text")])

    assert await JobShelf("kind", list[int]).read(store, [job(1000)]) == {}
    assert list(store.unreadable) == [("kind", "7")]


async def test_a_corrupt_poll_is_replaced_without_a_word(store):
    await store.write("polls", {"squeue": "text"})

    assert await store.read("polls", int) == {} and not store.unreadable
    await store.write("polls", {"squeue": 1})
    assert await store.read("polls", int) == {"squeue": 1}


async def test_a_record_of_an_older_job_with_the_same_id_is_not_used(store):
    shelf = JobShelf("kind", str)
    await shelf.write(store, [(job(1000), "old")])

    assert await shelf.read(store, [job(1000)]) == {"7": "old"}
    assert await shelf.read(store, [job(2000)]) == {}


async def test_a_hung_home_is_waited_for_once_and_then_left_alone(store, monkeypatch, clock):
    await store.write("kind", {"good": 1})
    os.mkfifo(Path(await store.folder("kind"), "hung.json"))
    monkeypatch.setattr(module, "PATIENCE", 0.5)

    for keys in (["hung"], ["good"]):
        with pytest.raises(HostTimeoutError):
            await store.read("kind", int, keys)
    clock.advance(module.REST)
    monkeypatch.setattr(module, "PATIENCE", 60)
    assert await store.read("kind", int, ["good"]) == {"good": 1}


async def test_a_lease_has_one_holder_until_it_is_released_or_runs_out(store):
    async def take(seconds, keep=False):
        async with store.lease("name", seconds, keep=keep) as ours:
            return ours

    assert [await take(600), await take(600)] == [True, True]
    assert sum(await asyncio.gather(*(take(600, keep=True) for _ in range(6)))) == 1
    assert [await take(600), await take(0)] == [False, True]


async def test_pruning_removes_only_what_is_old(store):
    await store.write("kind", {"old": 1, "new": 2})
    os.utime(Path(await store.folder("kind"), "old.json"), (time.time() - module.KEEP_FOR - 1,) * 2)

    await store.prune()

    assert await store.read("kind", int) == {"new": 2}


def test_a_record_is_whole_whenever_its_writer_is_killed(tmp_path):
    loop = (
        "import itertools, sys\nfrom svigil.backend.probe.host import records\n"
        "for n in itertools.count(): records.write(sys.argv[1], {'record': b'%d' % (n % 10) * 1000000})"
    )
    for round_ in range(5):
        folder = tmp_path / str(round_)
        writer = subprocess.Popen([sys.executable, "-c", loop, folder], env={"PYTHONPATH": os.pathsep.join(sys.path)})
        until((folder / "record").exists, every=0.01)
        writer.kill()
        writer.wait()

        [content] = records.read(str(folder), None).values()
        assert content == content[:1] * 1_000_000
