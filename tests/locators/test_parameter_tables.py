"""A table and a program that are edited while a sweep goes on. The files are real, and the clock is moved."""

import os
import time
from types import SimpleNamespace

import pytest

from svigil.backend.locators.program_changes import ProgramChanges
from svigil.backend.locators.setups import Setups
from svigil.backend.model.setup import Setup
from svigil.backend.slurm.features import Features
from tests.monitor.queues import cluster_on, task
from tests.waiting import eventually

SCRIPT = '#!/bin/bash\npython train.py $(sed -n "${SLURM_ARRAY_TASK_ID}p" params.txt)\n'
CHANGED = "params.txt was changed after this task began."


@pytest.fixture
def cluster(link):
    async def site():
        return SimpleNamespace(features=Features((24, 11)))

    cluster = cluster_on(link)
    cluster.slurm = SimpleNamespace(site=site)
    return cluster


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "params.txt"
    path.write_text("--lr 1\n--lr 2\n--lr 3\n")
    return path


def at(index, folder, state="RUNNING", **fields):
    times = {} if state == "PENDING" else {"started": int(time.time())}
    return task(f"7_{index}", state, work_dir=str(folder), **{**times, **fields})


async def told(setups, *tasks, script=SCRIPT):
    """Return each task's rate, or else the reason why that is not known."""
    found = await setups.work_out_all(tasks, {"7": script})
    return [dict(found[each.id].parameters).get("lr") or found[each.id].parameters_note for each in tasks]


async def second_after(start):
    async def has_passed():
        return time.time() > start + 1.05

    await eventually(has_passed)


@pytest.mark.parametrize("edit", ["in place", "by a move", "by a link"])
async def test_an_edit_gives_a_task_that_began_before_it_no_false_parameters(cluster, table, edit):
    other = table.with_name("other.txt")
    other.write_text("--lr 7\n--lr 8\n--lr 9\n")
    early = at(1, table.parent)
    await second_after(early.started)
    if edit == "in place":
        table.write_text(other.read_text())
    elif edit == "by a move":
        other.replace(table)
    else:
        table.unlink()
        table.symlink_to(other)

    late, waiting = at(2, table.parent), at(3, table.parent, "PENDING")
    assert await told(Setups(cluster), early, late, waiting) == [CHANGED, 8, 9]


async def test_a_task_keeps_the_line_that_it_was_seen_with_even_for_another_instance(cluster, table):
    ended = at(1, table.parent, "COMPLETED", ended=int(time.time()))
    young, waiting = at(2, table.parent, started=ended.started), at(3, table.parent, "PENDING")
    await second_after(ended.ended)
    setups = Setups(cluster)
    assert await told(setups, ended, young, waiting) == [1, 2, 3]

    table.write_text("--lr 7\n--lr 8\n--lr 9\n")

    # The young one may still have been loading its modules, and may have read either.
    assert await told(Setups(cluster), ended, young, waiting) == [1, CHANGED, 9]
    table.unlink()
    assert await told(Setups(cluster), ended) == [1]


async def test_an_edit_that_was_undone_unseen_gives_no_false_parameters(cluster, table):
    original = table.read_text()
    assert await told(Setups(cluster), at(1, table.parent, "PENDING")) == [1]
    table.write_text("--lr 7\n")
    meanwhile = at(1, table.parent)
    await second_after(meanwhile.started)
    table.write_text(original)

    assert await told(Setups(cluster), meanwhile) == [CHANGED]


async def test_a_task_that_waits_follows_the_edits(cluster, table, clock):
    setups = Setups(cluster)
    waiting = at(3, table.parent, "PENDING")
    assert await told(setups, waiting) == [3]

    table.write_text("--lr 7\n--lr 8\n--lr 9\n")
    clock.advance(10)

    assert await told(setups, waiting) == [9]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "params.txt cannot be read: No such file or directory."),
        ("--lr 1\n".encode("utf-16"), "params.txt is not plain text, or was saved as UTF-16."),
        (b"--lr 1\n" * 400_000, "params.txt is larger than 2 MB."),
    ],
    ids=["missing", "UTF-16", "large"],
)
async def test_a_table_that_cannot_be_used_says_why(cluster, tmp_path, content, reason):
    if content:
        (tmp_path / "params.txt").write_bytes(content)

    assert await told(Setups(cluster), at(1, tmp_path)) == [reason]


