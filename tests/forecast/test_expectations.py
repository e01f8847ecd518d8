import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.errors import InputError
from svigil.backend.forecast.expectations import Expectation, parse_rate, parse_total, read_comment


@pytest.mark.parametrize(
    ("text", "rate"),
    [("1.4", 1.4), (" 1.4 it/s ", 1.4), ("1.4 Steps/sec", 1.4), ("84/min", 1.4), ("2.5s/step", 0.4), ("2k/s", 2000)],
)
def test_a_rate_is_read_as_people_write_it(text, rate):
    assert parse_rate(text) == pytest.approx(rate)


@pytest.mark.parametrize("text", ["50000", "50,000", "50_000", "50k", "5e4", "0.05M", "50000 steps"])
def test_a_total_is_read_as_people_write_it(text):
    assert parse_total(text) == 50_000


@pytest.mark.parametrize("parse", [parse_rate, parse_total])
@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "inf", "1e99", "1,4", "0,125", "fast", "2s"])
def test_what_is_not_plainly_a_positive_number_is_refused(parse, text):
    with pytest.raises(InputError, match="Write it like"):
        parse(text)


@pytest.mark.parametrize(
    "comment",
    [
        "svigil rate=1.4 total=50000",
        "ablation 3; svigil total=50,000, rate=1.4it/s; ask before cancelling",
        "Svigil: rate = 1.4,total=50k",
        '"svigil rate=1.4 total=50000"',
    ],
)
def test_a_comment_may_say_other_things_too(comment):
    assert read_comment(comment) == Expectation(1.4, 50_000)


@pytest.mark.parametrize("comment", ["", "rate=3", "watched by svigil", "svigil follow-on of=812"])
def test_other_comments_are_no_estimate(comment):
    assert read_comment(comment) == Expectation()


@given(st.text("svigl ratoe=1.4,;k/_", max_size=30))
def test_any_comment_is_read_or_refused(rest):
    try:
        expectation = read_comment(f"svigil rate={rest}")
    except InputError:
        return
    assert expectation.rate > 0
