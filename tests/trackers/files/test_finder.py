"""Folders that Keras and MLflow have written, as `record.py` beside this file makes them."""

import math
import os
import shutil
import time
from pathlib import Path

import pytest

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.trackers.files.curves import RunFiles, follow
from svigil.backend.trackers.files.finder import Finder

RECORDED = Path(__file__).with_name("recorded")


async def found(link, folder, budget=1000, started=1):
    finder = Finder(link, budget)
    task = Task(id="9", job_id="9", raw_id="9", work_dir=str(folder), started=started, phase=Phase.RUNNING)
    run = RunFiles()
    if tie := (await finder.find([task], {})).get("9"):
        run.set_tie(tie)
    await follow(link, run.files, None, math.inf)
    return finder, run


async def test_kerass_two_folders_are_one_run(link, tmp_path):
    shutil.copytree(RECORDED / "keras", tmp_path / "logs")

    _, run = await found(link, tmp_path)

    assert [value for *_, value in run.points("validation/epoch_loss")] == pytest.approx([4, 2.56, 1.6384], rel=1e-5)
    assert len(run.points("train/epoch_loss")) == 3


async def test_mlflows_store(link, tmp_path):
    shutil.copytree(RECORDED / "mlruns", tmp_path / "mlruns")

    _, run = await found(link, tmp_path)

    assert run.parameters == {"lr": 0.01, "opt/name": "adam"}
    assert [(step, value) for step, _, value in run.points("val/loss")] == [(0, 1), (1, 0.5), (2, 0.25)]


async def test_a_search_that_runs_out_says_so(link, tmp_path):
    for number in range(50):
        (tmp_path / f"runs/{number}").mkdir(parents=True)

    assert not (await found(link, tmp_path, budget=20))[0].is_whole
    assert (await found(link, tmp_path))[0].is_whole


@pytest.mark.parametrize("parent", ["outputs/llama/sft", "outputs/llama/sft/runs", "models/a/b/c/d", "src/vit/small"])
async def test_a_new_run_below_yesterdays_folders_is_found_beside_a_data_set(link, tmp_path, parent):
    (tmp_path / parent / "old").mkdir(parents=True)
    for number in range(600):
        (tmp_path / f"data/images/n{number:04}/small").mkdir(parents=True)
    for folder in tmp_path.rglob("*"):
        os.utime(folder, (time.time() - 86_400,) * 2)
    (tmp_path / parent / "new").mkdir()
    (tmp_path / parent / "new/metrics.csv").write_text("step,val_loss\n1,0.5\n")

    finder, run = await found(link, tmp_path, budget=10_000, started=time.time() - 60)

    assert run.names == ["val_loss"] and finder.is_whole and finder.cost < 300
