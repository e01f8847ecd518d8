import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.errors import InputError
from svigil.backend.model.ids import JobRef, format_indices, parse_indices
from svigil.backend.model.text import plain
from svigil.backend.model.units import format_clock, format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        (" 1.5 Hours ", 5400),
        ("2d", 172800),
        ("12:00:00", 43200),
        ("10:30", 630),
        ("1-12", 129600),
        ("1-00:30", 88200),
        ("0", 0),
    ],
)
def test_durations_are_read_as_people_and_slurm_write_them(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5m", "1h30", "1,5h", "nan", "9" * 400 + "s"])
def test_a_doubtful_duration_is_refused(text):
    with pytest.raises(InputError, match="not a duration"):
        parse_duration(text)


def test_a_bare_number_needs_a_unit_unless_the_caller_has_one():
    assert parse_duration("30", bare_unit=60) == 1800
    with pytest.raises(InputError, match="30s, 30m or 30h"):
        parse_duration("30")


@given(st.integers(0, 400 * 86400))
def test_a_written_duration_reads_back(seconds):
    assert parse_duration(format_clock(seconds)) == seconds
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, abs=30, rel=0.011)


def test_sizes_are_powers_of_1024_and_megabytes_by_default():
    assert [parse_size(text) for text in ("512", "1.5G", "64 gb", "2TiB")] == [512 << 20, 3 << 29, 64 << 30, 2 << 40]
    assert [format_size(size) for size in (0, 4000 << 20, 64 << 30, 460 << 30)] == ["0B", "3.9G", "64G", "460G"]


@given(st.sets(st.integers(0, 60), min_size=1))
def test_written_indices_read_back(indices):
    assert [index for span in parse_indices(format_indices(indices)) for index in span] == sorted(indices)


@pytest.mark.parametrize(
    "text", ["812", "812_3", "812_[3,9]", "812_[4-9]", "811.2", "811.0", "812_0", "812_3.1", "43+1"]
)
def test_a_job_id_reads_back(text):
    assert str(JobRef.parse(text)) == text


@pytest.mark.parametrize("text", ["", "sweep", "812_", "812_[9-3]", "812_[1-99999999]", "812;rm", "-1", "812_[a]", "٣"])
def test_a_wrong_job_id_says_how_to_write_one(text):
    with pytest.raises(InputError, match="Write"):
        JobRef.parse(text)


@given(st.text(st.characters()))
def test_plain_text_is_one_line_with_no_control_character(text):
    shown = plain(text)
    assert len(shown.splitlines()) <= 1 and not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in shown)
    assert plain(shown) == shown