async def test_one_table_may_name_a_file_for_each_task(cluster, tmp_path):
    (tmp_path / "names").write_text("a\nb\n")
    (tmp_path / "a").write_text("--lr 5\n")
    (tmp_path / "b").write_text("--lr 6\n")
    script = "#!/bin/bash\nF=$(head -$SLURM_ARRAY_TASK_ID names | tail -1)\npython train.py $(cat $F)\n"

    assert await told(Setups(cluster), at(1, tmp_path), at(2, tmp_path), script=script) == [5, 6]


async def test_a_table_with_a_secret_is_used_but_not_stored(cluster, table):
    secret = "5f4dcc3b5aa765d61d8327deb882cf99"
    table.write_text(f"--lr 4 --api-key {secret}\n")

    assert await told(Setups(cluster), at(1, table.parent)) == [4]
    [[version]] = (await cluster.store.read("tables", list)).values()
    assert version["text"] is None


async def test_a_thousand_tasks_read_their_table_once(cluster, table, monkeypatch):
    table.write_text("".join(f"{index},{index / 8}\n" for index in range(1, 1001)))
    script = "#!/bin/bash\npython t.py --lr $(awk -F, -v n=$SLURM_ARRAY_TASK_ID '$1==n {print $2}' params.txt)\n"
    tasks = [at(index, table.parent, "COMPLETED", ended=int(time.time())) for index in range(1, 1001)]
    await second_after(tasks[-1].ended)
    calls = []
    call = cluster.link.call
    monkeypatch.setattr(
        cluster.link, "call", lambda name, *rest, **named: calls.append(name) or call(name, *rest, **named)
    )
    setups = Setups(cluster)

    for _ in range(2):
        assert await told(setups, *tasks, script=script) == [index / 8 for index in range(1, 1001)]

    assert calls.count("host.files.versions") == 1


@pytest.mark.parametrize(
    ("change", "is_marked"),
    [
        (lambda path: path.write_text("lr = 2\n"), True),
        (lambda path: path.chmod(0o755), False),
    ],
)
async def test_a_run_that_began_after_an_edit_ran_other_code(cluster, tmp_path, change, is_marked):
    program = tmp_path / "train.py"
    program.write_text("lr = 1\n")
    setup = Setup(program=str(program))
    early = at(1, tmp_path, setup=setup)
    await second_after(early.started)
    change(program)
    tasks = [early, at(2, tmp_path, setup=setup), at(3, tmp_path, "PENDING", setup=setup)]

    assert await ProgramChanges(cluster).ran_other_code(tasks) == ({"7_2"} if is_marked else set())

    await second_after(tasks[1].started)
    program.write_text("lr = 3\n")
    assert await ProgramChanges(cluster).ran_other_code(tasks) == ({"7_2"} if is_marked else set())


@pytest.mark.parametrize(("text", "marked"), [("lr = 1\n", set()), ("lr = 2\n", {"7_3"})])
async def test_the_content_decides_once_it_has_been_seen(cluster, tmp_path, text, marked):
    program = tmp_path / "train.py"
    program.write_text("lr = 1\n")
    tasks = [at(index, tmp_path, setup=Setup(program=str(program))) for index in (1, 2)]
    assert await ProgramChanges(cluster).ran_other_code(tasks) == set()
    await second_after(tasks[1].started)
    program.write_text(text)
    os.utime(program, (1, 1) if marked else None)

    tasks.append(at(3, tmp_path, setup=tasks[0].setup))

    assert await ProgramChanges(cluster).ran_other_code(tasks) == marked
