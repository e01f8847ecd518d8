import pytest

from svigil.backend.errors import InputError
from svigil.backend.model.parameters import differing, matching, parse_where, spelled, typed

RUNS = {
    "a": {
        "lr": 0.01,
        "optim.learning_rate": 0.01,
        "data.bs": 64,
        "seed": 0,
        "depth": 0,
        "out_dir": "a",
        "amp": True,
        "n": 9,
    },
    "b": {"lr": 0.1, "optim.learning_rate": 0.1, "data.bs": 128, "seed": 1, "depth": 1, "out_dir": "b", "n": 9},
    "unknown": {},
}


def test_only_what_differs_is_shown_and_once_under_a_short_name():
    assert differing(RUNS)["b"] == {"lr": 0.1, "bs": 128, "depth": 1, "amp": False, "seed": 1}
    assert differing(RUNS)["unknown"] == {}


def test_a_number_is_the_same_however_it_is_written():
    assert [typed(text) for text in ("1e-2", "64.0", "True", "1_0", "nan")] == [0.01, 64, True, "1_0", "nan"]
    assert [spelled(value) for value in (3e-4, 2.5e-5, 0.01, True)] == ["3e-4", "2.5e-5", "0.01", "true"]


@pytest.mark.parametrize(
    ("where", "ids"),
    [("lr=1e-2", "a"), ("bs > 64 n=9", "b"), ("lr!=0.01", "b"), ("data.bs=64,128", "ab"), ("lr=5", "")],
)
def test_where(where, ids):
    assert matching(RUNS, parse_where(where)) == list(ids)


@pytest.mark.parametrize(
    ("where", "words"),
    [("rate=1", "There are: lr, bs"), ("lr", "not a condition"), ("", "not a condition"), ("lr>x", "number")],
)
def test_a_condition_that_cannot_be_meant_is_an_error(where, words):
    with pytest.raises(InputError, match=words):
        matching(RUNS, parse_where(where))
