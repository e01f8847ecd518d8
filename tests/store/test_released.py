"""`format-1/` holds a record of each kind as the first release wrote it. Never change those files."""

import json
import os
import shutil
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from svigil.backend.actions.execution.execute import Progress, Unfinished
from svigil.backend.config import Config
from svigil.backend.forecast.expectations import Expectation
from svigil.backend.forecast.history import PastRun
from svigil.backend.forecast.measurements import Key, Measurements
from svigil.backend.history.attempts import Attempt
from svigil.backend.history.journal import Entry
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.lineage import Origin
from svigil.backend.model.samples import Recording, Sampled
from svigil.backend.probe.host import receipts
from svigil.backend.slurm.batch.submissions import Submission
from svigil.backend.slurm.queue.log_paths import Patterns
from svigil.backend.slurm.sharing import SharedQuery
from svigil.backend.slurm.values import SEPARATOR
from svigil.backend.store import JobShelf, Store
from svigil.backend.store.kinds import KINDS, LOCAL, Kind
from svigil.backend.submit.pending import PendingSubmissions
from svigil.backend.watch import status
from svigil.backend.watch.memory import MemoryFile
from svigil.themes.palette import load_palettes, starting_theme

RELEASED = Path(__file__).with_name("format-1")
JOB = Job(
    id="3", name="", state="", phase=Phase.FAILED, submitted=1798319090, tasks=(Task(id="3", job_id="3"),), tally={}
)
BY_JOB = {
    "attempts": list[Attempt],
    "dismissed": list[str],
    "estimates": dict[str, Expectation],
    "log-patterns": Patterns,
    "scripts": str,
    "submissions": Submission,
}
BY_KEY = {
    "journal": Entry,
    "origins": Origin,
    "rates": list[PastRun],
    "sample-summaries": Sampled,
    "samples": Recording,
    "unfinished": Unfinished,
}


@pytest.fixture
def state():
    return Path(shutil.copytree(RELEASED, Path(os.environ["XDG_STATE_HOME"], "svigil"), copy_function=shutil.copy))


@pytest.fixture
def store(link, state):
    async def name():
        return "cluster-lab"

    return Store(link, name)


def written(folder):
    [path] = (RELEASED / folder).glob("*.json")
    return json.loads(path.read_text())


def assert_whole(opened, stored):
    """A later release may add fields, but has to give back all that was stored."""

    def within(new, old):
        if isinstance(old, dict):
            return {key: within(new[key], old[key]) for key in old}
        if isinstance(old, list):
            return [within(*pair) for pair in zip(new, old, strict=True)]
        return new

    assert within(json.loads(msgspec.json.encode(opened)), stored) == stored


def test_each_kind_is_listed_and_each_released_one_is_still_known():
    assert set(KINDS) == set(get_args(Kind))
    assert {path.name for path in (RELEASED / "cluster-lab").iterdir()} <= set(KINDS)
    assert {path.name for path in (RELEASED / "local").iterdir()} <= set(LOCAL)


@pytest.mark.parametrize("kind", BY_JOB)
async def test_a_record_about_a_job(store, kind):
    opened = await JobShelf(kind, BY_JOB[kind]).read(store, [JOB])
    assert_whole(opened["3"], written(f"cluster-lab/{kind}")["data"]["value"])


@pytest.mark.parametrize("kind", BY_KEY)
async def test_any_other_record(store, kind):
    [opened] = (await store.read(kind, BY_KEY[kind])).values()
    assert_whole(opened, written(f"cluster-lab/{kind}")["data"])


async def test_an_unfinished_action_still_finds_its_new_job(store):
    [work] = (await store.read("unfinished", Unfinished)).values()
    submitted, changed = (each.resolved({"<new>": "9"}) for each in work.expectations)
    assert (submitted.ids, changed.change.dependency) == (("9_2",), "afterok:9_2")
    assert [each.resolved({}) for each in work.expectations] == [None, None]


async def test_a_shared_poll_answers_without_slurm(store, monkeypatch):
    monkeypatch.setattr(store.link, "now", lambda: 1798319110)
    answer = await SharedQuery(store, "squeue-58ba5e88", ask=None).answer(max_age=60)
    # A poll is filed under its command, so one with the released columns answers only that.
    rows = (line.split(SEPARATOR) for line in answer.checked().split(SEPARATOR + "\n") if line)
    states = {row[0]: row[3] for row in rows}
    assert (states["3_2"], states["3_3"], states["8"]) == ("FAILED", "RUNNING", "PENDING")


def test_a_receipt_answers_in_place_of_a_second_sbatch(state):
    folder = state / "cluster-lab/receipts/f1e7bafe824c5b19-new"
    (folder / "claim").mkdir()  # git keeps no empty folder
    assert receipts.run_once(str(folder), {}, 1, argv=["false"]) == {"status": 0, "stdout": "9\n", "stderr": ""}
    progress = written("cluster-lab/receipts/f1e7bafe824c5b19")
    assert_whole(msgspec.convert(progress, Progress), progress)


def test_the_theme_and_the_status_line(state):
    assert starting_theme(load_palettes(), None) == "light"
    assert status.load() == [written("local/status")]


def test_what_a_watcher_has_reported(state):
    [released] = (state / "local/watch").iterdir()
    file = MemoryFile("", "3")
    file.save(file.load())
    [ours] = set(released.parent.iterdir()) - {released}  # its name depends on the state folder's path
    released.replace(ours)
    assert_whole(file.load(), written("local/watch"))


def test_a_measurement(state):
    found = Measurements(Config()).find(Key("unversioned", "python3 train.py", "1x gh200, 72 CPUs"))
    assert (found.rate, found.extent.total, found.runtime) == (2, 7200, 3600)


def test_an_unfinished_submission(state):
    [note] = PendingSubmissions("sweep.sh").abandoned({})
    assert_whole(note, written("local/submitting"))
