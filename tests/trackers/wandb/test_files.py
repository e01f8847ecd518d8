"""Files that the real wandb wrote, read by the real probe."""

import json
import math
import os
import shutil
import subprocess
import sys
import time

import pytest
from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.config.wandb import WandbSettings
from svigil.backend.probe.trackers import metric_files, wandb_files, wandb_format
from svigil.backend.trackers.tracker import RunTracker
from tests.forecast.synthetic import task
from tests.trackers.wandb.wandb_lab import environment, write_runs

BEGAN = time.time()


def plan(name, job, steps, total, step_id=None, **more):
    slurm = {"SLURM_JOB_ID": job} | ({"SLURM_STEP_ID": step_id} if step_id else {})
    config = {"trainer": {"max_steps": total}, "optimiser": "adam", "amp": True, "hf_token": "abc123"}
    return {"name": name, "slurm": slurm, "steps": steps, "config": config, **more}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    plans = [
        plan("long", "7", 1500, 1500, nan_from=1200),
        plan("short", "8", 40, 100, padding=40_000),  # each record spans blocks
        plan("failed", "9", 5, 100, step_id="2", exit_code=1),
    ]
    return write_runs(tmp_path_factory.mktemp("wandb"), plans)


@pytest.fixture
def place(written, tmp_path):
    """Copies a run into the job's folder, and gives its file."""

    def place(name, under="wandb"):
        folder = shutil.copytree(written[name], tmp_path / under / written[name].name, symlinks=True)
        return next(folder.glob("*.wandb"))

    return place


@pytest.fixture
def job(tmp_path):
    def job(id, state="RUNNING", **fields):
        ended = None if state == "RUNNING" else time.time() - 1
        fields = {"started": BEGAN, "raw_id": id.partition(".")[0], "work_dir": str(tmp_path), **fields}
        return task(id, state, ended=ended, **fields)

    return job


@pytest.fixture
async def read(link):
    trackers = {}

    async def read(*tasks, hints=None, **settings):
        config = Config(wandb=WandbSettings(**settings))
        tracker = trackers.setdefault(config.wandb, RunTracker(Cluster(link, config, Profile())))
        await tracker.refresh(tasks, hints or {}, wait=True)
        return tracker.runs

    yield read
    for tracker in trackers.values():
        await tracker.close()


async def test_each_task_finds_its_own_run_by_the_slurm_ids_in_the_file(place, job, read):
    place("long"), place("short")
    runs = await read(job("5_0", raw_id="7"), job("5_1", raw_id="8"), job("6"))
    assert {key: (run.name, run.step) for key, run in runs.items()} == {"5_0": ("long", 1499), "5_1": ("short", 39)}


async def test_a_run_gives_progress_and_metrics(place, job, read):
    place("short")
    progress = (await read(job("8")))["8"].trace.latest
    assert (progress.done, progress.total, progress.metrics) == (39, 100, {"loss": 1 / 40, "optimiser.lr": 0.1})


async def test_a_run_gives_its_source_and_parameters(place, job, read):
    place("short")
    run = (await read(job("8")))["8"]
    assert (run.source, run.parameters) == ("W&B", {"trainer.max_steps": 100, "optimiser": "adam", "amp": True})
    assert run.parameters["amp"] is True


async def test_thinning_keeps_a_rare_metric_and_the_first_nan(place, job, read):
    place("long")
    samples = (await read(job("7")))["7"].trace.samples
    assert len(samples) < 400
    assert [sample.position for sample in samples if "val_loss" in sample.metrics] == [777]
    assert next(sample.position for sample in samples if math.isnan(sample.metrics.get("loss", 0))) == 1200


async def test_a_file_is_followed_as_it_grows(place, job, read):
    file = place("short")
    whole, seen = file.read_bytes(), []
    for size in (30_000, 32_768, 32_771, 500_000, 1_000_001, len(whole)):
        file.write_bytes(whole[:size])
        run = (await read(job("8")))["8"]
        seen.append((run.step or 0, run.state, run.problem))
    assert seen == sorted(seen, key=lambda each: each[0]) and 0 < seen[3][0] < seen[4][0] < 39
    assert [each[1:] for each in seen] == [("running", "")] * 5 + [("finished", "")]
    assert [sample.position for sample in run.trace.samples] == list(range(40))


async def test_a_step_with_a_log_of_its_own_keeps_its_run_from_its_job(place, job, read):
    place("failed")
    assert list(await read(job("9"), job("9.1", step=1), job("9.2", step=2))) == ["9.2"]
    assert "9" in await read(job("9"), job("9.2", step=2, shares_log=True))


async def test_the_run_of_an_earlier_attempt_is_not_this_ones(place, job, read):
    place("long")
    assert await read(job("7", started=time.time() + 600, restarts=1)) == {}


