import asyncio
import os

import pytest

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.config.profiles import StagingSettings
from svigil.backend.config.table import Duration
from svigil.backend.errors import InputError
from svigil.backend.submit.files.destination import Destination
from svigil.backend.submit.files.fetching import artefact_patterns, fetch
from svigil.backend.submit.files.staging import collect
from tests.waiting import eventually


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job/out").mkdir(parents=True)
    (tmp_path / "job/out/model").write_text("weights")
    return tmp_path / "job"


@pytest.fixture
def get(link, job, tmp_path):
    def fetching(*patterns, patience=0, meter=lambda *_: None):
        cluster = Cluster(link, Config(), Profile(staging=StagingSettings(late_files=Duration(patience))))
        return fetch(cluster, str(job), patterns, Destination(tmp_path / "got", "lab", "7"), meter)

    return fetching


async def test_a_file_that_shows_late_is_waited_for(get, job, tmp_path):
    fetching = asyncio.create_task(get("out", "late", patience=100))
    await eventually((tmp_path / "got/out/model").exists)
    (job / "draft").write_text("here")
    (job / "draft").rename(job / "late")
    assert not (await fetching).missing and (tmp_path / "got/late").read_text() == "here"


async def test_a_file_that_never_shows_is_named_and_the_rest_is_fetched(get):
    got = await get("out", "never")
    assert ([item.name for item in got.files], got.missing) == (["out/model"], ["never"])


async def test_an_interrupted_fetch_leaves_the_earlier_file_and_no_part(get, job, tmp_path):
    await get("out")
    (job / "out/model").write_bytes(bytes(32 << 20))
    fetching = asyncio.create_task(get("out", meter=lambda *_: fetching.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await fetching
    assert {path.name: path.read_text() for path in (tmp_path / "got/out").iterdir()} == {"model": "weights"}


def texts(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


async def test_only_what_was_fetched_and_not_edited_since_is_replaced(get, job, tmp_path):
    async def after_the_job_wrote(text):
        (job / "out/model").write_text(text)
        await get("out")
        return texts(tmp_path / "got/out")

    assert await after_the_job_wrote("one") == {"model": "one"}
    assert await after_the_job_wrote("two") == {"model": "two"}
    (tmp_path / "got/out/model").write_text("own")
    assert await after_the_job_wrote("two") == {"model": "own", "model.job-7": "two"}
    assert await after_the_job_wrote("two") == {"model": "own", "model.job-7": "two"}
    assert await after_the_job_wrote("new") == {"model": "own", "model.job-7": "new"}
    (tmp_path / "got/out/model.job-7").write_text("too")
    assert await after_the_job_wrote("end") == {"model": "own", "model.job-7": "too", "model.job-7-2": "end"}


async def test_a_file_of_yours_does_not_become_svigils_by_being_equal(get, job, tmp_path):
    (tmp_path / "got/out").mkdir(parents=True)
    (tmp_path / "got/out/model").write_text("weights")
    await get("out")
    assert texts(tmp_path / "got/out") == {"model": "weights"}
    (job / "out/model").write_text("other")
    await get("out")
    assert texts(tmp_path / "got/out") == {"model": "weights", "model.job-7": "other"}


@pytest.mark.parametrize(
    ("own", "fetched_as"), [("out", "out.job-7/model"), ("out/model/notes", "out/model.job-7")], ids=["file", "folder"]
)
async def test_a_file_and_a_folder_of_one_name_both_remain(get, tmp_path, own, fetched_as):
    (tmp_path / "got" / own).parent.mkdir(parents=True)
    (tmp_path / "got" / own).write_text("own")
    await get("out")
    assert texts(tmp_path / "got") == {own: "own", fetched_as: "weights"}


@pytest.mark.parametrize("aim", ["moved", "nothing"])
async def test_a_link_of_yours_stays_a_link(get, job, tmp_path, aim):
    await get("out")
    model = tmp_path / "got/out/model"
    model.rename(model.with_name("moved"))
    model.symlink_to(aim)
    (job / "out/model").write_text("new")
    await get("out")
    assert os.readlink(model) == aim and texts(model.parent).items() >= {("moved", "weights"), ("model.job-7", "new")}


async def test_what_an_interrupted_fetch_brought_is_known_to_the_next(get, job, tmp_path):
    fetching = asyncio.create_task(get("out", "late", patience=100))
    await eventually((tmp_path / "got/out/model").exists)
    fetching.cancel()
    await asyncio.wait([fetching])
    (job / "out/model").write_text("new")
    await get("out")
    assert texts(tmp_path / "got") == {"out/model": "new"}


async def test_links_within_the_folder_are_fetched_as_files_and_others_left_out(get, job, tmp_path):
    (tmp_path / "private").write_text("")
    for name, aim in {"best": "model", "loop": ".", "away": tmp_path / "private"}.items():
        (job / "out" / name).symlink_to(aim)
    os.mkfifo(job / "out/pipe")
    got = await get("out")
    assert got.skipped == ["out/away", "out/loop", "out/pipe"]
    assert not (tmp_path / "got/out/best").is_symlink() and (tmp_path / "got/out/best").read_text() == "weights"


async def test_nothing_is_written_through_a_link_in_the_target(get, tmp_path):
    for folder in ("got", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "got/out").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="outside"):
        await get("out")
    assert not list((tmp_path / "elsewhere").iterdir())


@pytest.mark.parametrize("path", ["../x", "/etc/x", "out/../../x", "~/x", ""])
def test_a_path_outside_the_jobs_folder_is_refused(path):
    with pytest.raises(InputError, match="outside"):
        artefact_patterns([path])


def test_inputs_keep_their_place_and_those_from_elsewhere_land_at_the_top(job, tmp_path, monkeypatch):
    monkeypatch.chdir(job)
    (tmp_path / "data").write_text("")
    (job / "out/loop").symlink_to(job)
    assert [item.name for item in collect([".", "out/model", "../data"], ())] == [".", "out", "out/model", "data"]
    (job / "data").write_text("")
    with pytest.raises(InputError, match="would both be data"):
        collect(["data", "../data"], ())
    with pytest.raises(InputError, match="No such file"):
        collect(["typo"], ())
