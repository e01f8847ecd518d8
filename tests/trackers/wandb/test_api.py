"""The real `wandb.Api`, against a loopback server."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.config.wandb import WandbSettings
from svigil.backend.trackers.tracker import RunTracker
from tests.forecast.synthetic import task
from tests.trackers.wandb.wandb_lab import KEY, WandbServer, environment
from tests.waiting import eventually, until


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = WandbServer()
    rows = [{"_step": i, "_timestamp": 1e9 + i, "train/global_step": 10 * i, "loss": 1 / (i + 1)} for i in range(9)]
    server.runs["abc"] = {"name": "bright-sun", "state": "crashed", "config": {"max_steps": 500}, "rows": rows}
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    for name, value in (environment(tmp_path, server.url) | {"WANDB_API_KEY": KEY}).items():
        monkeypatch.setenv(name, value)
    yield server
    server.stop()


@pytest.fixture
async def tracker(link, server, monkeypatch):
    monkeypatch.setattr("svigil.backend.trackers.tracker.LONGEST_WAIT", 200)
    tracker = RunTracker(Cluster(link, Config(), Profile()))
    yield tracker
    await tracker.close()


def log_of(server, run_id="abc"):
    return [
        f"wandb: Run data is saved locally in /nonexistent/wandb/run-20240703_144325-{run_id}",
        f"wandb: ⭐️ View project at {server.url}/team/tests",
        f"wandb: 🚀 View run at {server.url}/team/tests/runs/{run_id}?apiKey=secret",
    ]


async def ask(tracker, server):
    await tracker.refresh([task()], {"7": log_of(server)}, wait=True)
    return tracker.runs["7"]


def parents():
    """Of every living process, by id."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            found |= {} if state == "Z" else {int(path.parent.name): int(parent)}
    return found


async def test_a_run_whose_file_is_out_of_reach_is_read_from_the_server(tracker, server):
    ended = time.time()
    tasks = [task("6", "COMPLETED", ended=ended), task("7", "COMPLETED", ended=ended)]
    await tracker.refresh(tasks, {"6": log_of(server, "gone"), "7": log_of(server)}, wait=True)
    run = tracker.runs["7"]
    assert (run.name, run.state, run.step, run.problem) == ("bright-sun", "crashed", 80, "")
    assert (run.url, run.trace.latest.metrics) == (f"{server.url}/team/tests/runs/abc", {"loss": 1 / 9})
    assert run.disagreement == "Slurm says COMPLETED, but the W&B run crashed at step 80 of 500"
    assert "no such run" in tracker.runs["6"].problem


async def test_without_a_key_nothing_is_asked_and_the_link_remains(tracker, server, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    run = await ask(tracker, server)
    assert run.problem == "This machine has no W&B key. Run `wandb login` here."
    assert run.url and not server.queries


@pytest.mark.parametrize(("status", "words"), [(429, "limiting requests"), (401, "refused"), (503, "answered 503")])
async def test_a_refusal_is_explained_and_not_retried_at_once(tracker, server, status, words):
    server.status = status
    assert words in (await ask(tracker, server)).problem
    asked = len(server.queries)
    assert words in (await ask(tracker, server)).problem and len(server.queries) == asked


async def test_a_server_that_hangs_holds_nothing_up(tracker, server):
    server.answering.clear()

    async def asked():
        await tracker.refresh([task()], {"7": log_of(server)})
        return server.queries

    await eventually(asked, timeout=120)
    assert tracker.runs["7"].state is None
    server.answering.set()

    async def answered():
        return await asked() and tracker.runs["7"].state

    assert await eventually(answered) == "crashed"


async def test_the_server_is_left_alone_when_the_config_says_so(link, server):
    tracker = RunTracker(Cluster(link, Config(wandb=WandbSettings(api=False)), Profile()))
    assert "cannot be read" in (await ask(tracker, server)).problem and not server.queries
    await tracker.close()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_client_and_its_helper_end_when_svigil_is_killed(server):
    server.answering.clear()
    script = """
import asyncio
from svigil.backend.trackers.wandb.api import RunHistory, Server
asyncio.run(Server(60).ask({"team/tests/abc": RunHistory()}, 0))
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": ":".join(sys.path)}
    ) as svigil:
        try:
            until(lambda: server.queries, timeout=120)
            family = parents()
            [client] = [pid for pid, parent in family.items() if parent == svigil.pid]
            [helper] = [pid for pid, parent in family.items() if parent == client]
        finally:
            svigil.kill()
    until(lambda: not parents().keys() & {client, helper})
