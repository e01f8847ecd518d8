import csv

import pytest
from msgspec import structs

from svigil.backend.config import Config
from svigil.backend.config.files import decode_text
from svigil.backend.config.submit import EstimateSettings
from svigil.backend.errors import InputError
from svigil.backend.forecast.measurements import Extent, Key, Measurement, Measurements

KEY = Key("3f2a9c81d04e", "python train.py --bs 8", "1x gh200, 72 CPUs")
CLEAN = "commit_id,settings,hardware,throughput\n3f2a9c8,python train.py --bs 8,GH200,1.4 steps/s\n"
SAVED = {
    "clean": CLEAN.encode(),
    "excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "european": ("sep=;\n" + CLEAN.replace(",", ";").replace("1.4", "1,4")).encode(),
    "titled": ("Débits,,,\n,,,\n" + CLEAN.replace("commit_id,s", "Commit ID, S") + ",,,").encode("cp1252"),
    "reordered": b'throughput,note,hardware,settings,commit_id\n84 it/min,,1xGH200,"python  train.py --bs 8",3F2A9C81',
}


@pytest.fixture
def cache(tmp_path):
    def opened(data=None):
        if data is not None:
            (tmp_path / "runs.csv").write_bytes(data)
        return Measurements(Config(estimate=EstimateSettings(cache=str(tmp_path / "runs.csv"))))

    return opened


@pytest.mark.parametrize("form", SAVED)
def test_a_cache_is_read_and_added_to_in_the_form_that_it_has(cache, form):
    assert cache(SAVED[form]).find(KEY).rate == pytest.approx(1.4)
    other = Measurement(Key("abcdef123456", "--lr 1,2; x", "1x gh200"), 0.25, "step", Extent("train", 1000, 60))
    cache().add(other)
    assert cache().path.read_bytes().startswith(SAVED[form])
    assert cache().find(other.key) == other and cache().find(KEY).rate == pytest.approx(1.4)


def test_a_new_cache_has_the_four_columns_and_no_formula(cache):
    cache().add(Measurement(structs.replace(KEY, settings="=1+1"), 1.4))
    assert list(csv.reader(decode_text(cache().path.read_bytes()).splitlines())) == [
        ["commit_id", "settings", "hardware", "throughput"],
        [KEY.commit, "'=1+1", KEY.hardware, "1.4 steps/s"],
    ]


@pytest.mark.parametrize(
    "change", [{"commit": "4f2a9c81d04e"}, {"commit": "3f2a9c81d04e+1"}, {"settings": "x"}, {"hardware": "4x gh200"}]
)
def test_another_commit_settings_or_hardware_is_a_miss(cache, change):
    assert cache(SAVED["clean"]).find(structs.replace(KEY, **change)) is None


def test_the_latest_row_counts(cache):
    cache(SAVED["clean"]).add(Measurement(KEY, 2))
    assert cache().find(KEY).rate == 2


@pytest.mark.parametrize(
    ("line", "matches"),
    [
        ("srun python train.py \\\n  --bs '8' > log  # go", True),
        ("python train.py --bs 80", False),
        ("python train.py --bs 8 --big", False),
        ("# python train.py --bs 8", False),
    ],
)
def test_a_script_is_matched_by_the_very_command_that_was_measured(cache, line, matches):
    assert bool(cache(SAVED["clean"]).find_in(f"#!/bin/sh\n{line}\n", KEY.commit, KEY.hardware)) == matches


def test_tokens_are_not_taken_for_steps(cache):
    assert cache(CLEAN.replace("1.4 steps", "9000 tokens").encode()).find(KEY).estimate is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(" steps/s", ""), "line 2: the throughput '1.4' has no unit"),
        (CLEAN.replace("1.4 steps/s", '"1,400 steps/s"'), "line 2: .* two ways"),
        (CLEAN.replace("1.4", "fast"), "line 2: .* not a throughput"),
        (CLEAN.partition("\n")[2], "no header"),
    ],
)
def test_a_doubtful_cache_is_refused_with_the_cause(cache, text, cause):
    with pytest.raises(InputError, match=cause):
        cache(text.encode()).find(KEY)
