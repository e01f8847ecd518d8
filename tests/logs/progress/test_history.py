from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.logs.progress import ProgressReader
from tests.logs.progress.test_formats import FORMATS
from tests.logs.samples import bar, bars, lines, read


def timeline(trace):
    first = trace.samples[0].seconds
    return [(sample.position, pytest.approx(sample.seconds - first)) for sample in trace.samples]


def test_a_bar_is_timed_by_its_own_clock():
    trace = read(bar(1, 9, seconds=30) + bar(2, 9, seconds=32) + bar(4, 9, seconds=36)).progress.trace
    assert [(sample.position, sample.seconds) for sample in trace.samples] == [(1, 30), (2, 32), (4, 36)]


@pytest.mark.parametrize(
    "stamps",
    [
        ("2025-12-31 23:59:50,000", "2026-01-01 00:00:10,000"),
        ("[2025-03-01T10:00:00]", "[2025-03-01T10:00:20]"),
        ("02/28 23:59:50 -", "02/29 00:00:10 -"),
        ("12/31 23:59:50 -", "01/01 00:00:10 -"),
        ("I0301 10:00:00.000000 77 a.py:1]", "I0301 10:00:20.000000 77 a.py:1]"),
        ("[23:59:50]", "[00:00:10]"),
    ],
)
def test_lines_are_timed_by_their_timestamps(stamps):
    trace = read(f"{stamps[0]} step 10 loss 2.0\n{stamps[1]} step 20 loss 1.9\n").progress.trace
    assert timeline(trace) == [(10, 0), (20, 20)]


def test_lines_are_timed_by_the_step_time_that_they_print():
    trace = read(lines("iter {}: loss 2.4, time 500.00ms", (0, 10, 20))).progress.trace
    assert timeline(trace) == [(0, 0), (10, 5), (20, 10)]


def test_lines_with_no_clock_are_timed_as_they_arrive():
    reader = ProgressReader()
    reader.feed("step 1/9\nstep 2/9\n", 100)
    trace = reader.feed("step 3/9\n", 104)
    assert [(sample.position, sample.seconds) for sample in trace.samples] == [(1, None), (2, 100), (3, 104)]
    assert (trace.reached_at, trace.latest.rate) == (104, 0.25)


def test_position_and_clock_run_on_from_one_epoch_to_the_next():
    trace = read("".join(bars(0, 10, 10, f"Epoch {epoch}/4") for epoch in (1, 2))).progress.trace
    assert timeline(trace) == [(step, step) for step in range(21)]
    assert trace.goal == 40


def test_the_wait_between_two_epochs_counts_when_it_is_seen():
    reader = ProgressReader()
    reader.feed(bars(0, 10, 10, "Epoch 1/4"), 110)
    trace = reader.feed(bars(0, 2, 10, "Epoch 2/4"), 142)
    assert timeline(trace)[-1] == (12, 42)


def test_a_resumed_run_starts_where_it_resumed():
    trace = read(bar(0, 50_000) + bar(40_000, 50_000, seconds=2) + bar(40_010, 50_000, seconds=12)).progress.trace
    assert (trace.samples[-1].position, trace.goal) == (40_010, 50_000)


def test_a_run_that_starts_over_loses_its_history():
    trace = read(bars(0, 50, 100) + "\n" + bars(0, 3, 100)).progress.trace
    assert [sample.position for sample in trace.samples] == [0, 1, 2, 3]
    assert trace.goal == 100


def test_a_rank_that_lags_does_not_set_the_run_back():
    trace = read(lines("step {}/900 loss 1.0", (1, 2, 1, 3, 2, 100, 101, 100, 102, 101))).progress.trace
    assert [sample.position for sample in trace.samples] == [1, 2, 3, 100, 101, 102]


def test_a_run_that_goes_back_to_its_checkpoint_is_followed_from_there():
    trace = read(lines("step {}/9000 loss 1.0", (5000, 5100, 5200, 5300, 5010, 5020, 5030, 5040))).progress.trace
    assert trace.latest.done == 5040


def test_a_long_history_is_bounded_and_spans_the_whole_run():
    reader = ProgressReader()
    positions = [sample.position for sample in reader.feed(bars(0, 5000, 9000), 0).samples]
    assert len(positions) <= 256
    assert (positions[0], positions[-1]) == (0, 5000)
    assert max(after - before for before, after in pairwise(positions)) < 200


def test_a_log_too_large_to_fetch_still_gives_a_history_from_its_start():
    trace = read(bars(0, 60_000, 90_000, postfix="loss=0.5")).progress.trace
    assert len(trace.samples) > 50
    assert all(sample.seconds == sample.position for sample in trace.samples)
    assert (trace.samples[0].position, trace.samples[-1].position) == (0, 60_000)


def test_the_epoch_is_found_far_above_a_long_bar():
    steps = lines("\r{}/9000 [====>.........................] - ETA: 3s - loss: 0.5", range(9001))
    trace = read("".join(f"Epoch {epoch}/10\n{steps}" for epoch in (1, 2, 3, 4))).progress.trace
    assert trace.latest.fraction == 0.4


@given(st.sampled_from(sorted(FORMATS)), st.integers(1, 200))
def test_where_the_text_is_cut_makes_no_difference(name, size):
    text, whole, pieces = FORMATS[name][0], ProgressReader(), ProgressReader()
    for start in range(0, len(text), size):
        pieces.feed(text[start : start + size], None)
    expected, found = whole.feed(text + "\n", None).latest, pieces.feed("\n", None).latest
    assert (found.done, found.total, found.fraction) == (expected.done, expected.total, expected.fraction)


@given(
    st.lists(st.sampled_from([line for text, *_ in FORMATS.values() for line in text.splitlines()[-4:]]), max_size=40)
)
def test_any_jumble_of_lines_gives_a_history_that_only_moves_forward(jumble):
    trace = ProgressReader().feed("\n".join(jumble) + "\n", 0)
    samples = trace.samples if trace else ()
    assert all(before.position < after.position for before, after in pairwise(samples))
    assert not trace or trace.latest.fraction is None or 0 <= trace.latest.fraction <= 1


def test_validation_between_two_epochs_counts_in_the_first_snapshot():
    text = bars(0, 10, 10, "Epoch 1/4") + bars(0, 7, 7, "Validation") + bars(0, 2, 10, "Epoch 2/4")
    assert timeline(read(text).progress.trace)[-1] == (12, 19)


@pytest.mark.parametrize("cut", range(2, 39, 3))
def test_a_run_whose_lines_go_on_after_another_runs_has_not_ended(cut):
    run = [f"Epoch: [{n // 8 + 1}/5][{n % 8 + 1}/8]\tLoss 0.5\n" for n in range(40)]
    reader = ProgressReader()
    reader.feed("".join(run[:cut] + run + run[cut:] + run), None)
    assert reader.is_interleaved
