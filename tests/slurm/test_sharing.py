import asyncio
import os
import sys
from pathlib import Path

import pytest

from svigil.backend.config import Profile
from svigil.backend.errors import NoSlurmError, SlurmError
from svigil.backend.link import Link, LocalTransport, Output
from svigil.backend.model.scope import Scope
from svigil.backend.slurm import sharing
from svigil.backend.slurm.client import failure_of
from svigil.backend.slurm.queue import squeue
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.sharing import SharedQuery
from svigil.backend.store import Store
from tests.waiting import eventually


async def name():
    return "test"


@pytest.fixture
def store(link):
    return Store(link, name)


def query(store, *answers):
    """An instance whose command gives those answers in turn."""
    left = list(answers)

    async def ask():
        if isinstance(answer := left.pop(0), Exception):
            raise answer
        return await answer.wait() if isinstance(answer, asyncio.Event) else answer

    return SharedQuery(store, "key", ask)


async def test_ten_instances_cost_the_controller_what_one_does(lab):
    lab.submit("--hold", "--wrap", "true")
    clusters = [lab.cluster() for _ in range(10)]
    try:
        await clusters[0].slurm.site()
        before = lab.requests()
        lab.run("squeue", "--me")
        one = lab.requests() - before
        queues = await asyncio.gather(*(Ledger(cluster.slurm, Scope.live()).poll_queue(600) for cluster in clusters))
    finally:
        await asyncio.gather(*(cluster.close() for cluster in clusters))

    assert len({queue.polled_at for queue in queues}) == 1 and all(queue.jobs for queue in queues)
    assert lab.requests() - before == 2 * one


async def test_the_floor_holds_for_timed_queries_but_not_for_the_check_of_an_action(lab):
    cluster = lab.cluster(profile=Profile(poll_floor=600))
    try:
        answers = [await cluster.slurm.shared(squeue.command(), max_age) for max_age in (0.001, 0.001, 0)]
    finally:
        await cluster.close()

    assert answers[0].asked_at == answers[1].asked_at < answers[2].asked_at


async def test_an_instance_takes_over_from_one_that_died_in_its_turn(store, monkeypatch):
    monkeypatch.setattr(sharing, "TURN", 1)
    dead = asyncio.create_task(query(store, asyncio.Event()).answer(600))
    folder = await store.folder("leases/key")
    await eventually(lambda: os.path.exists(f"{folder}/0"))

    assert (await query(store, "mine").answer(600)).checked() == "mine"
    dead.cancel()


async def test_a_failure_is_shared_beside_the_last_good_output(store):
    await query(store, "good").answer(0)
    await query(store, SlurmError("down")).answer(0)

    answer = await query(store).answer(600)

    assert (answer.stdout, str(answer.error)) == ("good", "down")
    assert answer.answered_at < answer.asked_at


async def test_one_instances_lack_of_slurm_is_not_shared(store):
    with pytest.raises(NoSlurmError):
        await query(store, NoSlurmError("no squeue")).answer(600)

    assert (await query(store, "good").answer(600)).checked() == "good"


@pytest.mark.parametrize("damage", [b"", b"\xff{", b'{"format": 1, "data": {"asked_at": 9e99, "stdout": "bad"}}'])
@pytest.mark.parametrize("files", [["key"], ["key", "key-time"]])
async def test_a_corrupt_poll_is_replaced(store, damage, files):
    await query(store, "old").answer(0)
    for name in files:
        Path(await store.folder("polls"), f"{name}.json").write_bytes(damage)

    assert (await query(store, "new").answer(600)).checked() == "new"
    assert (await query(store).answer(600)).checked() == "new"


async def test_with_no_place_to_store_an_instance_asks_for_itself_at_the_same_pace(store):
    Path(os.environ["XDG_STATE_HOME"]).write_text("not a folder")
    alone = query(store, "first")

    assert [(await alone.answer(600)).checked() for _ in range(2)] == ["first", "first"]
    assert "Not a directory" in str(alone.problem)


async def test_a_disk_that_takes_no_more_bytes_keeps_the_last_poll_whole(store):
    await query(store, "old").answer(0)
    link = Link(LocalTransport(["prlimit", "--fsize=0", sys.executable]))
    cramped = query(Store(link, name), "new")
    try:
        assert (await cramped.answer(1e-6)).checked() == "new"
        assert str(cramped.problem).endswith("/polls: File too large")
    finally:
        await link.close()

    assert (await query(store).answer(600)).checked() == "old"


def test_a_failed_query_that_exits_with_0_is_not_an_empty_list():
    assert "accounting is down" in str(failure_of(["sacct"], Output(0, "", "Problem talking to the database")))
    assert failure_of(["sacct"], Output(0, "", "")) is None
