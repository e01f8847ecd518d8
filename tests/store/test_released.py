"""`released/` holds, by commit, the records that each release wrote. Never change those files."""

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
from svigil.backend.locators.opened import Opened
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.lineage import Origin
from svigil.backend.model.samples import Recording, Sampled
from svigil.backend.probe.host import receipts
from svigil.backend.slurm.batch.environments import Environment
from svigil.backend.slurm.batch.submissions import Submission
from svigil.backend.slurm.queue.log_paths import Patterns
from svigil.backend.slurm.sharing import SharedQuery
from svigil.backend.slurm.values import SEPARATOR
from svigil.backend.store import JobShelf, Store
from svigil.backend.store.kinds import KINDS, LOCAL, RecordKind
from svigil.backend.store.store import JobRecord
from svigil.backend.submit.pending import Note, PendingSubmissions
from svigil.backend.watch import status
from svigil.backend.watch.memory import MemoryFile
from svigil.backend.watch.repeats import Failure
from svigil.themes.palette import load_palettes, starting_theme

RELEASES = Path(__file__).with_name("released")
FIRST = "c1db496"
each_release = pytest.mark.parametrize("release", [path.name for path in sorted(RELEASES.iterdir())])
JOB = Job(
    id="3", name="", state="", phase=Phase.FAILED, submitted=1798319090, tasks=(Task(id="3", job_id="3"),), tally={}
)
BY_JOB = {
    "attempts": list[Attempt],
    "commands": str,
    "dismissed": list[str],
    "environments": Environment,
    "estimates": dict[str, Expectation],
    "log-patterns": Patterns,
    "recoveries": dict[str, Failure],
    "scripts": str,
    "submissions": Submission,
}
BY_KEY = {
    "journal": Entry,
    "looks": float,
    "open-files": Opened,
    "origins": Origin,
    "rates": list[PastRun],
    "sample-summaries": Sampled,
    "samples": Recording,
    "unfinished": Unfinished,
}


@pytest.fixture
def release():
    return FIRST


@pytest.fixture
def state(release):
    home = Path(os.environ["XDG_STATE_HOME"], "svigil")
    return Path(shutil.copytree(RELEASES / release, home, copy_function=shutil.copy))


@pytest.fixture
def store(link, state):
    async def name():
        return "cluster-lab"

    return Store(link, name)


def written(folder, release=FIRST):
    [path] = (RELEASES / release / folder).glob("*.json")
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


@each_release
def test_each_kind_is_listed_and_each_released_one_is_opened_here(state):
    assert set(KINDS) == set(get_args(RecordKind))
    assert {path.name for path in (state / "cluster-lab").iterdir()} <= {*BY_JOB, *BY_KEY, "polls", "receipts"}
    assert {*BY_JOB, *BY_KEY} <= set(KINDS)
    assert {path.name for path in (state / "local").iterdir()} <= set(LOCAL)


@each_release
async def test_every_record_opens_whole(store, state):
    shapes = BY_KEY | {kind: JobRecord[shape] for kind, shape in BY_JOB.items()}
    paths = [path for kind in shapes for path in state.glob(f"cluster-lab/{kind}/*.json")]
    assert paths
    for path in paths:
        opened = await store.read(path.parent.name, shapes[path.parent.name], [path.stem])
        assert_whole(opened[path.stem], json.loads(path.read_text())["data"])


async def test_a_record_about_a_job_is_found_by_its_id_and_submit_time(store):
    opened = await JobShelf("scripts", str).read(store, [JOB])
    assert opened == {"3": written("cluster-lab/scripts")["data"]["value"]}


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


@each_release
def test_the_theme_and_the_status_line(state, release):
    assert starting_theme(load_palettes(), None) == "light"
    assert status.load() == [written("local/status", release) | {"doubtful": 0, "unchecked": 0}]


@each_release
def test_what_a_watcher_has_reported(state, release):
    [released] = (state / "local/watch").iterdir()
    file = MemoryFile("", "3")
    file.save(file.load())
    [ours] = set(released.parent.iterdir()) - {released}  # its name depends on the state folder's path
    released.replace(ours)
    assert_whole(file.load(), written("local/watch", release))


@pytest.mark.parametrize(
    ("release", "command", "hardware", "rate", "total"),
    [
        (FIRST, "python3 train.py", "1x gh200, 72 CPUs", 2, 7200),
        ("4c60b8c", "./train.py quick", "workq, 1 CPU", 1.995, 40),
    ],
)
def test_a_measurement(state, command, hardware, rate, total):
    found = Measurements(Config()).find(Key("unversioned", command, hardware))
    assert (found.rate, found.extent.total) == (rate, total)
    assert found.runtime == pytest.approx(total / rate, abs=0.1)


@pytest.mark.parametrize("release", ["4c60b8c"])
def test_the_names_for_completion_and_a_later_submission(state, release):
    assert status.known_jobs(None) == written("local/job-ids", release)["jobs"]
    assert_whole(msgspec.convert(note := written("local/submitting", release), Note), note)


@pytest.mark.parametrize("release", ["4c60b8c"])
async def test_a_secret_that_a_release_stored_is_masked_when_its_record_is_next_written(store, state):
    path = state / "cluster-lab/environments/2.json"
    before = path.read_text()

    await store.write("environments", await store.read("environments", JobRecord[Environment]))

    assert "hunter22" in before
    assert_whole(json.loads(path.read_text()), json.loads(before.replace("hunter22", "<withheld>")))


def test_an_unfinished_submission(state):
    [note] = PendingSubmissions("sweep.sh").abandoned({})
    assert_whole(note, written("local/submitting"))
