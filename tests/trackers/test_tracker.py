"""Sources that are added to the table, with the real Reader and probe."""

import asyncio
import json
import math
import time

import pytest

from svigil.backend.monitor.reader import Reader
from svigil.backend.probe.logs import words
from svigil.backend.trackers import tracker
from tests.monitor.queues import cluster_on, queue, task, write
from tests.trackers.tiny_source import TinySource
from tests.waiting import eventually


class Unreadable(TinySource):
    name = "Unreadable"

    async def read(self, runs, seconds):
        for run in runs:
            run.history.unreadable = True
            run.history.problem = f"{self.name} cannot"


class Broken(TinySource):
    async def find(self, tasks, log_hints):
        raise RuntimeError("a bug")


class Hanging(TinySource):
    async def find(self, tasks, log_hints):
        return []

    async def read(self, runs, seconds):
        await asyncio.Event().wait()


@pytest.fixture
async def reader_with(link, monkeypatch):
    made = []

    def make(*sources):
        monkeypatch.setattr(tracker, "SOURCES", (*tracker.SOURCES, *sources))
        made.append(Reader(cluster_on(link)))
        return made[-1]

    yield make
    for reader in made:
        await reader.close()


@pytest.fixture
def jobs(tmp_path):
    steps = [{"time": time.time() - 9 + step, "loss": loss} for step, loss in enumerate([0.9, 0.5, math.nan])]
    metrics = tmp_path / "metrics.jsonl"
    metrics.write_text("\n".join(map(json.dumps, [{"max_steps": 10, "optimiser": "sgd", "token": "abc"}, *steps])))
    return queue(task("7", "RUNNING", write(tmp_path / "7.out", f"Metrics in {metrics}\n")))


async def test_one_module_and_one_entry_give_a_task_its_progress_parameters_and_diagnosis(reader_with, jobs):
    reader = reader_with(TinySource)
    await reader.read_all(jobs)
    reading = reader.readings["7"]
    assert (reading.run.source, reading.run.parameters) == ("Tiny", {"max_steps": 10, "optimiser": "sgd"})
    assert (reading.trace.latest.done, reading.trace.goal) == (2, 10)
    assert reading.diagnosis.evidence == "In Tiny, loss is nan"
    assert reading.wandb is None


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ((TinySource, Unreadable), ("Tiny", "")),
        ((Unreadable, TinySource), ("Tiny", "")),
        ((Broken, TinySource), ("Tiny", "")),
        ((Unreadable,), ("Unreadable", "Unreadable cannot")),
    ],
)
async def test_the_first_source_that_can_read_a_run_is_used(reader_with, jobs, sources, expected):
    reader = reader_with(*sources)
    await reader.read_all(jobs)
    run = reader.readings["7"].run
    assert (run.source, run.problem) == expected


async def test_a_source_that_hangs_holds_up_no_other(reader_with, jobs, monkeypatch):
    monkeypatch.setattr(tracker, "READ_EVERY", 0)
    reader = reader_with(Hanging, TinySource)

    async def step():
        await reader.tick(jobs, "7")
        reading = reader.readings.get("7")
        return reading and reading.run and reading.run.step

    assert await eventually(step) == 2


def test_no_source_wants_a_word_that_would_slow_grep_down():
    wanted = [word for source in tracker.SOURCES for word in source.log_words]
    assert wanted and [word for word in wanted if words._stem(word)[:1] in b" aeotslcdp"] == []