async def test_a_run_elsewhere_is_found_from_the_log(place, job, read):
    folder = place("long", "some where/wandb").parent
    hints = {"70": [f"\x1b[34m\x1b[1mwandb\x1b[0m: Run data is saved locally in \x1b[35m{folder}\x1b[0m"]}
    assert (await read(job("70"), hints=hints))["70"].name == "long"


async def test_a_run_elsewhere_is_found_from_the_config(place, job, read):
    place("long", "out/wandb")
    assert await read(job("7")) == {}
    assert (await read(job("7"), dirs=("out",)))["7"].name == "long"


async def test_an_older_wandbs_run_is_found_by_its_metadata_file(place, job, read):
    file = place("short")
    with file.open("r+b") as stream:  # as if it had no environment record
        ends = [
            (wandb_format.content(record)[0], end) for record, end in wandb_format.records(stream.read(9999)[7:], 7)
        ]
        stream.truncate(dict(ends)["run"])
    (file.parent / "files/wandb-metadata.json").write_text(json.dumps({"slurm": {"job_id": "88"}}))
    assert (await read(job("88")))["88"].name == "short"


async def test_completed_is_contradicted_by_a_run_that_failed_or_stopped_short(place, job, read):
    place("long"), place("short"), place("failed")
    runs = await read(*(job(id, "COMPLETED") for id in "789"))
    assert [runs[id].disagreement for id in "789"] == [
        "",
        "Slurm says COMPLETED, but the W&B run stopped at step 39 of 100",
        "Slurm says COMPLETED, but the W&B run failed at step 4 of 100",
    ]


async def test_a_run_that_never_closed_its_file_has_crashed_once_its_task_has_ended(place, job, read):
    os.truncate(place("long"), 100_000)
    running = job("7")
    assert (await read(running))["7"].state == "running"
    run = (await read(structs.replace(job("7", "COMPLETED"), started=running.started)))["7"]
    assert run.state == "crashed" and run.disagreement.startswith("Slurm says COMPLETED, but the W&B run crashed at")


async def test_damage_is_reported_and_the_rest_is_read(place, job, read):
    with place("long").open("r+b") as stream:
        stream.seek(70_000)
        stream.write(b"\xff" * 100)
    run = (await read(job("7")))["7"]
    assert (run.problem, run.step, run.state) == ("Part of the run's file is damaged", 1499, "finished")


@pytest.mark.parametrize("spoil", [lambda f: f.write_bytes(b"\x89PNG" * 999), lambda f: (f.unlink(), os.mkfifo(f))])
async def test_a_file_that_is_no_run_accuses_nobody(place, job, read, spoil):
    spoil(file := place("long"))
    run = (await read(job("7", "COMPLETED"), hints={"7": [f"wandb: wandb sync {file.parent}"]}))["7"]
    assert run.problem.startswith("The run's file cannot be read") and (run.state, run.disagreement) == (None, "")


@pytest.mark.parametrize(("block", "steps"), [(100_000, range(40)), (wandb_format.BLOCK + 100, [])])
def test_a_file_larger_than_one_call_is_read_in_several(written, monkeypatch, block, steps):
    monkeypatch.setattr(metric_files, "BLOCK", block)  # With the smaller, no row fits into a call.
    path, news, found = wandb_files.file_of(str(written["short"])), {"place": {}, "more": True}, []
    while news["more"]:
        (news,) = metric_files.follow([{"path": path, "format": "wandb", "place": news["place"]}], None)
        found += [step for step, _, _ in news["curves"].get("loss", ())]
    assert (found, news["place"]["facts"]["exit_code"]) == (list(steps), 0)


async def test_a_job_without_wandb_costs_one_call_and_no_process(job, read, link, monkeypatch):
    await link.host()
    calls, call = [], link.call
    monkeypatch.setattr(
        link, "call", lambda function, *rest, **named: calls.append(function) or call(function, *rest, **named)
    )
    monkeypatch.setattr("asyncio.create_subprocess_exec", lambda *_, **__: calls.append("a process"))
    assert await read(job("7"), job("8")) == {}
    assert [call for call in calls if "wandb" in call] == ["trackers.wandb_files.listings"]


def test_the_field_numbers_are_wandbs_own(tmp_path):
    tables = {
        "Record": wandb_format.RECORD,
        "RunRecord": wandb_format.RUN,
        "HistoryItem": wandb_format.ITEM,
        "ConfigItem": wandb_format.ITEM,
        "EnvironmentRecord": wandb_format.ENVIRONMENT,
        "RunExitRecord": wandb_format.EXIT,
    }
    script = f"""
from wandb.proto import wandb_internal_pb2 as schema
for message, numbers in {tables}.items():
    fields = getattr(schema, message).DESCRIPTOR.fields_by_name
    assert numbers == {{name: fields[name].number for name in numbers}}, message
"""
    subprocess.run([sys.executable, "-c", script], env=environment(tmp_path), check=True, timeout=200)
