"""Files that the real writers have written, read by the real probe."""

import math
import os
import random

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboardX import SummaryWriter
from tensorboardX.summary import hparams

from svigil.backend.trackers.files.curves import RunFiles, follow


def write_events(folder, values, first=0, **parameters):
    with SummaryWriter(str(folder), filename_suffix=f".{first}") as writer:
        for summary in hparams(parameters, {}) if parameters else ():
            writer.file_writer.add_summary(summary)
        for step, value in enumerate(values, first):
            writer.add_scalar("val/loss", value, step)
            if step % 1000 == 0:
                writer.add_text("note", "no number", step)
    [path] = folder.glob(f"events.*.{first}")
    return path


async def read(link, *files, until=None, run=None):
    run = run or RunFiles()
    run.set_files((str(path), kind) for path, kind in files)
    await follow(link, run.files, until, math.inf)
    return run


def curve(run, name):
    return [(step, value) for step, _, value in run.points(name)]


def noisy(count):
    noise = random.Random(1)
    return [1 + 100 / (step + 50) + noise.gauss(0, 0.1) for step in range(count)]


@pytest.mark.parametrize("until", [None, 1234])
async def test_the_best_and_the_last_are_those_of_tensorboards_own_reader(link, tmp_path, until):
    path = write_events(tmp_path, noisy(6000), lr=0.01, optimizer="adam", amp=True, api_key="hunter2")
    events = (event for event in LegacyEventFileLoader(str(path)).Load() if event.step <= (until or math.inf))
    theirs = [(e.step, v.simple_value) for e in events for v in e.summary.value if v.tag == "val/loss"]

    run = await read(link, (path, "tensorboard"), until=until)

    ours = curve(run, "val/loss")
    assert set(ours) <= set(theirs) and 30 < len(ours) <= 64 and ours[-1] == theirs[-1]
    assert all(best(ours, key=lambda p: p[1]) == best(theirs, key=lambda p: p[1]) for best in (min, max))
    assert (run.names, run.parameters) == (["val/loss"], {"lr": 0.01, "optimizer": "adam", "amp": True})


async def test_a_file_that_grows_is_read_from_where_it_was_left(link, tmp_path):
    path = write_events(tmp_path, [3, 2, 1, 4])
    data = path.read_bytes()
    path.write_bytes(data[:-50])
    run = await read(link, (path, "tensorboard"))
    assert [value for _, value in curve(run, "val/loss")] == [3, 2]
    assert "cut short" in run.problem(is_over=True) and not run.problem(is_over=False)

    path.write_bytes(data)
    await read(link, (path, "tensorboard"), run=run)

    assert [value for _, value in curve(run, "val/loss")] == [3, 2, 1, 4] and not run.problem(is_over=True)


@pytest.mark.parametrize("count", [20, 5000])
@pytest.mark.parametrize("unwritten", [3, 10, 30, 40, 500, 10**6])
async def test_zeros_that_later_become_records_are_read_again(link, tmp_path, count, unwritten):
    path = write_events(tmp_path, range(count, 0, -1))
    data = path.read_bytes()
    whole = await read(link, (path, "tensorboard"))
    path.write_bytes(data[:-unwritten].ljust(len(data), b"\0"))
    status = path.stat()
    run = await read(link, (path, "tensorboard"))
    assert not run.problem(is_over=False) and all(value == count - step for step, value in curve(run, "val/loss"))

    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    await read(link, (path, "tensorboard"), run=run)

    points = curve(run, "val/loss")
    assert points[-4:] == curve(whole, "val/loss")[-4:] and (count > 64 or len(points) == count)
    assert not run.problem(is_over=True)


async def test_more_zeros_than_are_read_at_once_are_not_skipped(link, tmp_path):
    path = write_events(tmp_path, [3, 2, 1])
    data = path.read_bytes()
    path.write_bytes(data[:-50] + bytes(5 << 20))
    run = await read(link, (path, "tensorboard"))

    path.write_bytes(data + bytes(5 << 20))
    await read(link, (path, "tensorboard"), run=run)

    assert [value for _, value in curve(run, "val/loss")] == [3, 2, 1]


@pytest.mark.parametrize("count", [50, 5000])
@pytest.mark.parametrize("damage", [b"\x00\x00\x80\xd0", bytes(200)], ids=["a value", "some records"])
async def test_damage_is_left_out_and_told(link, tmp_path, count, damage):
    path = write_events(tmp_path, [2 if step == count // 2 else 1 for step in range(count)])
    data = path.read_bytes()
    at = data.index(b"\x15\x00\x00\x00\x40") + 1
    path.write_bytes(data[:at] + damage + data[at + len(damage) :])

    run = await read(link, (path, "tensorboard"))

    assert {value for _, value in curve(run, "val/loss")} == {1} and curve(run, "val/loss")[-1][0] == count - 1
    assert "damaged" in run.problem(is_over=True)


async def test_a_run_that_resumes_is_one_curve_and_one_that_starts_again_is_the_new_one(link, tmp_path):
    first = write_events(tmp_path, [5, 1, 4])
    resumed = write_events(tmp_path, [3, 2], first=3)
    afresh = write_events(tmp_path / "again", [9, 8])

    assert [v for _, v in curve(await read(link, (first, "tensorboard"), (resumed, "tensorboard")), "val/loss")] == [
        5,
        1,
        4,
        3,
        2,
    ]
    assert [v for _, v in curve(await read(link, (first, "tensorboard"), (afresh, "tensorboard")), "val/loss")] == [
        9,
        8,
    ]


async def test_a_csv_that_is_rewritten_with_a_new_column_is_read_again(link, tmp_path):
    path = tmp_path / "metrics.csv"
    path.write_text("epoch,step,train_loss\r\n0,49,0.9\r\n")
    run = await read(link, (path, "csv"))
    path.write_text("epoch,step,train_loss,val_loss\r\n0,49,0.9,\r\n0,49,,0.7\r\n1,99,nan,\r\n1,99,,0.")

    await read(link, (path, "csv"), run=run)

    assert curve(run, "val_loss") == [(49, 0.7)] and str(curve(run, "train_loss")) == "[(49.0, 0.9), (99.0, nan)]"


@pytest.mark.parametrize(
    ("text", "name", "expected", "parameters"),
    [
        (
            "lr=1e-2 bs=64\nstep 10/20 loss=0.5 lr=0.3\nstep 20/20 loss=4e-1\n",
            "loss",
            [(10, 0.5), (20, 0.4)],
            {"lr": 0.01, "bs": 64},
        ),
        (
            "Epoch 1: val loss: 0.8, val acc: 0.5\nEpoch 2: val loss: 0.7, val acc: 0.6\n",
            "val_acc",
            [(1, 0.5), (2, 0.6)],
            {},
        ),
        ("\r 5%|#| 5/100 [00:01<00:20, loss=2.5]\r{'eval_loss': '1.5', 'epoch': 0.05}\n", "eval_loss", [(5, 1.5)], {}),
        ("loss_weight=2 api_key=12345678\nstep 1 loss 0.5\nValueError: 3\n", "loss", [(1, 0.5)], {"loss_weight": 2}),
    ],
)
async def test_the_pairs_of_a_log(link, tmp_path, text, name, expected, parameters):
    (tmp_path / "log").write_text(text)

    run = await read(link, (tmp_path / "log", "log"))

    assert (curve(run, name), run.parameters) == (expected, parameters) and "ValueError" not in run.names
